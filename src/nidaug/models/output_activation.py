"""The last layer of every generator: logits to an encoded row, and the reconstruction loss."""

import torch
from torch import Tensor, nn

from nidaug.datamodules.preprocessor import EncodedRowSpec
from nidaug.errors import validate_positive


class OutputActivation(nn.Module):
    """Applies tanh or sigmoid to the scalars and a softmax to all one-hot blocks, with no loop.

    Args:
        spec: The positions of the one-hot blocks, and the range of the scalars.
        gumbel_temperature: The softness of the blocks. It does not change their arg max.
    """

    block_index: Tensor
    membership: Tensor
    is_scalar: Tensor

    def __init__(self, spec: EncodedRowSpec, gumbel_temperature: float = 1.0) -> None:
        super().__init__()
        validate_positive(gumbel_temperature=gumbel_temperature)
        # Block 0 gathers the scalars, whose softmax is computed and never used.
        block_index = torch.zeros(spec["width"], dtype=torch.long)
        for index, (start, stop) in enumerate(spec["blocks"], start=1):
            block_index[start:stop] = index
        membership = nn.functional.one_hot(block_index).float()
        self.register_buffer("block_index", block_index, persistent=False)
        self.register_buffer("membership", membership, persistent=False)
        self.register_buffer("is_scalar", block_index == 0, persistent=False)
        self.scalar_activation = torch.tanh if spec["is_signed"] else torch.sigmoid
        self.gumbel_temperature = gumbel_temperature

    def forward(self, logits: Tensor) -> Tensor:
        """Return rows whose blocks are Gumbel-softmax samples: each arg max is a category."""
        logits = logits.float()
        gumbel = -torch.empty_like(logits).exponential_().clamp_min(1e-20).log()
        categories = self.log_softmax((logits + gumbel) / self.gumbel_temperature).exp()
        return torch.where(self.is_scalar, self.scalar_activation(logits), categories)

    def compute_loss(self, logits: Tensor, rows: Tensor, scalar_weight: float = 1.0) -> Tensor:
        """Return the scalars' squared error plus the blocks' cross-entropy, summed per row."""
        logits = logits.float()
        squared_error = scalar_weight * (self.scalar_activation(logits) - rows) ** 2
        cross_entropy = -rows * self.log_softmax(logits)
        return torch.where(self.is_scalar, squared_error, cross_entropy).sum(dim=1).mean()

    def log_softmax(self, logits: Tensor) -> Tensor:
        """Return the log-softmax within each block."""
        maxima = logits.new_zeros(len(logits), self.membership.shape[1]).scatter_reduce_(
            1, self.block_index.expand_as(logits), logits.detach(), "amax", include_self=False
        )
        shifted = logits - maxima[:, self.block_index]
        with torch.autocast(logits.device.type, enabled=False):
            totals = shifted.exp() @ self.membership
            # A total is at least 1, or 0 for an empty block. The bound is 0.5 because torch's
            # versions disagree on the gradient at the bound, and a saturated total is exactly 1.
            return shifted - totals.clamp_min(0.5).log() @ self.membership.T
