"""The networks of M2M-VAEGAN (its Tables 2 to 4), and a dense alternative to each.

Each takes `width` and `class_count` first. With `backbone="conv"` its hidden layers are
convolutions of `channels`, and with `"mlp"` they are dense layers of `dense_dims`.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from nidaug.errors import validate_choice
from nidaug.models.layers import Conv, Deconv, Dense, create_channel_axis, interleave_relu
from nidaug.models.losses import Gaussian

_BACKBONES = ("conv", "mlp")


def _build_trunk(
    width: int, hidden_dim: int, backbone: str, channels: Sequence[int], dense_dims: Sequence[int]
) -> nn.Sequential:
    validate_choice("backbone", [backbone], _BACKBONES)
    if backbone == "mlp":
        dims = width, *dense_dims, hidden_dim
        return nn.Sequential(*interleave_relu(*(Dense(*pair) for pair in pairwise(dims))))
    return nn.Sequential(
        create_channel_axis(width),
        *interleave_relu(*(Conv(*pair) for pair in pairwise((1, *channels)))),
        nn.Flatten(),
        *interleave_relu(Dense(channels[-1] * width, hidden_dim)),
    )


class Encoder(nn.Module):
    """Maps rows and labels to a posterior of `latent_dim`, through `hidden_dim` features."""

    def __init__(
        self,
        width: int,
        class_count: int,
        *,
        latent_dim: int,
        backbone: str,
        channels: Sequence[int],
        dense_dims: Sequence[int],
        hidden_dim: int,
        label_dim: int,
    ) -> None:
        super().__init__()
        self.trunk = _build_trunk(width, hidden_dim, backbone, channels, dense_dims)
        self.label = nn.Embedding(class_count, label_dim)
        self.heads = Dense(hidden_dim + label_dim, 2 * latent_dim)

    def forward(self, rows: Tensor, labels: Tensor) -> Gaussian:
        features = torch.cat([self.trunk(rows), self.label(labels)], dim=1)
        return Gaussian.from_logits(self.heads(features))


class Decoder(nn.Module):
    """The paper's generator. Maps latent vectors and labels to logits shaped [batch, width]."""

    def __init__(
        self,
        width: int,
        class_count: int,
        *,
        latent_dim: int,
        backbone: str,
        channels: Sequence[int],
        dense_dims: Sequence[int],
        label_dim: int,
    ) -> None:
        super().__init__()
        validate_choice("backbone", [backbone], _BACKBONES)
        self.latent_dim = latent_dim
        self.label = nn.Embedding(class_count, label_dim)
        if backbone == "mlp":
            dims = latent_dim + label_dim, *dense_dims
            hidden_layers = interleave_relu(*(Dense(*pair) for pair in pairwise(dims)))
            self.layers = nn.Sequential(*hidden_layers, Dense(dims[-1], width))
        else:
            self.layers = nn.Sequential(
                *interleave_relu(Dense(latent_dim + label_dim, channels[0] * width)),
                nn.Unflatten(1, (width, channels[0])),
                *interleave_relu(*(Deconv(*pair) for pair in pairwise(channels))),
                Deconv(channels[-1], 1, kernel_size=1),
                nn.Flatten(),
            )

    def forward(self, latent: Tensor, labels: Tensor) -> Tensor:
        return self.layers(torch.cat([latent, self.label(labels)], dim=1))

    def generate_logits(self, labels: Tensor) -> Tensor:
        """Decode a sample of the standard normal prior for each of `labels`."""
        return self(torch.randn(len(labels), self.latent_dim, device=labels.device), labels)


class Critic(nn.Module):
    """Maps rows to scores shaped [batch] and class logits, through `hidden_dim` features."""

    def __init__(
        self,
        width: int,
        class_count: int,
        *,
        backbone: str,
        channels: Sequence[int],
        dense_dims: Sequence[int],
        hidden_dim: int,
    ) -> None:
        super().__init__()
        self.trunk = _build_trunk(width, hidden_dim, backbone, channels, dense_dims)
        self.score = Dense(hidden_dim, 1)
        self.classifier = Dense(hidden_dim, class_count)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(rows)
        return self.score(features).squeeze(1).float(), self.classifier(features).float()
