import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from napari_tta.methods.draws import Draws
from napari_tta.methods.tegda.bank import Bank
from napari_tta.methods.tegda.method import TEGDA
from napari_tta.methods.tegda.settings import UPDATES, TEGDASettings
from tests.methods.harness import assert_same_weights, batch_of, in_float64
from tests.oracle import tegda as oracle
from tests.samples import tiny_unet


@pytest.mark.parametrize("dropout", [0.0, 0.3])
@pytest.mark.parametrize("outputs", [1, 4])
@pytest.mark.parametrize("shape", [(4, 2, 16, 12), (2, 2, 6, 8, 10)])
def test_a_stream_of_batches_equals_the_papers_equations(shape, outputs, dropout):
    network, module = in_float64(tiny_unet(dimensions=len(shape) - 2, channels=2, outputs=outputs, dropout=dropout))
    values = TEGDASettings.of("paper", guidance_passes=3, bank_size=3, bank_percentile=40, learning_rate=1e-3)
    method, plain = TEGDA(network, values), oracle.PlainTEGDA(module, "deep", values)
    state = method.begin(None)

    for index in range(5):
        images = torch.rand(shape, dtype=torch.float64)
        batch = batch_of(network, images)
        state, outcome = method.update(state, batch, UPDATES, Draws((index,)))
        expected = plain.update(images, Draws((index,)))
        torch.testing.assert_close(network.logits(images, outcome.weights, batch.statistics()).softmax(1), expected)
        assert outcome.loss.item() == pytest.approx(plain.losses[-1], abs=1e-9)

    assert state.bank.scores[-len(plain.scores) :].tolist() == pytest.approx(plain.scores, abs=1e-9)
    assert len(plain.bank) > 0
    torch.testing.assert_close(state.bank.features[-len(plain.bank) :], torch.stack(list(plain.bank)))
    assert_same_weights(network, state.student.values, plain.student)
    assert_same_weights(network, state.teacher, plain.teacher)
    gradients = {name: parameter.grad for name, parameter in plain.student.named_parameters()}
    moments = {name: plain.optimizer.state[p]["exp_avg"] for name, p in plain.student.named_parameters()}
    assert all(gradient.abs().max() > 0 for gradient in gradients.values())
    torch.testing.assert_close(network.named(state.student.mean), moments, rtol=1e-6, atol=1e-10)


def test_an_opposite_feature_or_one_of_another_shape_is_left_as_it_is():
    z, quality = torch.rand(2, 3, 4, 4), torch.tensor([0.2, 0.9])
    bank = Bank().offered(z, quality, size=5, percentile=50)
    torch.testing.assert_close(bank.fused(-z, quality), -z)
    assert bank.fused(torch.rand(2, 3, 5, 4), quality) is None
    assert bank.offered(torch.rand(2, 3, 5, 4), quality, size=5, percentile=50).features.shape == (5, 3, 5, 4)


@given(rate=st.floats(0.05, 0.9), seed=st.integers(0, 99))
def test_dropout_masks_have_their_rate_and_independent_neighbours(rate, seed):
    kept = Draws((seed,)).keep((3, 11, 61, 59), rate, torch.device("cpu")).float()
    assert kept.mean() == pytest.approx(1 - rate, abs=0.01)
    assert abs(np.corrcoef(kept[:, :-1].flatten(), kept[:, 1:].flatten())[0, 1]) < 0.02
