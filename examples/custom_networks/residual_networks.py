"""A residual critic for M2M-VAEGAN, and a residual classifier to replace the CNN.

nidaug builds each network as `CLASS(width, class_count, **options)`.
"""

from torch import Tensor, nn


class ResidualTrunk(nn.Module):
    """Layer normalisation treats each row alone, as the gradient penalty requires."""

    def __init__(self, width: int, hidden_dim: int, block_count: int) -> None:
        super().__init__()
        self.stem = nn.Linear(width, hidden_dim)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(hidden_dim), nn.GELU(), nn.Linear(hidden_dim, hidden_dim))
            for _ in range(block_count)
        )

    def forward(self, rows: Tensor) -> Tensor:
        features = self.stem(rows)
        for block in self.blocks:
            features = features + block(features)
        return features


class ResidualCritic(nn.Module):
    def __init__(self, width: int, class_count: int, *, hidden_dim: int, block_count: int) -> None:
        super().__init__()
        self.trunk = ResidualTrunk(width, hidden_dim, block_count)
        self.heads = nn.Linear(hidden_dim, 1 + class_count)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return scores shaped [batch], and class logits shaped [batch, classes]."""
        outputs = self.heads(self.trunk(rows)).float()
        return outputs[:, 0], outputs[:, 1:]


class ResidualClassifier(nn.Sequential):
    def __init__(self, width: int, class_count: int, *, hidden_dim: int, block_count: int) -> None:
        trunk = ResidualTrunk(width, hidden_dim, block_count)
        super().__init__(trunk, nn.Linear(hidden_dim, class_count))
