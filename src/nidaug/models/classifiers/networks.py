"""Networks from encoded rows to class logits. Each takes `width` and `class_count` first."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil

import torch
from torch import Tensor, nn

from nidaug.models.layers import Conv, Dense, MaxPool, create_channel_axis, init_kaiming


class InputNoise(nn.Module):
    """Adds Gaussian noise with the standard deviation `std` during training."""

    def __init__(self, std: float) -> None:
        super().__init__()
        self.std = std

    def forward(self, rows: Tensor) -> Tensor:
        return rows + self.std * torch.randn_like(rows) if self.training else rows


class MLP(nn.Sequential):
    """Dense layers of `hidden_dims` with ReLU and `dropout`, after optional `input_noise`."""

    def __init__(
        self,
        width: int,
        class_count: int,
        *,
        hidden_dims: Sequence[int],
        dropout: float = 0,
        input_noise: float = 0,
    ) -> None:
        dims = width, *hidden_dims
        layers: list[nn.Module] = [InputNoise(input_noise)] if input_noise else []
        for pair in pairwise(dims):
            layers += [Dense(*pair), nn.ReLU(inplace=True), nn.Dropout(dropout)]
        super().__init__(*layers, Dense(dims[-1], class_count))


class CNN(nn.Sequential):
    """M2M-VAEGAN's detector: a convolution and a pooling per entry of `channels`, then an `MLP`."""

    def __init__(
        self,
        width: int,
        class_count: int,
        *,
        channels: Sequence[int],
        hidden_dims: Sequence[int],
        dropout: float,
    ) -> None:
        layers = [create_channel_axis(width)]
        for pair in pairwise((1, *channels)):
            # Pooling before the ReLU gives the same values for half the work.
            layers += [Conv(*pair), MaxPool(), nn.ReLU()]
        feature_count = channels[-1] * ceil(width / 2 ** len(channels))
        head = MLP(feature_count, class_count, hidden_dims=hidden_dims, dropout=dropout)
        super().__init__(*layers, nn.Flatten(), *head)
        init_kaiming(self)
