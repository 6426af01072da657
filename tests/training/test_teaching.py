"""Marks within a run, and teaching a model from them."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import napari_tta as tta
from napari_tta.engine import corrections, teaching
from napari_tta.errors import Stopped
from napari_tta.io.scan import Scan
from napari_tta.preprocessing.grid import Grid
from napari_tta.training.like_errors import false_share_and_limit
from napari_tta.training.marked import working_marks
from tests.command import napari_tta
from tests.samples import organs, tiny_unet, trained, vessels

PLAIN = {"size": "native", "normalize": "dtype"}
QUICK = {"stage1_iterations": 1, "stage2_iterations": 1, "views": 1}


@pytest.fixture(autouse=True)
def small_recipes(monkeypatch):
    """The tests' networks have a thousand weights, so they need longer steps and far fewer pixels."""
    small = {"learning_rate": 0.004, "updates": 25, "pixels": {2: 48**2, 3: 48**2}}
    monkeypatch.setattr(corrections, "MENDING", replace(corrections.MENDING, **small))
    monkeypatch.setattr(teaching, "TEACHING", replace(teaching.TEACHING, **small))


@pytest.fixture
def model(vessel_net):
    return tta.load_model(vessel_net, **PLAIN)


def with_blobs(seed, depth=()):
    """A vessel between dimmer blobs that the model takes for vessels: (image, vessel, blobs, marks on half of them)."""
    image, vessel = vessels((*depth, 48, 48), seed, lines=1)
    blobs = np.zeros_like(vessel)
    for row in (3, 38):
        for column in (4, 19, 34):
            blobs[..., row : row + 7, column : column + 7] = True
    marks = blobs.astype(np.uint8)
    marks[..., 24:, :] = 0
    return np.where(blobs, np.uint8(140), image), vessel, blobs, marks


def passes_of(adapter):
    passes = []
    adapter.network.before_pass = lambda: passes.append(1)
    return passes


def test_every_step_obeys_and_the_last_mends_like_places(model):
    image, vessel, blobs, marks = with_blobs(0)
    marks[12, 5] = 2
    run = tta.Adapter(model, **QUICK).adapt(image, marks=marks)
    assert [step.is_taught for step in run.steps] == [False, False, False, True]
    for step in run.steps:
        assert np.array_equal(step.mask[marks > 0], marks[marks > 0] - 1)
    unmarked = blobs & (marks == 0)
    assert run.steps[-2].mask[unmarked].mean() > 0.8
    assert run.mask[unmarked].mean() < 0.3
    assert (run.mask & vessel).any(axis=-2).mean() > 0.9


def test_the_source_method_only_obeys(model):
    image, _, _, marks = with_blobs(0)
    adapter = tta.Adapter(model, "source")
    plain, run = adapter.adapt(image).mask, adapter.adapt(image, marks=marks)
    assert len(run.steps) == 1
    assert np.array_equal(run.mask, np.where(marks, 0, plain))


def test_a_new_stroke_costs_only_the_learning_and_gives_a_fresh_runs_mask(model):
    image, _, _, marks = with_blobs(0)
    adapter = tta.Adapter(model, **QUICK)
    plain = adapter.adapt(image).mask
    adapter.redo(marks=marks).finish()
    marks[12, 5:9] = 2
    passes = passes_of(adapter)
    run = adapter.redo(image, marks=marks)
    assert run.mask[12, 5:9].all()
    assert (len(run.steps), len(run.plan), passes) == (3, 3, [])
    fresh = tta.Adapter(model, **QUICK).adapt(image, marks=marks)
    assert np.array_equal(run.finish().probability, fresh.probability)

    passes.clear()
    adapter.settings = adapter.settings.changed(threshold=0.1, min_size=0)
    assert adapter.redo(marks=marks).finish().mask.sum() > fresh.mask.sum()
    adapter.settings = fresh.settings
    assert np.array_equal(adapter.redo().finish().mask, plain)
    assert not passes


