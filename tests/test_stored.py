"""Files that users stored with a release open whole in every later one. Never remake a fixture; add one."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

import napari_tta as tta
from napari_tta.analysis.overlap import dice
from napari_tta.engine.settings_file import SettingsFile
from tests.samples import TinyUNet, vessels

V1 = Path(__file__).parent / "fixtures/v1"
SETTINGS, CARD = (json.loads((V1 / name).read_text()) for name in ("settings.json", "card.json"))


def test_version_1_settings_keep_every_value():
    stored = SettingsFile.read(V1 / "settings.json")
    assert stored.resolved().model_dump().items() >= SETTINGS["settings"].items()
    assert (stored.method, stored.axes, stored.card["size"]) == ("topotta", "YX", 64)


def test_a_version_1_checkpoint_segments_with_its_card():
    image, truth = vessels()
    model = tta.load_model(TinyUNet(), weights=V1 / "adapted.safetensors")
    assert dice(tta.Adapter(model, "source").adapt(image).mask == 7, truth) > 0.8


def test_a_version_1_card_keeps_every_value(tmp_path):
    save_file(load_file(V1 / "adapted.safetensors"), tmp_path / "bare.safetensors")
    shutil.copy(V1 / "card.json", tmp_path / "bare.safetensors.card.json")
    assert (
        tta.load_model(TinyUNet(), weights=tmp_path / "bare.safetensors").card.model_dump(mode="json").items()
        >= CARD.items()
    )


def test_files_from_a_newer_version_are_refused(tmp_path):
    newer = {"format_version": 2, "novelty": True}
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
