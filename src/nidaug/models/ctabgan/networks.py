"""CTAB-GAN's networks, which treat a row as a square image padded with zeros.

Each takes `width` and `class_count` first. A condition is a one-hot mode or category of `width`,
then a one-hot class. `channels` is the count at the largest image, and doubles as it halves.
"""

from itertools import pairwise
from math import ceil, log2, sqrt

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _compute_side(width: int) -> int:
    return max(8, 2 ** ceil(log2(sqrt(width))))


def _list_channels(side: int, channels: int) -> list[int]:
    """Return the channels of each level, down to an image of 2 by 2."""
    return [channels * 2**level for level in range(int(log2(side)) - 1)]


class SquareGenerator(nn.Module):
    """Maps conditions and `noise_dim` random values to logits shaped [batch, width]."""

    def __init__(self, width: int, class_count: int, *, noise_dim: int, channels: int) -> None:
        super().__init__()
        self.width, self.class_count, self.noise_dim = width, class_count, noise_dim
        levels = _list_channels(_compute_side(width), channels)[::-1]
        layers: list[nn.Module] = [
            nn.Linear(noise_dim + width + class_count, 4 * levels[0]),
            nn.Unflatten(1, (levels[0], 2, 2)),
        ]
        for in_channels, out_channels in pairwise([*levels, 1]):
            layers += [
                nn.BatchNorm2d(in_channels),
                nn.ReLU(),
                nn.ConvTranspose2d(in_channels, out_channels, 4, 2, 1),
            ]
        self.layers = nn.Sequential(*layers, nn.Flatten())

    def forward(self, conditions: Tensor) -> Tensor:
        noise = torch.randn(len(conditions), self.noise_dim, device=conditions.device)
        return self.layers(torch.cat([noise, conditions], dim=1))[:, : self.width]

    def generate_logits(self, labels: Tensor, counts: Tensor) -> Tensor:
        """Condition each row on a category sampled by its real `counts`, shaped [batch, width]."""
        offsets = torch.multinomial(counts + 1e-12, 1).squeeze(1)
        categories = F.one_hot(offsets, self.width) * (counts >= 1)
        return self(torch.cat([categories, F.one_hot(labels, self.class_count)], dim=1).float())


class SquareDiscriminator(nn.Module):
    """Maps rows and conditions to the logit of being real, and the features before it."""

    def __init__(
        self, width: int, class_count: int, *, channels: int, negative_slope: float
    ) -> None:
        super().__init__()
        self.side = _compute_side(2 * width + class_count)
        levels = _list_channels(self.side, channels)
        layers: list[nn.Module] = [nn.Unflatten(1, (1, self.side, self.side))]
        for in_channels, out_channels in pairwise([1, *levels]):
            layers += [
                nn.Conv2d(in_channels, out_channels, 4, 2, 1),
                nn.BatchNorm2d(out_channels),
                nn.LeakyReLU(negative_slope),
            ]
        self.features = nn.Sequential(*layers, nn.Flatten())
        self.verdict = nn.Linear(4 * levels[-1], 1)  # checkpoints store this name

    def forward(self, rows: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        inputs = torch.cat([rows, conditions], dim=1)
        features = self.features(F.pad(inputs, (0, self.side**2 - inputs.shape[1])))
        return self.verdict(features).float(), features.float()