def test_stopped_learning_leaves_the_run_as_it_was(model):
    image, _, _, marks = with_blobs(0)
    adapter = tta.Adapter(model, "ptbn")
    adapter.adapt(image)
    run, countdown = adapter.redo(marks=marks), iter(range(9, -1, -1))

    def stop_soon():
        if next(countdown, None) == 0:
            raise Stopped

    adapter.network.before_pass = stop_soon
    with pytest.raises(Stopped):
        run.finish()
    assert len(run.steps) == 2
    assert np.array_equal(run.finish().mask, tta.Adapter(model, "ptbn").adapt(image, marks=marks).mask)


def test_a_stream_inherits_nothing_of_the_marks(model):
    image, _, _, marks = with_blobs(0)
    later = []
    for given in (None, marks):
        adapter = tta.Adapter(model, continual=True, **QUICK)
        adapter.adapt(image, marks=given)
        later.append(adapter.adapt(with_blobs(1)[0]).probability)
    assert np.array_equal(*later)


def test_a_regions_marks_are_on_the_whole_images_grid(model):
    image, _, _, marks = with_blobs(0)
    adapter = tta.Adapter(model, "ptbn")
    run = adapter.adapt(image, region=np.s_[2:40, 16:], marks=marks)
    assert np.array_equal(run.steps[1].marks, marks[2:40, 16:])
    assert not run.steps[1].mask[1:8, 3:10].any()
    assert not adapter.adapt(image, region=np.s_[16:, :], marks=marks).steps[-1].is_taught
    with pytest.raises(tta.TTAError, match="shape"):
        adapter.adapt(image, region=np.s_[2:40, 16:], marks=marks[2:40, 16:])


@pytest.mark.parametrize("size", [16, 37, 200])
def test_resizing_loses_no_stroke_and_keeps_its_place(model, size):
    marks = np.zeros((96, 96), np.uint8)
    marks[30, 10:80], marks[80, 50] = 2, 1
    scan = Scan(marks, "YX")
    (resized,) = working_marks(scan, Grid.of(scan, model.card.changed(size=size)))
    for value in (1, 2):
        centres = (np.argwhere(one == value).mean(axis=0) + 0.5 for one in (marks, resized))
        assert np.abs(next(centres) * size / 96 - next(centres)).max() <= 0.75
    assert (resized == 2).any(axis=0)[round(11 * size / 96) : round(79 * size / 96)].all()


@pytest.mark.parametrize("kind", ["batch", "instance", "3D"])
def test_a_taught_model_mends_other_images_and_the_old_one_is_unchanged(kind, request):
    depth = (6,) * (kind == "3D")
    if kind == "instance":
        module = trained(tiny_unet(norm="InstanceNorm"), lambda seed: vessels((48, 48), seed, lines=1))
    else:
        module = request.getfixturevalue("vessel_net_3d" if depth else "vessel_net")
    model = tta.load_model(module, **PLAIN)
    before, told = deepcopy(model.module.state_dict()), []
    taught = tta.teach(model, [with_blobs(0, depth)[::3]], progress=lambda *counts: told.append(counts))
    assert list(dict.fromkeys(told)) == [(done, 25) for done in range(25)]
    assert all(torch.equal(value, before[key]) for key, value in model.module.state_dict().items())
    image, vessel, blobs, _ = with_blobs(1, depth)
    old, new = (tta.Adapter(one, **QUICK).adapt(image).mask for one in (model, taught))
    assert old[blobs].mean() > 0.7
    assert new[blobs].mean() < 0.3
    assert (new & vessel).any(axis=-2).mean() > 0.9


@pytest.mark.parametrize("share", [0.1, 0.6])
def test_the_false_share_is_told_from_a_sample_of_it(share):
    generator = np.random.default_rng(0)
    false, true = generator.normal(-3, 1, round(10**4 * share)), generator.normal(3, 1, round(10**4 * (1 - share)))
    found, limit = false_share_and_limit(false[:400], np.concatenate([false, true]), certainty=0.5)
    assert found == pytest.approx(share, rel=0.15)
    assert -1.5 < limit < 1.5


