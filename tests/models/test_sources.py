"""Pickles of every kind, cards beside checkpoints, and factories within projects."""

import json
import pickle
import sys
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from torch.utils.serialization import config

import napari_tta as tta
from napari_tta.models.card import ModelCard
from napari_tta.models.sources.card_file import card_path, write_card
from napari_tta.models.sources.checkpoint import read_checkpoint, write_checkpoint
from tests.models.test_architectures import built
from tests.models.test_loading import AttributeDict, Tripwire
from tests.models.test_nnunet import network_of, planned
from tests.samples import tiny_unet

Pair = namedtuple("Pair", "first second")


def plain_pickle(content, path, pickle_protocol):
    path.write_bytes(pickle.dumps(content, pickle_protocol))


SAVERS = {"zip": torch.save, "legacy": partial(torch.save, _use_new_zipfile_serialization=False), "plain": plain_pickle}


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("saver", SAVERS)
def test_any_pickle_gives_its_tensors_and_runs_nothing(tmp_path, saver, protocol):
    shared = torch.arange(24.0).view(2, 3, 4)
    tensors = {"a.weight": shared.permute(2, 0, 1)[1:], "b": shared[1, :, ::2], "c": torch.tensor(7), "d": shared[:0]}
    tensors |= {str(kind): shared.to(kind) for kind in (torch.half, torch.bfloat16, torch.double, torch.bool)}
    state = OrderedDict(tensors, parameter=torch.nn.Parameter(shared + 1), meta=MetaTensor(shared + 2))
    beside = {
        "history": defaultdict(list, dice=[np.float32(0.5)]),
        "others": [Counter("aab"), deque([1]), {1, 2}, Pair(1, 2), Path("a"), datetime(2020, 1, 1), np.ones(3), b"x"],
        "config": AttributeDict(kind=torch.nn.ReLU, dtype=torch.float32, device=torch.device("cpu")),
        "optimizer": torch.optim.Adam(tiny_unet().parameters()),
        "trap": {Tripwire(tmp_path / "ran"): Tripwire(tmp_path / "ran")},
    }
    SAVERS[saver](beside | {"state_dict": state}, tmp_path / "m.pth", pickle_protocol=protocol)
    expected = tensors | {"parameter": shared + 1, "meta": shared + 2}
    torch.testing.assert_close(read_checkpoint(tmp_path / "m.pth").tensors, expected, atol=0, rtol=0)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("saver", SAVERS)
def test_a_whole_network_needs_trust_in_any_pickle(tmp_path, saver, protocol):
    SAVERS[saver]({"model": tiny_unet(), "epoch": 1}, tmp_path / "m.pth", pickle_protocol=protocol)
    with pytest.raises(tta.TTAError, match="--trust"):
        tta.load_model(tmp_path / "m.pth")
    torch.testing.assert_close(
        read_checkpoint(tmp_path / "m.pth", trust=True).module.state_dict(), tiny_unet().state_dict()
    )


def test_a_file_without_checksums_loads_and_a_damaged_one_does_not(tmp_path):
    state, path = {"a.weight": torch.full([64], 7, dtype=torch.uint8)}, tmp_path / "m.pth"
    torch.save(state, path)
    path.write_bytes(path.read_bytes().replace(b"\7" * 64, b"\6" * 64))
    with pytest.raises(tta.TTAError, match=r"Cannot read m\.pth"):
        read_checkpoint(path)
    with config.patch("save.compute_crc32", False):
        torch.save(state, path)
    torch.testing.assert_close(read_checkpoint(path).tensors, state)


def save(path, **fields):
    """As `train` does."""
    layout = {"architecture": "tegda_unet2d", "arguments": {"width": 2}, "dimensions": 2, "channels": 1, "outputs": 1}
    write_checkpoint(path, built("tegda_unet2d", 2).state_dict(), ModelCard(**layout, **fields))
    return path


def by_describe(path):
    write_card(path, tta.load_model(path, size=64).card)


def by_the_first_release(path):
    card_path(path).write_text(json.dumps(tta.load_model(path, size=64).card.model_dump() | {"format_version": 1}))


