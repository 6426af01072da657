"""Small networks and drawn images for the tests."""

import numpy as np
import torch
from scipy import ndimage
from torch import nn


class TinyUNet(nn.Module):
    """Two levels, with an in-place residual sum and a shared activation, as users' networks have."""

    def __init__(self, dimensions=2, channels=1, outputs=1, dropout=0.0, norm="BatchNorm", width=6):
        super().__init__()
        conv, norm = getattr(nn, f"Conv{dimensions}d"), getattr(nn, f"{norm}{dimensions}d")
        self.first, self.first_norm = conv(channels, width, 3, padding=1, bias=False), norm(width)
        self.shortcut, self.act, self.drop = conv(channels, width, 1), nn.LeakyReLU(0.1), nn.Dropout(dropout)
        self.deep = nn.Sequential(
            conv(width, 2 * width, 3, 2, 1, bias=False), norm(2 * width), nn.LeakyReLU(inplace=True)
        )
        self.up = nn.Upsample(scale_factor=2)
        self.merge = nn.Sequential(conv(3 * width, width, 3, padding=1, bias=False), norm(width))
        self.last = conv(width, outputs, 1)

    def forward(self, x):
        skip = self.first_norm(self.first(x))
        skip += self.shortcut(x)
        skip = self.drop(self.act(skip))
        return self.last(self.act(self.merge(torch.cat([self.up(self.deep(skip)), skip], 1))))


def tiny_unet(seed=0, **options):
    torch.manual_seed(seed)
    return TinyUNet(**options).eval()


def vessels(shape=(96, 96), seed=0, lines=3):
    """Bright wavy lines on noise, as (uint8 image, mask). In a volume they run through every slice."""
    generator = np.random.default_rng(seed)
    rows, columns = np.indices(shape[-2:])
    mask = np.zeros(shape, bool)
    for line in range(lines):
        centre = (line + 0.5) * shape[-2] / lines + 4 * np.sin(
            columns / generator.uniform(6, 12) + generator.uniform(0, 6)
        )
        mask |= np.abs(rows - centre) < 1.6
    image = 0.15 + 0.6 * ndimage.gaussian_filter(mask * 1.0, 0.6) + generator.normal(0, 0.04, shape)
    return (255 * image.clip(0, 1)).astype(np.uint8), mask


def organs(shape=(6, 48, 40), seed=0):
    """A bright disc in a dimmer ring in every slice, as (uint8 volume, classes)."""
    generator = np.random.default_rng(seed)
    centre = np.array(shape[-2:]) * generator.uniform(0.4, 0.6, 2)
    radius = np.broadcast_to(np.hypot(*(np.indices(shape[-2:]) - centre[:, None, None])), shape)
    classes = (radius < 12).astype(np.uint8) + (radius < 7)
    return (255 * (0.15 + 0.33 * classes + generator.normal(0, 0.04, shape)).clip(0, 1)).astype(np.uint8), classes


def trained(module, draw, steps=60):
    """Fitted to drawn images, so that it is confident enough for pseudo-breaks."""
    optimizer = torch.optim.Adam(module.train().parameters(), 0.03)
    for step in range(steps):
        image, labels = (torch.from_numpy(np.ascontiguousarray(array)) for array in draw(100 + step))
        logits = module((image / 255)[None, None].expand(1, module.first.in_channels, *image.shape))
        logits = torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, labels[None].long()).backward()
        optimizer.step()
    return module.eval()