def test_marks_of_one_class_keep_the_others(organ_net):
    model = tta.load_model(organ_net, label_values=(0, 9, 4), **PLAIN)
    (image, classes), (other, truth) = organs((2, 48, 40), 0), organs((2, 48, 40), 1)
    marks = np.zeros_like(classes)
    marks[:, :, 20][classes[:, :, 20] == 2] = 3
    mask = tta.Adapter(tta.teach(model, [(image, marks)], axes="ZYX"), "source").adapt(other, "ZYX").mask
    assert (mask[truth == 1] == 9).mean() > 0.85
    assert (mask[truth == 2] == 4).mean() > 0.85


def test_teaching_at_a_rate_of_nothing_changes_no_prediction(model, monkeypatch):
    """So the norms' new statistics, scales and shifts do together what the old ones did."""
    monkeypatch.setattr(teaching, "TEACHING", replace(teaching.TEACHING, learning_rate=0, updates=1))
    image, _, _, marks = with_blobs(0)
    taught = tta.teach(model, [(image, marks)], precision="float32")
    assert not torch.equal(taught.module.first_norm.running_mean, model.module.first_norm.running_mean)
    old = tta.Adapter(model, "ptbn", precision="float32", check_statistics=True).adapt(image).probability
    for method in ("source", "ptbn"):
        assert np.abs(tta.Adapter(taught, method, precision="float32").adapt(image).probability - old).max() < 0.01


def test_a_taught_card_keeps_the_calibration(vessel_net):
    image, _, _, marks = with_blobs(0)
    model, dark = tta.load_model(vessel_net), 60000 - 200 * image.astype(np.uint16)
    chosen, taught = tta.Adapter(model).start(dark).chosen_card, tta.teach(model, [(dark, marks)])
    assert chosen
    assert {name: getattr(taught.card, name) for name in chosen} == chosen
    assert not tta.Adapter(taught).start(dark).chosen_card


def test_wrong_examples_are_named(model):
    image, _, _, marks = with_blobs(0)
    cases = {
        "at least one": [],
        "list of pairs": [image, marks],
        "image 2. The marks are all empty": [(image, marks), (image, 0 * marks)],
        "shape": [(image, marks[1:])],
        "hold 255": [(image, 255 * marks)],
        "blank": [(0 * image, marks)],
    }
    for message, examples in cases.items():
        with pytest.raises(tta.TTAError, match=message):
            tta.teach(model, examples)


@pytest.mark.parametrize("suffix", [".safetensors", ".pt"])
def test_the_command_teaches_and_teaches_further(suffix, vessel_checkpoint, vessel_net, tmp_path):
    source, first, second = vessel_checkpoint, tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"
    if suffix == ".pt":
        torch.save(vessel_net, source := tmp_path / "pickled.pt")
    image, _, blobs, marks = with_blobs(0)
    folder = tmp_path / "cells"
    folder.mkdir()
    for name, array in {"cell_1": image, "cell_10": image.T, "cell_1_marks": marks}.items():
        Image.fromarray(array).save(folder / f"{name}.png")

    def command(model, out):
        options = "--trust", "--size", "native", "--normalize", "dtype"
        return napari_tta("teach", folder, folder, "--model", model, "--out", out, *options)

    assert "from 1 image." in command(source, first).out
    assert "exists" in command(source, first).err
    assert command(first, second).code == 0
    expected = tta.load_model(source, trust=True, **PLAIN)
    for _ in range(2):
        expected = tta.teach(expected, [(image, marks)])
    loaded = tta.load_model(second, trust=True)
    assert loaded.card == expected.card
    assert all(
        torch.equal(value, loaded.module.state_dict()[key]) for key, value in expected.module.state_dict().items()
    )
    assert tta.Adapter(loaded, "source").adapt(image).mask[blobs].mean() < 0.3
