"""What the default preset adds to the papers, each by itself."""

import itertools

import numpy as np
import pytest
import torch
from scipy.stats import entropy
from torch import nn

from napari_tta.analysis.overlap import dice
from napari_tta.io.scan import Scan
from napari_tta.methods.base import Batch
from napari_tta.methods.catalogue import METHODS
from napari_tta.methods.draws import Draws
from napari_tta.methods.quality.adic import Votes
from napari_tta.methods.quality.estimators import Estimators
from napari_tta.methods.topotta.fading import faded
from napari_tta.methods.views import mean_over_symmetries
from napari_tta.models.card import ModelCard
from napari_tta.postprocessing.decoding import Decoding, decode
from napari_tta.postprocessing.gaps import bridges
from napari_tta.postprocessing.heat import heat_map
from napari_tta.preprocessing.grid import Grid
from tests.engine.test_adapter import BEYOND_ROUNDING, BREAKS, adapter, as_batch
from tests.samples import organs, vessels

IMAGE, TRUTH = vessels()


def test_views_are_the_mean_over_the_symmetries_of_the_square(vessel_net):
    image = np.maximum(IMAGE, IMAGE.T[::-1])  # The network knows only level lines, of which each view then has some.
    turned = [(torch.rot90(as_batch(image).flip(flips), k, (2, 3)), k, flips) for k in range(4) for flips in ([], [3])]
    expected = sum(torch.rot90(vessel_net(x).sigmoid(), -k, (2, 3)).flip(flips) for x, k, flips in turned) / 8
    result = adapter(vessel_net, "ptbn", views=8, test_statistics=0).adapt(image)
    np.testing.assert_allclose(result.probability, expected[0, 0].detach(), atol=1e-5)


class TellsLeftFromRight(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, x):
        z, side = self.body(x), torch.linspace(-9, 9, x.shape[-1])
        return torch.cat([0 * z, z - side.relu(), z - (-side).relu()], dim=1)


def test_views_that_a_network_cannot_take_are_left_out(vessel_net):
    plain, viewed = (adapter(TellsLeftFromRight(vessel_net), "ptbn", views=count).adapt(IMAGE).mask for count in (1, 8))
    assert min(dice(plain == side, viewed == side) for side in (1, 2)) > 0.9


def decoded(probability, **decoding):
    card = ModelCard(dimensions=2, channels=1, outputs=1)
    grid = Grid.of(Scan(probability, "YX"), card)
    return decode(grid, torch.from_numpy(probability)[None, None], Decoding(0.5, **decoding), card)


@pytest.mark.parametrize(("turned", "expected"), [(0.92, 0.91), (0.6, 0.9)])
def test_a_view_of_which_the_network_is_much_less_sure_is_left_out(turned, expected):
    def logits(images):
        foreground = torch.full_like(images, 0.9 if images.shape[-1] == 6 else turned)
        return torch.cat([1 - foreground, foreground], dim=1).log()

    batch, card = Batch(torch.zeros(1, 1, 4, 6), (), (1, 1), None), ModelCard(dimensions=2, channels=1, outputs=1)
    np.testing.assert_allclose(mean_over_symmetries(logits, batch, 4, card)[:, 1], expected, rtol=1e-5)


def test_hysteresis_bridges_a_faint_gap_and_specks_go_but_a_lone_small_object_stays():
    probability = np.zeros((20, 60), np.float32)
    probability[5], probability[5, 28:31], probability[12, :9], probability[17, 40:43] = 0.9, 0.45, 0.45, 0.9
    expected = np.zeros((20, 60))
    expected[5] = 1
    np.testing.assert_array_equal(decoded(probability, hysteresis=0.2, min_size=5), expected)
    np.testing.assert_array_equal(decoded(probability), probability > 0.5)
    assert decoded(probability[15:], min_size=30).sum() == 3


