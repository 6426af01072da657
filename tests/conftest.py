import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.samples import organs, tiny_unet, trained, vessels

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder with the public data and the source checkpoints."""
    if "NAPARI_TTA_DATA" not in os.environ:
        pytest.skip("NAPARI_TTA_DATA is not set")
    return Path(os.environ["NAPARI_TTA_DATA"]).absolute()


@pytest.fixture(scope="session")
def vessel_net():
    return trained(tiny_unet(), lambda seed: vessels((48, 48), seed, lines=1))


@pytest.fixture(scope="session")
def vessel_net_3d():
    return trained(tiny_unet(dimensions=3), lambda seed: vessels((8, 32, 32), seed, lines=1))


@pytest.fixture(scope="session")
def organ_net():
    return trained(tiny_unet(outputs=3, dropout=0.2), lambda seed: [array[0] for array in organs(seed=seed)])


def train_from_files(folder, name, cases, *options):
    import tifffile

    from tests.command import napari_tta

    for kind, arrays in zip(("images", "labels"), zip(*cases, strict=True), strict=True):
        (folder / kind).mkdir()
        for index, array in enumerate(arrays):
            tifffile.imwrite(folder / kind / f"case{index}.tif", array.astype("uint8"), photometric="minisblack")
    out = folder / f"{name}.safetensors"
    result = napari_tta("train", folder / "images", folder / "labels", "--out", out, "--learning-rate", 0.02, *options)
    assert result.code == 0, result.err
    return out


@pytest.fixture(scope="session")
def vessel_checkpoint(tmp_path_factory):
    cases = [vessels((64, 64), seed, lines=1) for seed in range(12)]
    options = "--recipe", "topotta", "--width", 4, "--epochs", 30
    return train_from_files(tmp_path_factory.mktemp("vessels"), "vessels", cases, *options)


@pytest.fixture(scope="session")
def organ_checkpoint(tmp_path_factory):
    """Its labels are 0, 2 and 4."""
    cases = [(image, 2 * classes) for image, classes in (organs((5, 48, 40), seed) for seed in range(6))]
    options = "--recipe", "tegda", "--width", 4, "--epochs", 25
    return train_from_files(tmp_path_factory.mktemp("organs"), "organs", cases, *options)
