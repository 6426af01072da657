"""DSCNet's dynamic snake convolution, in both of its releases."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_tta.models.architectures._parts import in_full_precision


def group_norm(width: int) -> nn.GroupNorm:
    return nn.GroupNorm(max(1, width // 4), width)


class SnakeConvolution(nn.Module):
    """A convolution whose taps lie on a row or a column that bends sideways, by offsets predicted for each pixel."""

    def __init__(self, channels: int, width: int, horizontal: bool, taps: int, pro: bool, extend_scope: float) -> None:
        super().__init__()
        self.horizontal, self.pro, self.extend_scope = horizontal, pro, extend_scope
        self.offset_conv = nn.Conv2d(channels, 2 * taps, 3, padding=1)
        if pro:
            self.gn_offset = nn.GroupNorm(taps, 2 * taps)
        else:
            self.bn = nn.BatchNorm2d(2 * taps)
        # Checkpoints hold both, though a snake runs only one.
        self.dsc_conv_x = nn.Conv2d(channels, width, (taps, 1), stride=(taps, 1))
        self.dsc_conv_y = nn.Conv2d(channels, width, (1, taps), stride=(1, taps))
        self.gn = group_norm(width)

    def forward(self, features: Tensor) -> Tensor:
        # bfloat16 cannot hold a position to the pixel.
        offsets = in_full_precision((self.gn_offset if self.pro else self.bn)(self.offset_conv(features))).tanh()
        rows, columns = self._positions(offsets.chunk(2, dim=1)[0 if self.horizontal else 1])
        conv = self.dsc_conv_x if self.horizontal else self.dsc_conv_y
        return self.gn(conv(self._sampled(features, rows, columns))).relu()

    def _positions(self, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """The row and the column of every tap, with each pixel's taps where one stride of the kernel covers them."""
        bend = self.extend_scope * self._bend(offsets)
        taps, rows, columns = (torch.arange(length, dtype=bend.dtype, device=bend.device) for length in bend.shape[1:])
        along, rows = (taps - len(taps) // 2)[:, None, None], rows[:, None]
        if self.horizontal:
            rows, columns = torch.broadcast_tensors(rows + bend, columns + along)
            return rows.movedim(1, 2).flatten(1, 2), columns.movedim(1, 2).flatten(1, 2)
        rows, columns = torch.broadcast_tensors(rows + along, columns + bend)
        return rows.movedim(1, 3).flatten(2, 3), columns.movedim(1, 3).flatten(2, 3)

    def _bend(self, offsets: Tensor) -> Tensor:
        """The running sums from the centre outwards."""
        centre = offsets.shape[1] // 2
        before, after = offsets[:, :centre].flip(1).cumsum(1).flip(1), offsets[:, centre + 1 :].cumsum(1)
        sums = torch.cat([before, torch.zeros_like(offsets[:, :1]), after], dim=1)
        # In the original release the outermost taps move by their own offsets alone.
        return sums if self.pro else torch.cat([offsets[:, :1], sums[:, 1:-1], offsets[:, -1:]], dim=1)

    def _sampled(self, features: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        height, width = features.shape[2:]
        grid = torch.stack([(2 * columns + 1) / width - 1, (2 * rows + 1) / height - 1], dim=-1)
        samples = functional.grid_sample(features.to(grid.dtype), grid, padding_mode="border", align_corners=False)
        if self.pro:
            return samples
        # The original release reads zeros before the first pixel, and from one pixel past the last.
        return samples * ((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))[:, None]
