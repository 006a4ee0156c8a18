"""Losses that several models share."""

from typing import NamedTuple

import torch
from torch import Tensor


class Gaussian(NamedTuple):
    """A diagonal Gaussian over the last dimension."""

    mean: Tensor
    log_variance: Tensor

    @classmethod
    def from_logits(cls, logits: Tensor) -> Gaussian:
        """Split the output of one layer into the two parallel heads."""
        return cls(*logits.float().chunk(2, dim=-1))

    def sample(self) -> Tensor:
        return self.mean + torch.randn_like(self.mean) * (self.log_variance / 2).exp()


def compute_kl(q: Gaussian, p: Gaussian | None = None) -> Tensor:
    """Return KL(q ‖ p) per row. By default `p` is the standard normal."""
    if p is None:
        p = Gaussian(torch.zeros_like(q.mean), torch.zeros_like(q.mean))
    log_ratio = q.log_variance - p.log_variance
    distance = (q.mean - p.mean) ** 2 * (-p.log_variance).exp()
    return (log_ratio.exp() + distance - 1 - log_ratio).sum(dim=-1) / 2