@pytest.mark.parametrize("turns", range(4))
def test_only_a_short_faint_gap_between_two_pieces_is_joined_and_nothing_thickens(turns):
    probability = np.zeros((40, 60), np.float32)
    for row, gap, faint in ((3, 6, 0.2), (11, 14, 0.2), (19, 6, 0.1)):
        probability[row - 1 : row + 2] = 0.9
        probability[row - 1 : row + 2, 20 : 20 + gap] = faint
    probability[26:29, :20], probability[26:29, 20:28] = 0.9, 0.3  # A faint end that leads nowhere.
    probability[34:37, :20], probability[34:37, 20:26], probability[35, 26] = 0.9, 0.3, 0.9  # And to a speck.
    expected = probability > 0.5
    expected[3, 20:26], expected[35, 26] = True, False
    mask = decoded(np.rot90(probability, turns).copy(), longest_gap=12, min_size=4)
    np.testing.assert_array_equal(np.rot90(mask, -turns), expected)


def test_a_gap_is_joined_across_slices():
    probability = np.zeros((20, 7, 7), np.float32)
    probability[:, 2:5, 2:5], probability[8:11, 2:5, 2:5] = 0.9, 0.3
    assert np.transpose(bridges(probability, 0.5, 12, 0)).tolist() == [[8, 3, 3], [9, 3, 3], [10, 3, 3]]
    assert not bridges(0 * probability, 0.5, 12, 0)[0].size


