"""Models of many classes, whose probabilities are too large to hold."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn

import napari_tta as tta
from napari_tta.engine.devices.memory import fitting_tile
from napari_tta.postprocessing import tuning

VOLUME = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(12, 40, 36)), 3).astype(np.float32)


def bands(classes):
    """Each class is a band of intensities."""
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv3d(1, 1, 3, padding=1, bias=False, padding_mode="replicate"), nn.Conv3d(1, classes, 1)
    ).requires_grad_(False)
    centres = torch.linspace(0, 1, classes)
    network[0].weight.fill_(1 / 27)
    network[1].weight.copy_(2 * classes**2 * centres.view(-1, 1, 1, 1, 1))
    network[1].bias.copy_(-(classes**2) * centres**2)
    return network


@pytest.mark.parametrize(
    ("card", "settings"),
    [
        ({}, {}),
        ({}, {"tile": 20}),
        ({"size": 16}, {}),
        ({"size": 24, "patch": (16, 16, 16), "resampling": "spline"}, {}),
    ],
)
def test_the_likeliest_classes_alone_give_the_mask_of_all(monkeypatch, card, settings):
    def last_step():
        step = tta.Adapter(model, "source", precision="float32", dropout_passes=2, **settings).adapt(VOLUME).steps[-1]
        return step, step.mask, step.probability, step.heat_map, step.verdict

    model = tta.load_model(bands(20), **{"size": "native", "normalize": "minmax"} | card)
    whole, *expected = last_step()
    monkeypatch.setattr(tuning, "ALL_CLASSES_MAX_BYTES", 0)
    step, mask, probability, heat_map, verdict = last_step()
    assert step.working_foreground.nbytes == whole.working_foreground.nbytes // 4  # 19 bytes a pixel, for 19 classes.
    assert len(np.unique(mask)) > 10 and (mask == expected[0]).mean() > (0.97 if "patch" in card else 0.995)
    assert np.abs(probability - expected[1]).mean() < 0.01 and np.nanmean(np.abs(heat_map - expected[2])) < 0.03
    assert verdict == expected[3]


def test_tiles_shrink_as_the_classes_grow():
    few, many = (tta.Adapter(tta.load_model(bands(classes)), "source").network for classes in (2, 100))
    assert 4 * 100 * 10 * fitting_tile(many, 1) ** 3 < 3 * 2**30 < 4 * 100 * 10 * fitting_tile(few, 1) ** 3
