"""The paper presets against the plain float32 oracles, interleaved: python -m benchmarks.speed [CASE...]"""

import argparse
import itertools
from functools import partial

import numpy as np
import torch

import napari_tta as tta
from benchmarks.common import DATA, model, row, timed
from napari_tta.analysis.overlap import cl_dice, mean_dice
from napari_tta.io.pairing import pair_files
from napari_tta.methods.draws import Draws
from napari_tta.models.architectures import tegda_unet3d
from napari_tta.models.card import ModelCard
from napari_tta.preprocessing.grid import Grid
from napari_tta.training.examples import read_case, working_labels
from tests.oracle.tegda import PlainTEGDA
from tests.oracle.topotta import PlainTopoTTA


class EncoderOnce(PlainTEGDA):
    """For TEGDA's 2D U-Net, whose dropout is all in its decoder."""

    def pass_with(self, x, changes):
        encoder = self.student.enc
        if torch.is_grad_enabled():
            hook = encoder.register_forward_hook(lambda _, __, out: setattr(self, "levels", [z.detach() for z in out]))
            logits = super().pass_with(x, changes)
            hook.remove()
            return logits
        levels = [*self.levels[:-1], changes.get(self.bottleneck, lambda z: z)(self.levels[-1])]
        encoder.forward = lambda _: list(levels)
        logits = super().pass_with(x, changes)
        del encoder.forward
        return logits


def labelled(folder, loaded, slices=None):
    """Images as the network takes them, with their labels."""
    for pair in pair_files(DATA / folder / "images", DATA / folder / "labels"):
        image, labels = read_case(*pair)
        grid = Grid.of(image, loaded.card)
        yield (
            grid.to_network(image, loaded.card)[:slices].contiguous(),
            working_labels(labels, grid, loaded.card)[:slices],
        )


def topotta():
    return model("drive", size=384), "topotta", partial(labelled, "chase/train"), PlainTopoTTA


def tegda():
    return model("acdc", size=320), "tegda", partial(labelled, "mscmr_lge/train", slices=10), EncoderOnce


def tegda3d():
    """There are no published weights, and the time does not depend on them."""
    torch.manual_seed(0)
    module = tegda_unet3d.build(ModelCard(dimensions=3, channels=4, outputs=4, arguments={"width": 16}))
    return tta.load_model(module), "tegda", lambda _: [(torch.rand(1, 4, 128, 128, 128), None)], PlainTEGDA


def peak_bytes(work, device):
    """Of tensors, beyond those that were there before."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(itertools.accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))


def measure(case, device, rounds, precisions, quick):
    loaded, method, images, oracle_type = case()
    # Inputs are already prepared, and must be taken whole.
    plain = tta.load_model(loaded.module, normalize="none")
    adapters = {
        one: tta.Adapter(plain, method, preset="paper", device=device, precision=one, tile=4096) for one in precisions
    }
    settings, anatomy = adapters[precisions[0]].settings, loaded.anatomy
    parts = anatomy.encoder_convolutions if method == "topotta" else anatomy.bottleneck
    oracle, positions = oracle_type(plain.module.to(device), parts, settings), itertools.count()
    stages, axes = [stage.draw_key for stage in settings.stages], "TCZYX" if loaded.card.dimensions == 3 else "ZCYX"

    def by_oracle(x):
        draws = Draws((0, next(positions))).at
        if method == "topotta":
            found = oracle.adapt(x.to(device), lambda stage, iteration: draws(stages[stage - 1], iteration, 0))
        else:
            found = oracle.update(x.to(device), draws(stages[0], 1, 0))
        return found.max(dim=1).indices.cpu().numpy()

    runners = {"oracle": by_oracle} | {
        name: lambda x, one=one: one.adapt(x, axes).mask for name, one in adapters.items()
    }
    seconds, scores = {name: [] for name in runners}, {name: [] for name in runners}
    warm_up = 0 if quick else 1
    for x, truth in itertools.islice(itertools.cycle(images(loaded)), warm_up + rounds):
        for name, run in runners.items():
            mask, taken = timed(partial(run, x))
            seconds[name].append(taken)
            if truth is not None:
                centre = cl_dice(mask[0] > 0, truth[0] > 0) if method == "topotta" else np.nan
                scores[name].append([100 * mean_dice(mask, truth, loaded.card.classes), 100 * centre])
    memory = {name: np.nan if quick else peak_bytes(partial(run, x), device) for name, run in runners.items()}
    total = {name: np.mean(taken[warm_up:]) for name, taken in seconds.items()}
    for name in runners:
        score = (
            " / ".join(f"{value:.2f}" for value in np.mean(scores[name], axis=0) if value == value)
            if scores[name]
            else ""
        )
        ratios = total["oracle"] / total[name], memory[name] / 2**30, memory[name] / memory["oracle"]
        row(case.__name__, name, total[name], *ratios, score)


def main():
    cases = {case.__name__: case for case in (topotta, tegda, tegda3d)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--precisions", nargs="+", default=["bfloat16", "float32"])
    parser.add_argument("--quick", action="store_true", help="no warm-up, and no measurement of memory")
    arguments = parser.parse_args()
    row("Case", "Code", "Seconds", "Speed-up", "Peak GiB", "Of the oracle's", "Dice / clDice")
    for name in arguments.cases:
        measure(cases[name], arguments.device, arguments.rounds, arguments.precisions, arguments.quick)


if __name__ == "__main__":
    main()
