"""TopoTTA as its supplement writes it: nine convolutions for each layer, and one pseudo-break at a time."""

import copy
import itertools
import math

import torch
from torch import nn
from torch.nn import functional as F

from tests.oracle.common import class_logits, use_batch_statistics

# Eq. 12, as b_i: R_i.
EQ_12 = {
    (-1, -1): [(-1, -1), (-1, 0), (0, -1)],
    (0, -1): [(0, -1), (-1, -1), (1, -1)],
    (1, -1): [(1, -1), (0, -1), (1, 0)],
    (-1, 0): [(-1, 0), (-1, -1), (-1, 1)],
    (1, 0): [(1, 0), (1, 1), (1, -1)],
    (-1, 1): [(-1, 1), (-1, 0), (0, 1)],
    (0, 1): [(0, 1), (1, 1), (-1, 1)],
    (1, 1): [(1, 1), (0, 1), (1, 0)],
}
SCALES = (0.5, 1.0, 1.25, 1.5)


def directions(kernel_size):
    """Sorted pairs of b and R_b."""
    if len(kernel_size) == 2:
        return sorted(EQ_12.items())
    if kernel_size == (1, 3, 3):
        return [((0, *b), [(0, *r) for r in taps]) for b, taps in sorted(EQ_12.items())]
    neighbours = [b for b in itertools.product((-1, 0, 1), repeat=3) if any(b)]
    return [(b, [r for r in neighbours if sum(abs(i - j) for i, j in zip(r, b, strict=True)) <= 1]) for b in neighbours]


