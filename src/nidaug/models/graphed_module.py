"""The Lightning hooks that run a module's training step eagerly or as a CUDA graph."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import torch
from lightning import LightningModule
from torch import Tensor

from nidaug.errors import InputError
from nidaug.models import cuda_graphs
from nidaug.models.capture_rules import find_capture_obstacles
from nidaug.models.cuda_graphs import Losses, StepGraphs

_logger = logging.getLogger(__name__)


class GraphedModule(LightningModule):
    """Trains through `StepGraphs` on a GPU, and through Lightning's own step elsewhere.

    Attributes:
        cuda_graphs: `"auto"` captures the step where that is safe, and logs why if it is not.
            `True` also captures custom classes, and raises if it cannot. `False` never captures.
    """

    cuda_graphs: bool | str = "auto"
    step_graphs: StepGraphs | None = None

    def compute_losses(self, rows: Tensor, labels: Tensor) -> Losses:
        """Return the losses of `rows`, shaped [batch, width], by name. `loss` is minimised."""
        raise NotImplementedError

    def log_training(self, losses: Losses) -> None:
        raise NotImplementedError

    def update_weights(self, rows: Tensor, labels: Tensor) -> Losses:
        """Run one whole training step and return its losses. This is what a graph records."""
        trainer = self.trainer
        (optimizer,) = trainer.optimizers
        losses = self.compute_losses(rows, labels)
        optimizer.zero_grad()
        with torch.autocast(self.device.type, enabled=False):
            losses["loss"].backward()
            self.configure_gradient_clipping(
                optimizer, trainer.gradient_clip_val, trainer.gradient_clip_algorithm
            )
            optimizer.step()
        return losses

    def step_schedulers(self) -> None:
        """Step the schedulers, which Lightning does only under automatic optimisation."""
        if not self.automatic_optimization:
            for config in cast(list, self.trainer.lr_scheduler_configs):
                config.scheduler.step()

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor | None:
        if self.step_graphs:
            losses = self.step_graphs.run(batch)
        elif self.automatic_optimization:
            losses = self.compute_losses(*batch)
        else:
            losses = self.update_weights(*batch)
        self.step_schedulers()
        self.log_training(losses)
        return losses["loss"] if self.automatic_optimization else None

    # Under `step_graphs`, `training_step` has already done the work of the next three hooks.

    def optimizer_zero_grad(self, *args: Any) -> None:
        if not self.step_graphs:
            super().optimizer_zero_grad(*args)

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if not (self.step_graphs and self.automatic_optimization):
            super().backward(loss, *args, **kwargs)

    def optimizer_step(
        self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None
    ) -> None:
        if self.step_graphs:
            optimizer_closure()
        else:
            super().optimizer_step(epoch, batch_idx, optimizer, optimizer_closure)

    def on_train_start(self) -> None:
        """Enable graphs if `cuda_graphs`, the device and the Trainer's options allow them."""
        self.step_graphs = None
        is_required = self.cuda_graphs is True
        report = partial(report_eager_step, self, self.cuda_graphs)
        if not cuda_graphs.supports_graphs(self.device):
            if is_required:
                report(f"the device is {self.device}")
        elif self.cuda_graphs:
            if obstacle := next(find_capture_obstacles(self, trust_user_code=is_required), None):
                report(obstacle)
            else:
                self.step_graphs = StepGraphs(self, self.update_weights, report)

    def on_train_end(self) -> None:
        self.step_graphs = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"step_graphs": None}  # a graph cannot be copied


def report_eager_step(module: LightningModule, mode: bool | str, reason: str) -> None:
    """Log why `module` is not captured, or raise if `mode` requires graphs."""
    name = type(module).__name__
    if mode is True:
        raise InputError(f"cuda_graphs=true, but {name} cannot be captured: {reason}.")
    _logger.warning("%s runs without CUDA graphs: %s.", name, reason)
