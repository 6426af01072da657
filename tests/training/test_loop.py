"""The loss against MONAI's, and what a pixel's weight means."""

import pytest
import torch
from monai.losses import DiceCELoss

from napari_tta.models.runtime.device import choose_hardware
from napari_tta.training.loop import Batch, updates, weighted_loss
from tests.samples import tiny_unet, vessels


def guesses(outputs, shape):
    torch.manual_seed(0)
    return torch.randn(2, outputs, *shape), torch.randint(max(2, outputs), (2, 1, *shape))


@pytest.mark.parametrize("shape", [(5, 6), (3, 4, 5)])
@pytest.mark.parametrize("outputs", [1, 3])
def test_with_even_weights_the_loss_is_monais(outputs, shape):
    (logits, classes), binary = guesses(outputs, shape), outputs == 1
    monai = DiceCELoss(to_onehot_y=not binary, sigmoid=binary, softmax=not binary, batch=True, lambda_ce=0.5)
    ours = weighted_loss(logits, classes, torch.ones(classes.shape), 0.5)
    torch.testing.assert_close(ours, monai(logits, classes.float()))


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_weight_counts_a_pixel_so_many_times(outputs):
    (logits, classes), counts = guesses(outputs, (4, 6)), torch.tensor([0, 1, 2, 0, 3, 1])
    repeated = [part.repeat_interleave(counts, dim=-1) for part in (logits, classes, torch.ones(classes.shape))]
    weighted = weighted_loss(logits, classes, counts.float().expand(classes.shape), 1)
    torch.testing.assert_close(weighted, weighted_loss(*repeated, 1))


def test_a_network_learns_from_a_few_marked_columns():
    image, truth = (torch.from_numpy(array)[None, None] for array in vessels((48, 48)))
    marked = (torch.arange(48) % 8 == 0).expand(truth.shape)
    module = tiny_unet().train()
    batches = [Batch(image / 255, truth & marked, marked.float())] * 40
    list(updates(module, batches, torch.optim.Adam(module.parameters(), 0.03), choose_hardware("cpu", "float32")))
    assert (module(image / 255) > 0)[truth & ~marked].float().mean() > 0.85
