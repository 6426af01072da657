"""Files that users stored with a release open whole in every later one. Never remake a fixture; add one."""

import json
import shutil
import tomllib
from contextlib import nullcontext
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

import napari_tta as tta
from napari_tta.analysis.overlap import dice
from napari_tta.engine.settings_file import SettingsFile, card_defaults
from napari_tta.methods.catalogue import METHODS
from napari_tta.models.card import PROSE_FIELDS
from napari_tta.stored import FORMAT_VERSION, PACKAGE_VERSION
from napari_tta.stored.releases import RELEASES
from tests.releases import later_release
from tests.samples import TinyUNet, vessels

V1 = Path(__file__).parent / "fixtures/v1"
SETTINGS, CARD = (json.loads((V1 / name).read_text()) for name in ("settings.json", "card.json"))


@pytest.fixture(params=[nullcontext, later_release], ids=["today", "later"])
def release(request):
    with request.param():
        yield


def test_a_released_version_keeps_its_presets_and_card_defaults():
    """If this fails, raise FORMAT_VERSION, and leave the entries of RELEASES as they are."""
    assert RELEASES.keys() >= set(range(1, FORMAT_VERSION))
    if frozen := RELEASES.get(FORMAT_VERSION):
        for method in frozen.methods:
            for preset in ("default", "paper"):
                # As JSON, which is what is hashed, and where 1 is not 1.0.
                then, today = frozen.preset(method, preset), METHODS[method].settings.of(preset).model_dump()
                assert json.dumps(then, sort_keys=True) == json.dumps(today, sort_keys=True)
        defaults = card_defaults(FORMAT_VERSION)
        assert frozen.card == {name: defaults[name] for name in defaults.keys() - {"format_version", *PROSE_FIELDS}}


def test_records_name_the_projects_version():
    assert tomllib.loads((V1.parents[2] / "pyproject.toml").read_text())["project"]["version"] == PACKAGE_VERSION


def test_what_an_old_file_leaves_out_comes_from_its_own_presets():
    with later_release():
        old, new = SettingsFile(format_version=1, settings={"check_statistics": False}), SettingsFile()
        assert [(file.resolved().threshold, file.resolved().novelty) for file in (old, new)] == [(0.5, 0), (0.4, 0.5)]
        for file in (old.changed(settings={"check_statistic": False}), new.changed(settings=old.settings)):
            with pytest.raises(tta.TTAError, match="no setting 'check_statistic"):
                file.resolved()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_choices_are_stated_as_differences_from_the_nearest_preset(preset):
    settings = METHODS["tegda"].settings.of(preset, seed=3)
    file = SettingsFile.from_nearest_preset("tegda", settings)
    assert (file.preset, file.settings, file.resolved()) == (preset, {"seed": 3}, settings)


def test_version_1_settings_keep_every_value(release):
    stored = SettingsFile.read(V1 / "settings.json")
    assert stored.values_in(1).items() >= SETTINGS["settings"].items()
    assert (stored.method, stored.axes, stored.card["size"]) == ("topotta", "YX", 64)


def test_a_version_1_checkpoint_segments_with_its_card(release):
    image, truth = vessels()
    model = tta.load_model(TinyUNet(), weights=V1 / "adapted.safetensors")
    assert dice(tta.Adapter(model, "source").adapt(image).mask == 7, truth) > 0.8


def test_a_version_1_card_keeps_every_value(tmp_path, release):
    save_file(load_file(V1 / "adapted.safetensors"), tmp_path / "bare.safetensors")
    shutil.copy(V1 / "card.json", tmp_path / "bare.safetensors.card.json")
    card = tta.load_model(TinyUNet(), weights=tmp_path / "bare.safetensors").card
    assert card.model_dump(mode="json").items() >= (CARD | {"format_version": FORMAT_VERSION}).items()


def test_files_from_a_newer_version_are_refused(tmp_path):
    newer = {"format_version": FORMAT_VERSION + 1, "novelty": True}
    (tmp_path / "s.json").write_text(json.dumps(SETTINGS | newer))
    with pytest.raises(tta.TTAError, match="needs a newer napari-tta"):
        SettingsFile.read(tmp_path / "s.json")
    save_file(
        load_file(V1 / "adapted.safetensors"), tmp_path / "m.safetensors", {"napari_tta.card": json.dumps(CARD | newer)}
    )
    with pytest.raises(tta.TTAError, match="needs a newer napari-tta"):
        tta.load_model(TinyUNet(), weights=tmp_path / "m.safetensors")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_open_however_an_editor_saved_them(tmp_path, encoding):
    (tmp_path / "s.json").write_text(json.dumps(SETTINGS, indent="\t"), encoding=encoding, newline="\r\n")
    assert SettingsFile.read(tmp_path / "s.json") == SettingsFile.read(V1 / "settings.json")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"setings": {}}', "setings is not a known key"),
        ('{"settings": {"treshold": 0.4}}', "no setting 'treshold'"),
        ('{"settings": {"threshold": 4}}', "threshold should be less than or equal to 0.99, not 4"),
        ('{"settings": {"window": 9, "window": 20}}', "window is given twice"),
        ('{"card": {"trust": true}}', "'trust' is none"),
        ('{"method": "tegda",\n}', "line 2"),
    ],
)
def test_a_slip_in_settings_is_named(tmp_path, text, cause):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(tta.TTAError, match=cause):
        SettingsFile.read(tmp_path / "s.json").resolved()