def by_hand(path):
    card_path(path).write_text('{"size": 64}')


@pytest.mark.parametrize(
    ("write", "copied"),
    [(by_hand, False), *((write, copied) for write in (by_describe, by_the_first_release) for copied in (False, True))],
)
def test_a_card_holds_until_its_checkpoint_is_trained_anew(tmp_path, write, copied):
    path = save(tmp_path / "m.safetensors", size=32, scores="Dice 70")
    write(path)
    assert (tta.load_model(path).card.size, tta.load_model(path).notes) == (64, ())
    for _ in range(2):
        save(tmp_path / "other.safetensors" if copied else path, size=48, scores="Dice 80").replace(path)
        model = tta.load_model(path)
        assert model.card.size == 48 and "written for an earlier m.safetensors" in tta.Adapter(model).notes[0]
    write_card(path, model.card.changed(size=96))
    assert tta.load_model(path).card.size == 96


def test_a_bare_checkpoint_keeps_its_card_through_more_training(tmp_path):
    torch.save(built("tegda_unet2d", 2).state_dict(), path := tmp_path / "m.pth")
    by_describe(path)
    torch.save({key: 2 * value for key, value in built("tegda_unet2d", 2).state_dict().items()}, path)
    assert tta.load_model(path).card.size == 64


@pytest.mark.skipif(sys.platform == "win32", reason="links need special rights")
def test_a_link_has_its_targets_card_and_plans_unless_it_has_a_card_of_its_own(tmp_path):
    (tmp_path / "run").mkdir()
    by_hand(save(tmp_path / "run" / "m.safetensors"))
    (tmp_path / "best").symlink_to("run/m.safetensors")
    (tmp_path / "run" / "latest").symlink_to("../best")
    assert tta.load_model(tmp_path / "run" / "latest").card.size == 64
    (tmp_path / "best.card.json").write_text('{"size": 32}')
    assert tta.load_model(tmp_path / "run" / "latest").card.size == 32

    torch.save({"network_weights": network_of(checkpoint := planned(tmp_path)).state_dict()}, checkpoint)
    for index, target in enumerate((checkpoint, checkpoint.parent, checkpoint.parent.parent)):
        (tmp_path / f"link{index}").symlink_to(target)
        assert tta.load_model(tmp_path / f"link{index}").card.patch == (8, 32, 24)


def project(folder, imports, outputs, markers):
    """Its factory takes the number of outputs from another of its files."""
    (folder / "lab" / "nets").mkdir(parents=True)
    for marker in ("lab/__init__.py", "lab/nets/__init__.py") if markers else ():
        (folder / marker).touch()
    for place in ("lab", "lab/nets"):
        (folder / place / "sizes.py").write_text(f"OUTPUTS = {outputs}")
    code = f"from tests.samples import TinyUNet\ndef build():\n    {imports}\n    return TinyUNet(outputs=OUTPUTS)"
    (folder / "lab" / "nets" / "unet.py").write_text(code)
    torch.save(tiny_unet(outputs=outputs).state_dict(), folder / "w.pth")


@pytest.mark.parametrize("markers", [True, False])
@pytest.mark.parametrize("source", [".sizes", "..sizes", "lab.sizes", "lab.nets.sizes", "sizes"])
def test_a_factory_imports_from_its_own_project_and_no_other(tmp_path, monkeypatch, source, markers):
    paths = list(sys.path)
    for outputs in (2, 3):
        project(folder := tmp_path / f"project {outputs}", f"from {source} import OUTPUTS", outputs, markers)
        assert tta.load_model(f"{folder}/lab/nets/unet.py:build", weights=folder / "w.pth").card.outputs == outputs
    monkeypatch.chdir(tmp_path / "project 2")
    assert tta.load_model("lab.nets.unet:build", weights="w.pth").card.outputs == 2
    assert sys.path == paths


def test_a_factory_that_ends_the_program_gives_our_error(tmp_path):
    project(tmp_path, "raise SystemExit(2)", 1, markers=False)
    with pytest.raises(tta.TTAError, match="ends the program"):
        tta.load_model(f"{tmp_path}/lab/nets/unet.py:build", weights=tmp_path / "w.pth")
