"""TEGDA's Eq. 1 to 6, one sample and one class at a time."""

import copy
import math
from collections import deque

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from tests.oracle.common import class_logits, use_batch_statistics


def adic(p, dropped):
    """Eq. 1 to 3 for one sample: p is (C, ...), and dropped (M, C, ...)."""
    passes, classes, pixels = len(dropped), len(p), p[0].numel()
    adi = sum(
        2 * (p[c] * dropped[m, c]).sum() / (p[c].sum() + dropped[m, c].sum())
        for m in range(passes)
        for c in range(classes)
    ) / (passes * classes)
    mean = dropped.mean(0)
    entropy = -torch.xlogy(mean, mean).sum() / (pixels * classes)
    return (1 - entropy / math.log(classes)) * adi


def fuse(z, q, bank):
    """Eq. 4."""
    similarities = [F.cosine_similarity(z.flatten(), other.flatten(), dim=0) for other in bank]
    if sum(similarities) <= 0:
        return z
    return q * z + (1 - q) * sum(s / sum(similarities) * other for s, other in zip(similarities, bank, strict=True))


def dice_and_cross_entropy(target, logits):
    p = logits.softmax(0)
    dice = [(2 * (t * q).sum() + 1e-5) / (t.sum() + q.sum() + 1e-5) for t, q in zip(target, p, strict=True)]
    return 1 - sum(dice) / len(dice) + F.cross_entropy(logits[None], target[None])


class PlainTEGDA:
    def __init__(self, module, bottleneck, settings):
        self.settings, self.bottleneck = settings, bottleneck
        self.student, self.teacher = (use_batch_statistics(copy.deepcopy(module)) for _ in range(2))
        self.optimizer = torch.optim.Adam(self.student.parameters(), settings.learning_rate)
        self.bank, self.scores, self.losses = deque(maxlen=settings.bank_size), [], []

    def update(self, x, draws):
        """One batch; returns the final probabilities."""
        features = []
        logits = self.pass_with(x, {self.bottleneck: lambda z: features.append(z.detach().clone()) or z})
        with torch.no_grad():
            dropped = torch.stack(
                [self.dropout_pass(x, draws.at("dropout", m)) for m in range(self.settings.guidance_passes)]
            )
            q = [adic(p, dropped[:, i]) for i, p in enumerate(logits.softmax(1))]
            fused = torch.stack([fuse(z, q[i], self.bank) for i, z in enumerate(features[0])])
            refined = self.refined_pass(x, fused)
            taught = class_logits(self.teacher(x)).softmax(1)
        bar = np.percentile(self.scores or [float(score) for score in q], self.settings.bank_percentile)
        self.bank.extend(z for z, score in zip(features[0], q, strict=True) if score > bar)
        self.scores += [float(score) for score in q]

        loss = sum(
            dice_and_cross_entropy(taught[i], logits[i]) + q[i] * dice_and_cross_entropy(refined[i], logits[i])
            for i in range(len(x))
        ) / len(x)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.losses.append(loss.item())
        with torch.no_grad():
            rate = sum(q) / len(q)
            for old, new in zip(self.teacher.parameters(), self.student.parameters(), strict=True):
                old.copy_(rate * new + (1 - rate) * old)
            return class_logits(self.student(x)).softmax(1)

    def refined_pass(self, x, fused):
        return self.pass_with(x, {self.bottleneck: lambda z: fused}).softmax(1)

    def dropout_pass(self, x, draws):
        own = {name: m.p for name, m in self.student.named_modules() if isinstance(m, nn.Dropout) and m.p > 0}

        def dropout(name, rate):
            return lambda z: z * draws.at(name, 0).keep(z.shape, rate, z.device) / (1 - rate)

        return self.pass_with(
            x, {name: dropout(name, p) for name, p in (own or {self.bottleneck: 0.5}).items()}
        ).softmax(1)

    def pass_with(self, x, changes):
        hooks = [
            self.student.get_submodule(name).register_forward_hook(lambda _, __, out, change=change: change(out))
            for name, change in changes.items()
        ]
        logits = class_logits(self.student(x))
        for hook in hooks:
            hook.remove()
        return logits