@pytest.mark.parametrize("shape", [(96, 96), (3, 40, 50), (2, 5)])
def test_fading_moves_a_structure_towards_its_surroundings_and_nothing_else(shape):
    line = torch.zeros(1, 1, *shape)
    line[..., shape[-1] // 2] = 1
    images = 0.2 + 0.6 * line
    kept = (faded(images, line, 0.7, Draws((0,))) - 0.2) / 0.6
    assert 0.3 < kept[line == 1].min() <= kept[line == 1].mean() < 0.9
    assert kept[line == 0].abs().max() < 0.1


def test_the_heat_map_shows_a_slight_probability_beside_the_mask_and_only_a_clear_one_elsewhere():
    probability = np.full((30, 30), 0.001, np.float32)
    probability[5], probability[7], probability[15], probability[25] = 0.9, 0.05, 0.05, 0.3
    grid = Grid.of(Scan(probability, "YX"), ModelCard(dimensions=2, channels=1, outputs=1))
    maps = torch.from_numpy(probability)[None, None]
    heat = heat_map(grid, probability[None] > 0.5, (0, 1), maps, maps > 0.5, maps, window=5)
    assert np.flatnonzero(np.isfinite(heat[:, 0])).tolist() == [5, 7, 25]


def test_step_0_has_nothing_added(vessel_net):
    np.testing.assert_array_equal(
        adapter(vessel_net).adapt(IMAGE // 2).steps[0].mask, adapter(vessel_net, "source").adapt(IMAGE // 2).mask
    )


def test_a_collapse_in_a_long_stream_is_caught_and_step_0_is_kept(vessel_net):
    def stream(guard):
        one = adapter(
            vessel_net,
            continual=True,
            follow_shift=False,
            retention=1,
            learning_rate=0.01,
            label_threshold=0.9,
            teacher_momentum=0.5,
            guard=guard,
        )
        return [one.adapt(vessels((48, 48), seed, lines=1)[0] // 3 + 60) for seed in range(12)]

    truths = [vessels((48, 48), seed, lines=1)[1] for seed in range(12)]
    unguarded, guarded = stream(False), stream(True)
    assert min(dice(run.mask > 0, truth) for run, truth in zip(unguarded, truths, strict=True)) < 0.2
    assert min(dice(run.mask > 0, truth) for run, truth in zip(guarded, truths, strict=True)) > 0.3
    caught = next(index for index, run in enumerate(guarded) if run.steps[-1].has_collapsed)
    assert any("collapsed at step 4" in note for note in guarded[caught].notes)
    assert guarded[caught + 1].starts_from.images == 0
    np.testing.assert_array_equal(guarded[caught].steps[0].mask, unguarded[caught].steps[0].mask)


def dropout_passes(classes=3):
    torch.manual_seed(0)
    logits = 2 * torch.randn(1, classes, 9, 11)
    return logits.softmax(1), [(logits + torch.randn_like(logits)).softmax(1) for _ in range(5)]


def test_the_vote_form_is_hard_dice_times_unanimity():
    plain, passes = dropout_passes()
    votes, hard, expected = Votes(plain), np.stack([one.argmax(1).numpy() for one in passes]), []
    for one in passes:
        votes.add(one)
    for index in (1, 2):
        shares = (hard == index).mean(0)
        unanimity = np.mean(1 - entropy([shares[shares > 0], 1 - shares[shares > 0]], base=2))
        expected.append(np.mean([dice(one == index, plain.argmax(1).numpy() == index) for one in hard]) * unanimity)
    assert Votes.score(votes.tallies()).item() == pytest.approx(np.mean(expected), abs=1e-6)


def test_the_other_estimators_follow_their_formulas():
    plain, passes = dropout_passes()
    estimators, stack = Estimators(plain), torch.cat(passes).numpy()
    for one in passes:
        estimators.add(one)
    scores, mean, labels = estimators.scores(), stack.mean(0), plain[0].argmax(0).numpy()
    error = (stack.argmax(1) != labels).mean() * (entropy(mean.mean((1, 2))) / np.log(3)) ** -3
    assert scores["entropy"].item() == pytest.approx(1 - entropy(mean).mean() / np.log(3), abs=1e-6)
    assert scores["variance"].item() == pytest.approx(-(stack.var(0) * (mean.argmax(0) != labels)).mean(), abs=1e-6)
    assert scores["aetta"].item() == pytest.approx(1 - error, abs=1e-6)
    assert scores["adi"].item() > scores["adic"].item()


def test_quality_falls_with_the_mask(vessel_net):
    noisy = (IMAGE + np.random.default_rng(0).normal(0, 70, IMAGE.shape)).clip(0, 255).astype(np.uint8)
    good, bad = (adapter(vessel_net, "source").adapt(image) for image in (IMAGE, noisy))
    assert dice(good.mask > 0, TRUTH) > dice(bad.mask > 0, TRUTH) + 0.1
    assert good.quality > bad.quality + 0.1


@pytest.mark.parametrize(
    ("method", "ablations"),
    [
        (
            "topotta",
            [
                {"stage1_iterations": 0},
                {"stage2_iterations": 0},
                *({"corruption": kind} for kind in ("blur", "noise", "swap")),
            ],
        ),
        ("tegda", [{"refined_loss": False}, {"selection": "entropy"}, {"guided_update": False}]),
    ],
)
def test_each_of_the_papers_ablations_is_a_setting_that_matters(vessel_net, organ_net, method, ablations):
    net, image, base = (
        (vessel_net, IMAGE, BREAKS)
        if method == "topotta"
        else (organ_net, organs()[0], {"iterations": 6, "learning_rate": 0.01})
    )
    results = [
        adapter(net, method, preset="paper", **base | change).adapt(image).probability for change in [{}, *ablations]
    ]
    assert min(np.abs(one - other).max() for one, other in itertools.combinations(results, 2)) > BEYOND_ROUNDING


SWITCHED_OFF = {
    "check_statistics": False,
    "fade": 0,
    "follow_shift": False,
    "guard": False,
    "hysteresis": 0,
    "label_threshold": 0,
    "longest_gap": 0,
    "min_size": 0,
    "views": 1,
}
SHARED_ADDITIONS = {"check_statistics", "follow_shift", "guard", "label_threshold", "min_size", "views"}
ADDITIONS = {"topotta": SHARED_ADDITIONS | {"fade", "longest_gap"}, "tegda": SHARED_ADDITIONS}


@pytest.mark.parametrize("method", METHODS)
def test_only_our_two_methods_have_additions_and_only_by_default(vessel_net, method):
    def switched_on(run):
        return {name for name, off in SWITCHED_OFF.items() if getattr(run.settings, name, off) != off}

    image = IMAGE.copy()
    image[:, 40:42], image[2:4, 10:13] = IMAGE[:, 40:42] // 2, 200  # Faint gaps and a speck, for any clean-up.
    default, paper = (adapter(vessel_net, method, preset=preset).adapt(image) for preset in ("default", "paper"))
    assert switched_on(default) == ADDITIONS.get(method, set())
    assert switched_on(paper) == set()
    np.testing.assert_array_equal(paper.mask, paper.probability > 0.5)
    assert np.array_equal(default.mask, default.probability > 0.5) == (method not in ADDITIONS)
    assert np.array_equal(default.probability, paper.probability) == (method not in ADDITIONS)
