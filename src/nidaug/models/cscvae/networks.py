"""The networks of CSCVAE-NID: strided convolutions down, and transposed ones up."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil

import torch
from torch import Tensor, nn

from nidaug.models.layers import (
    Conv,
    Deconv,
    Dense,
    create_channel_axis,
    init_kaiming,
    interleave_relu,
)
from nidaug.models.losses import Gaussian, compute_kl


def _select_rows(table: Tensor, indices: Tensor) -> Tensor:
    """Index `table`. On a GPU, indexing would sort in its backward pass, over many kernels."""
    return table[indices] if table.is_cpu else nn.functional.embedding(indices, table)


class ContentEncoder(nn.Module):
    """Maps rows to their posterior. The arguments are those of `ConditionalVAE`."""

    def __init__(
        self, width: int, latent_dim: int, channels: Sequence[int], hidden_dim: int
    ) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            create_channel_axis(width),
            *interleave_relu(*(Conv(*pair, stride=2) for pair in pairwise((1, *channels)))),
            nn.Flatten(),
            # A convolution sees only adjacent columns, so distant ones first interact here.
            *interleave_relu(Dense(ceil(width / 2 ** len(channels)) * channels[-1], hidden_dim)),
            Dense(hidden_dim, 2 * latent_dim),
        )
        init_kaiming(self.layers)

    def forward(self, rows: Tensor) -> Gaussian:
        return Gaussian.from_logits(self.layers(rows))


class Prototypes(nn.Module):
    """The label encoder: a trainable Gaussian per class, whose mean is the class's feature."""

    def __init__(self, class_count: int, latent_dim: int) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.randn(class_count, latent_dim))
        self.log_variance = nn.Parameter(torch.zeros(class_count, latent_dim))

    def forward(self, labels: Tensor) -> Gaussian:
        return Gaussian(self.get_means(labels), _select_rows(self.log_variance, labels))

    def get_means(self, labels: Tensor) -> Tensor:
        return _select_rows(self.mean, labels)

    def compute_divergences(self, posterior: Gaussian) -> Tensor:
        """Return the KL from each row to each prototype, shaped [batch, classes]."""
        rows = Gaussian(posterior.mean[:, None], posterior.log_variance[:, None])
        return compute_kl(rows, Gaussian(self.mean, self.log_variance))


class ConditionalVAE(nn.Module):
    """The network of DA-CVAE.

    Args:
        width: The width of an encoded row.
        class_count: The number of classes.
        latent_dim: The size of the content vector, and of each prototype.
        channels: The channels of each convolution, which halves the length.
        hidden_dim: The size of the encoder's dense layer.
    """

    def __init__(
        self,
        width: int,
        class_count: int,
        *,
        latent_dim: int,
        channels: Sequence[int],
        hidden_dim: int,
    ) -> None:
        super().__init__()
        self.width, self.class_count = width, class_count
        length = ceil(width / 2 ** len(channels))
        self.content = ContentEncoder(width, latent_dim, channels, hidden_dim)
        self.prototypes = Prototypes(class_count, latent_dim)
        head = self.build_head(length * 2 ** (len(channels) - 1), channels[0])
        self.decoder = nn.Sequential(
            *interleave_relu(Dense(2 * latent_dim, length * channels[-1])),
            nn.Unflatten(1, (length, channels[-1])),
            *interleave_relu(*(Deconv(*pair, stride=2) for pair in pairwise(channels[::-1]))),
            *head,
        )
        init_kaiming(self.decoder)

    def build_head(self, length: int, channel_count: int) -> list[nn.Module]:
        """Return the decoder's last layers, for an input shaped [batch, length, channel_count]."""
        return [Deconv(channel_count, 1, stride=2), nn.Flatten()]

    def decode(self, latent: Tensor, labels: Tensor) -> Tensor:
        return self._run_decoder(latent, labels)[:, : self.width]

    def generate_logits(self, labels: Tensor, rows: Tensor | None = None) -> Tensor:
        """Decode a sample of the posterior of real `rows`, or else of the classes' prototypes."""
        distribution = self.prototypes(labels) if rows is None else self.content(rows)
        return self.decode(distribution.sample(), labels)

    def _run_decoder(self, latent: Tensor, labels: Tensor) -> Tensor:
        return self.decoder(torch.cat([latent, self.prototypes.get_means(labels)], dim=1))


class ClassifyingVAE(ConditionalVAE):
    """The network of CSMC-CVAE, with a dense head in place of the last transposed convolution."""

    def build_head(self, length: int, channel_count: int) -> list[nn.Module]:
        return [nn.Flatten(), Dense(length * channel_count, self.class_count)]

    def classify(self, posterior: Gaussian, divergences: Tensor) -> Tensor:
        """Return logits given the nearest prototype. The true one would leak the label."""
        latent = posterior.sample() if self.training else posterior.mean
        return self._run_decoder(latent, divergences.argmin(dim=1))

    def forward(self, rows: Tensor) -> Tensor:
        posterior = self.content(rows)
        return self.classify(posterior, self.prototypes.compute_divergences(posterior))