def topo_mdc(conv, x, routers, n):
    """conv(x)(r) − Σ_i δ[region(r), i] · C_i(r), with C_i from Eq. 11."""

    def tap(offset):  # w(Δ) multiplies x(r − Δ).
        return (..., *(size // 2 - delta for size, delta in zip(conv.kernel_size, offset, strict=True)))

    centre = tap([0] * len(conv.kernel_size))
    out = conv._conv_forward(x, conv.weight, conv.bias)
    pairs = directions(conv.kernel_size)
    routers = routers.view(*[n] * len(conv.kernel_size), len(pairs))
    regions = torch.meshgrid([(2 * torch.arange(side) + 1) * n // (2 * side) for side in out.shape[2:]], indexing="ij")
    for i, (b, taps) in enumerate(pairs):
        kernel = torch.zeros_like(conv.weight)
        kernel[centre] += conv.weight.flatten(2).sum(2)  # C_c
        for offset in taps:
            kernel[centre] -= conv.weight[tap(offset)]
            kernel[tap(b)] += conv.weight[tap(offset)]
        out = out - routers[(*regions, i)] * conv._conv_forward(x, kernel, None)
    return out


def pseudo_breaks(image, label, lots, settings, window):
    """For one image: the hard image, the pixels in any window, and the (window, donor) corners."""
    shape = label.shape
    confident = [tuple(point) for point in (label > settings.key_point_confidence).nonzero().tolist()]
    count = min(math.ceil(settings.key_point_share * len(confident)), settings.max_key_points)
    lot = lots.numpy()
    frequencies = torch.meshgrid([torch.arange(side) - side // 2 for side in window], indexing="ij")
    low = torch.stack(
        [f.abs() <= settings.low_frequencies * s / 2 for f, s in zip(frequencies, window, strict=True)]
    ).all(0)
    axes = tuple(range(1, image.ndim))

    def box(corner):
        return (..., *(slice(start, start + side) for start, side in zip(corner, window, strict=True)))

    def spectrum(patch):
        return torch.fft.fftshift(torch.fft.fftn(patch, dim=axes), dim=axes)

    hard, covered, corners = image.clone(), torch.zeros(shape, dtype=torch.bool), []
    for point in sorted(confident, key=lambda point: -lot[point])[:count]:
        own = [min(max(p - s // 2, 0), n - s) for p, s, n in zip(point, window, shape, strict=True)]
        steps = [step for step in itertools.product((-1, 0, 1), repeat=len(shape)) if any(step)]
        adjacent = [[o + d * s for o, d, s in zip(own, step, window, strict=True)] for step in steps]
        adjacent = [c for c in adjacent if all(0 <= i <= n - s for i, n, s in zip(c, shape, window, strict=True))]
        if not adjacent:
            continue
        donor = min(adjacent, key=lambda corner: label[box(corner)].mean())
        if (label[box(donor)] > 0.5).double().mean() > settings.donor_foreground:
            continue
        mixed = spectrum(image[box(own)]) * ~low + spectrum(image[box(donor)]) * low
        swapped = torch.fft.ifftn(torch.fft.ifftshift(mixed, dim=axes), dim=axes).real
        hard[box(own)] = label[box(own)] * swapped + (1 - label[box(own)]) * image[box(own)]
        covered[box(own)] = True
        corners.append((own, donor))
    return hard, covered, corners


class PlainTopoTTA:
    """Algorithm 1 on one 2D or 3D image after another, whose sides stay multiples of the stride at every scale."""

    def __init__(self, module, encoder_convolutions, settings):
        self.settings, self.names = settings, encoder_convolutions
        self.student, self.teacher = (use_batch_statistics(copy.deepcopy(module)) for _ in range(2))
        self.optimizer = torch.optim.Adam(self.student.parameters(), settings.learning_rate)
        self.losses = []

    def adapt(self, x, draws_for):
        """The final probabilities. `draws_for(stage, iteration)` gives an iteration's draws."""
        settings, n = self.settings, self.settings.regions
        self.routers = []
        for name in self.names:
            size = self.student.get_submodule(name).kernel_size
            routers = nn.Parameter(x.new_zeros(n ** len(size) * len(directions(size))))
            self.routers.append(routers)
            for conv in (self.student.get_submodule(name), self.teacher.get_submodule(name)):
                conv.forward = lambda x, conv=conv, routers=routers: topo_mdc(conv, x, routers, n)

        optimizer = torch.optim.Adam(self.routers, settings.router_rate)
        self.student.requires_grad_(False)
        for _ in range(settings.stage1_iterations):
            logits = class_logits(self.student(x))
            self._descend(optimizer, -(logits.softmax(1) * logits.log_softmax(1)).sum(1).mean())
        self.student.requires_grad_(True)
        for routers in self.routers:
            routers.requires_grad_(False)
        for iteration in range(1, settings.stage2_iterations + 1):
            self._stage_two(x, draws_for(2, iteration))
        with torch.no_grad():
            return class_logits(self.student(x)).softmax(1)

    def _stage_two(self, x, draws):
        settings, shape = self.settings, x.shape[2:]
        mode = "bilinear" if len(shape) == 2 else "trilinear"

        def flips(draws):
            coins = draws.at("flips").uniform((len(shape),), x.device)
            return [axis for axis, coin in enumerate(coins, start=2) if coin < 0.5]

        def view(maps, flipped, scale):
            return F.interpolate(maps.flip(flipped), [round(scale * side) for side in shape], mode=mode)

        with torch.no_grad():
            label = 0
            for index, scale in enumerate(SCALES):
                flipped = flips(draws.at("teacher", index))
                seen = class_logits(self.teacher(view(x, flipped, scale))).softmax(1)
                label = label + F.interpolate(seen, shape, mode=mode).flip(flipped) / len(SCALES)
        foreground = 1 - label[0, 0]
        lots = draws.at("key points").uniform((1, *shape), x.device)[0]
        hard, covered, _ = pseudo_breaks(
            x[0], foreground, lots, settings, [min(settings.window, side) for side in shape]
        )
        weight = torch.where(covered & (foreground > 0.5), settings.break_weight, 1.0)

        flipped, scale = flips(draws.at("student")), draws.at("student", "scale").pick(SCALES)
        logits = class_logits(self.student(view(hard[None], flipped, scale)))
        label, weight = view(label, flipped, scale), view(weight.to(x.dtype)[None, None], flipped, scale)[0]
        self._descend(self.optimizer, (weight * F.cross_entropy(logits, label, reduction="none")).mean())
        with torch.no_grad():
            for old, new in zip(self.teacher.parameters(), self.student.parameters(), strict=True):
                old.copy_(settings.teacher_momentum * old + (1 - settings.teacher_momentum) * new)

    def _descend(self, optimizer, loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        self.losses.append(loss.item())
