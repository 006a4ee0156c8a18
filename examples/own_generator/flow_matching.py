"""A flow-matching generator: a network that transports Gaussian noise to rows of a class."""

from dataclasses import dataclass

import torch
from lightning import LightningModule
from torch import Tensor, nn

from nidaug import LightningGenerator
from nidaug.datamodules import Batch, DataShape


class FlowMatchingModule(LightningModule):
    """A class-conditional MLP with `hidden` units per layer, sampled in `steps` Euler steps."""

    def __init__(self, shape: DataShape, hidden: int, steps: int) -> None:
        super().__init__()
        self.classes, self.width, self.steps = shape["classes"], shape["width"], steps
        self.label_embedding = nn.Embedding(len(self.classes), 16)
        self.net = nn.Sequential(
            *(nn.Linear(self.width + 1 + 16, hidden), nn.SiLU()),
            *(nn.Linear(hidden, hidden), nn.SiLU()),
            nn.Linear(hidden, self.width),
        )

    def forward(self, noisy_rows: Tensor, time: Tensor, labels: Tensor) -> Tensor:
        """Predict the denoised rows from `noisy_rows`, which are pure noise at `time` 0."""
        return self.net(torch.cat([noisy_rows, time, self.label_embedding(labels)], dim=1))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        rows, labels = batch
        time = torch.rand_like(rows[:, :1])
        noisy_rows = torch.lerp(0.2 * torch.randn_like(rows), rows, time)
        loss = nn.functional.mse_loss(self(noisy_rows, time, labels), rows)
        self.log("train/loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 2e-3)

    def sample(self, label: str, n_rows: int) -> Tensor:
        """Generate `n_rows` encoded rows of the class `label`."""
        labels = torch.full((n_rows,), self.classes.index(label))
        rows = 0.2 * torch.randn(n_rows, self.width)
        for step in range(self.steps):
            time = torch.full((n_rows, 1), step / self.steps)
            rows = torch.lerp(rows, self(rows, time, labels), 1 / (self.steps - step))
        return rows


@dataclass(kw_only=True, eq=False, repr=False)
class FlowMatching(LightningGenerator):
    """The augmenter that trains a `FlowMatchingModule` with `hidden` and `steps`."""

    hidden: int = 256
    steps: int = 20

    def module(self, shape: DataShape) -> LightningModule:
        return FlowMatchingModule(shape, self.hidden, self.steps)
