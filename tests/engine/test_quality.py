"""The ADIC of single slices and frames."""

import numpy as np
import pytest

from tests.engine.test_adapter import adapter
from tests.samples import vessels


def test_a_slice_with_only_a_speck_is_not_the_worst(vessel_net):
    stack = np.stack([vessels((48, 48), seed, lines=1)[0] for seed in range(3)])
    stack[1] = 38
    stack[1, 20:22, 20:23] = 190
    step = adapter(vessel_net, "source").adapt(stack, "ZYX").steps[0]
    assert 0 < step.mask[1].sum() <= 10
    assert np.isnan(step.slice_quality).tolist() == [False, True, False]


def test_a_frames_ptbn_adic_does_not_depend_on_the_length_of_its_series(vessel_net):
    """The longest series has more batches than its ADIC is made from."""
    frame, one = vessels((48, 48), lines=1)[0] // 2, adapter(vessel_net, "ptbn", batch_size=2, dropout_passes=3)
    alone = one.adapt(frame).quality
    for length in (2, 5, 11):
        step = one.adapt(np.stack([frame] * length), "TYX").steps[-1]
        assert [step.quality, *step.slice_quality] == pytest.approx([alone] * (length + 1), abs=1e-3)
