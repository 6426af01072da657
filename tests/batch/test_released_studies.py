"""Studies that napari-tta 0.1.0 began resume, also once settings are added, removed or given other defaults."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import napari_tta as tta
from napari_tta.batch.executors.local import LocalExecutor
from napari_tta.batch.older_studies import as_study_began
from napari_tta.batch.results.folder import ResultsFolder
from napari_tta.batch.results.snapshots import load_snapshot, save_snapshot
from napari_tta.batch.spec import AdapterSpec
from napari_tta.batch.study import Study
from napari_tta.engine.adapter import Adapter
from napari_tta.engine.settings_file import SettingsFile
from napari_tta.stored import FORMAT_VERSION, PACKAGE_VERSION
from tests.batch.studies import masks, summary
from tests.command import napari_tta
from tests.releases import later_release

RELEASED = Path(__file__).parents[1] / "fixtures/released-0.1.0"
OPTIONS = {
    "plain": "",
    "tuned": "--set check_statistics=false --set threshold=0.4 --size 48",
    "stream": "--method tegda --preset paper --set learning_rate=0.01 --set iterations=4",
}
SNAPSHOTS = {path.stem: path for path in sorted(RELEASED.glob("snapshots/*.pt"))}
SNAPSHOTS["tegda"] = next(RELEASED.glob("stream/.napari-tta/*.pt"))
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "desk"))


@pytest.fixture(params=[nullcontext, later_release], ids=["today", "later"])
def release(request):
    with request.param():
        yield


@pytest.fixture
def adapted(monkeypatch):
    """The image's name, the settings and the card of each adaptation, replays included."""
    calls, adapt = [], Adapter.adapt

    def note(adapter, scan, marks):
        calls.append((scan.path.stem, adapter.settings, adapter.model.card))
        return adapt(adapter, scan)

    monkeypatch.setattr(Adapter, "adapt", note)
    return calls


def adapt(out, options=""):
    model = "--model network.py:build --weights weights.safetensors --device cpu --precision float32"
    return napari_tta("adapt", "photos", "--out", out, *model.split(), *options.split())


def stored_settings(study):
    return json.loads(Path(study, "settings.json").read_text())["settings"]


@pytest.mark.parametrize("study", OPTIONS)
def test_the_same_command_keeps_the_masks_and_goes_on_as_the_study_began(study, release, adapted):
    shutil.copy("later/02.png", "photos")

    result = adapt(study, OPTIONS[study])

    assert result.err.splitlines()[-1] == "Done: 1 adapted, 2 kept from before."
    assert masks(Path(study)).items() > masks(RELEASED / study).items()
    assert [row["version"] for row in summary(Path(study))] == ["0.1.0", "0.1.0", PACKAGE_VERSION]
    ((name, settings, card),) = adapted
    began_with, paper = stored_settings(RELEASED / study), dict(settings.of("paper"))
    assert dict(settings) == {key: began_with.get(key, paper[key]) for key in paper}
    assert (name, card.normalize, card.size) == ("02", "dtype", 48 if study == "tuned" else None)
    assert stored_settings(study) == began_with
    assert "3 kept from before" in adapt(study, f"--settings {study}/settings.json --trust").err


def test_masks_keep_their_names_beside_new_files_of_the_same_stem():
    Image.open("later/02.png").save("photos/00.bmp")
    assert adapt("plain").err.splitlines()[-1] == "Done: 1 adapted, 2 kept from before."
    assert [row["mask"] for row in summary(Path("plain"))] == ["00.bmp_mask.png", "00_mask.png", "01_mask.png"]
    assert not list(Path("plain").glob("summary_kept*"))


def test_a_stream_goes_on_to_the_mask_that_its_own_release_made(release):
    shutil.copy("later/02.png", "photos")
    adapt("stream", OPTIONS["stream"])
    # Another CPU may round a pixel the other way. Without the stream's state, many differ.
    assert (np.array(Image.open("stream/02_mask.png")) != np.array(Image.open("later/stream_mask.png"))).sum() <= 1


@pytest.mark.parametrize("change", ["--set threshold=0.45", "--preset paper", "--method tegda", "--normalize minmax"])
def test_another_setting_is_still_refused(change, release):
    assert "--overwrite" in adapt("plain", change).err
    assert masks(Path("plain")) == masks(RELEASED / "plain")


def test_an_added_setting_may_be_stated_only_as_off_and_a_typo_is_named():
    with later_release():
        assert "results from other settings" in adapt("plain", "--set novelty=0.5").err
        assert "2 kept from before" in adapt("plain", "--set novelty=0").err
        assert "no setting 'treshold'" in adapt("plain", "--set treshold=0.5").err
        assert "no setting 'check_statistics'" in adapt("new", "--set check_statistics=false").err


def test_a_bundled_model_means_the_weights_that_the_study_began_with():
    spec = AdapterSpec("neurites", SettingsFile())
    assert as_study_began(spec, ResultsFolder(Path("plain").absolute())).model == "neurites-0.1.0"
    assert as_study_began(spec, ResultsFolder(Path("new").absolute())).model == "neurites"


def test_overwriting_goes_by_todays_defaults(adapted):
    with later_release():
        assert "Done: 2 adapted." in adapt("plain", "--overwrite").err
        assert "2 kept from before" in adapt("plain").err
    assert {(settings.novelty, settings.threshold, card.size) for _, settings, card in adapted} == {(0.5, 0.4, 16)}
    assert ResultsFolder(Path("plain")).manifest().format_version == FORMAT_VERSION


def test_a_new_study_from_an_old_settings_file_has_its_defaults(release, adapted):
    for outcome in ("2 adapted", "2 kept from before"):
        assert outcome in adapt("new", "--settings plain/settings.json --trust").err
    assert {(settings.threshold, card.size, card.normalize) for _, settings, card in adapted} == {(0.5, None, "dtype")}


@pytest.mark.parametrize(("study", "loads_settings"), [("plain", False), *((study, True) for study in OPTIONS)])
def test_the_docks_choices_resume_a_study(study, loads_settings, release):
    file = SettingsFile.read(Path(study, "settings.json")) if loads_settings else SettingsFile()
    chosen = SettingsFile.from_nearest_preset(file.method, file.resolved(), card=file.card)
    spec = AdapterSpec("network.py:build", chosen, Path("weights.safetensors"), device="cpu", precision="float32")
    assert Study(spec, [Path("photos")], Path(study)).run(LocalExecutor()).reused == 2


def leaves(value):
    """The tensors and numbers in a snapshot's state of any version, in their order."""
    if isinstance(value, dict):
        value = list(value.get("parts", value).values())
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in leaves(part)]
    return [] if value is None else [value]


@pytest.mark.parametrize("method", SNAPSHOTS)
def test_every_methods_snapshot_is_migrated_whole(method):
    old, new = SNAPSHOTS[method], Path("new.pt")
    lineage, stream = load_snapshot(old, method, CPU)
    save_snapshot(new, lineage, stream, CPU)

    assert str(leaves(torch.load(new)["state"])) == str(leaves(torch.load(old)["state"]))
    assert (b"napari_tta" in old.read_bytes(), b"napari_tta" in new.read_bytes(), stream.images) == (True, False, 2)
    model = tta.load_model("network.py:build", weights="weights.safetensors")
    never_reset = {"reset_below": 0} if method == "sar" else {}
    adapter = tta.Adapter(model, method, device="cpu", precision="float32", continual=True, **never_reset)
    fresh = adapter.adapt("later/02.png").probability
    adapter.resume(stream)
    assert (adapter.adapt("later/02.png").probability != fresh).any()
