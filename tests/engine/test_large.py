"""Tiles, pooled statistics, regions and lazy data."""

import dask.array as da
import nibabel as nib
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import napari_tta as tta
from napari_tta.analysis.overlap import dice
from napari_tta.analysis.topology import count_components
from napari_tta.engine.export import save_mask
from napari_tta.methods.topotta.method import TopoTTA
from napari_tta.preprocessing.tiles import Tiling
from tests.engine.test_adapter import adapter, as_batch
from tests.io.test_files import OBLIQUE
from tests.samples import tiny_unet, trained, vessels


def noise(shape, seed=0):
    return (255 * np.random.default_rng(seed).normal(0.15, 0.04, shape).clip(0, 1)).astype(np.uint8)


@given(shape=st.lists(st.integers(1, 90), min_size=2, max_size=3), side=st.integers(8, 40), patches=st.booleans())
def test_the_tiles_weights_sum_to_one_everywhere(shape, side, patches):
    shape, ones = tuple(shape), (1,) * len(shape)
    tiling = (
        Tiling.of_patches(shape, (side,) * len(shape))
        if patches
        else Tiling.within(shape, side ** len(shape), tuple(4 * one for one in ones))
    )
    total = np.zeros(shape)
    for corner in tiling.corners():
        total[tuple(slice(at, at + length) for at, length in zip(corner, tiling.shape, strict=True))] += tiling.weights(
            corner
        )
    np.testing.assert_allclose(total, 1, atol=1e-5)


@pytest.mark.parametrize("method", ["source", "ptbn", "topotta", "tegda"])
def test_a_tiled_run_has_no_seams_and_agrees_with_the_whole(vessel_net, method):
    image = vessels((250, 333), lines=8)[0]
    tiled, whole = (adapter(vessel_net, method, tile=tile).adapt(image) for tile in (128, 512))
    assert len(tiled._batched.layout.batches) > 4
    assert dice(tiled.mask > 0, whole.mask > 0) > 0.97
    assert count_components(tiled.mask) == 8


@pytest.mark.parametrize("method", ["ptbn", "topotta", "tegda"])
@pytest.mark.parametrize("norm", ["BatchNorm", "InstanceNorm"])
def test_dim_slices_empty_tiles_and_small_previews_stay_empty(norm, method):
    if (norm, method) == ("InstanceNorm", "ptbn"):
        pytest.skip("PTBN needs batch norms")
    net = trained(tiny_unet(norm=norm), lambda seed: vessels((48, 48), seed, lines=1))
    stack = np.concatenate([vessels((12, 96, 96))[0], noise((11, 96, 96)), np.zeros((2, 96, 96), np.uint8)])
    mosaic = np.hstack([vessels((192, 192), lines=6)[0], noise((192, 128)), np.zeros((192, 128), np.uint8)])
    slices = adapter(net, method).adapt(stack)
    tiles = adapter(net, method, tile=96).adapt(mosaic)
    preview = adapter(net, method).adapt(mosaic, region=np.s_[40:120, 210:300])
    for empty in (
        slices.mask[12:],
        adapter(net, method).adapt(stack[9:15]).mask[3:],
        tiles.mask[:, 200:],
        preview.mask,
    ):
        assert empty.mean() < 0.002
    assert min(slices.mask[:12].mean(), tiles.mask[:, :192].mean()) > 0.05
    assert np.isfinite(tiles.probability).all()


@pytest.mark.parametrize("dim_slices", [0, 2])
@pytest.mark.parametrize("max_batches", [1, 4], ids=["sampled", "whole"])
def test_instance_norms_keep_the_statistics_of_each_slice_that_is_not_dim(dim_slices, max_batches):
    net = trained(tiny_unet(norm="InstanceNorm"), lambda seed: vessels((48, 48), seed, lines=1))
    bright = [vessels((48, 48), lines, lines)[0] + np.uint8(5 * lines) for lines in (1, 2, 3, 4)]
    stack = np.concatenate([bright, noise((dim_slices, 48, 48))])
    still = {"learning_rate": 1e-6, "views": 1, "guard": False}
    one = adapter(net, "tegda", batch_size=3, max_batches=max_batches, **still)
    result, expected = one.adapt(stack, "ZYX"), net(as_batch(stack[:4])).sigmoid()[:, 0].detach()
    np.testing.assert_allclose(result.probability[:4], expected, atol=2e-3)
    np.testing.assert_allclose(one.adapt(stack, "ZYX", region=np.s_[:1]).probability, expected[:1], atol=2e-3)
    assert not result.mask[4:].any()
    assert one.adapt(stack, "ZYX", region=np.s_[-1:]).mask.any() == (not dim_slices)


def test_a_region_of_lazy_data_reads_few_chunks_and_equals_that_of_an_array(vessel_net):
    (image, truth), reads = (np.tile(array, (16, 16)) for array in vessels((256, 256), lines=8)), []
    lazy = da.from_array(image, 128).map_blocks(lambda block: reads.append(None) or block, meta=image[:0, :0])
    region = np.s_[1000:1100, 2000:2130]
    from_lazy, from_array = (adapter(vessel_net).adapt(data, region=region) for data in (lazy, image))
    assert from_lazy.mask.shape == (100, 130)
    assert len(reads) < lazy.npartitions / 5
    np.testing.assert_array_equal(from_lazy.mask, from_array.mask)
    assert dice(from_lazy.mask > 0, truth[region]) > 0.85


def test_the_mask_of_a_region_is_saved_in_its_place(vessel_net, tmp_path):
    nib.save(nib.Nifti1Image(vessels((5, 64, 80))[0].T, OBLIQUE), tmp_path / "a.nii")
    save_mask(
        adapter(vessel_net, "source").adapt(tmp_path / "a.nii", region=np.s_[10:50, 7:60, 2:4]).steps[0],
        tmp_path / "m.nii",
    )
    expected, saved = nib.load(tmp_path / "a.nii").slicer[10:50, 7:60, 2:4], nib.load(tmp_path / "m.nii")
    assert saved.shape == expected.shape
    np.testing.assert_allclose(saved.affine, expected.affine, atol=1e-4)


def test_tiles_shrink_after_memory_runs_out_and_their_size_is_recorded(vessel_net, monkeypatch):
    update, image = TopoTTA.update, vessels((300, 300), lines=9)[0]

    def frugal(method, state, batch, stage, draws):
        if stage.id == "breaks" and batch.images.numel() > 200 * 200:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return update(method, state, batch, stage, draws)

    monkeypatch.setattr(TopoTTA, "update", frugal)
    one = adapter(vessel_net)
    result, recorded = one.adapt(image), one.settings_file().settings
    assert recorded["tile"] < 300
    np.testing.assert_array_equal(result.probability, adapter(vessel_net, **recorded).adapt(image).probability)


def test_an_image_past_the_limit_is_refused_before_it_is_read(vessel_net, tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((30000, 30000, 30))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    for image in (da.zeros((100_000, 100_000), chunks=10_000), tmp_path / "huge.nii"):
        with pytest.raises(tta.TTAError, match="past the limit"):
            adapter(vessel_net).adapt(image)
