"""The base classes of the modules that generate rows."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any, cast

import torch
from torch import Tensor

from nidaug.datamodules import Batch, DataShape
from nidaug.errors import validate_choice
from nidaug.models.base import FlowModule
from nidaug.models.nodes import Node
from nidaug.models.output_activation import OutputActivation


class GeneratorModule(FlowModule):
    """Generates encoded rows, which `FlowDataModule.decode` turns into a table.

    Args:
        shape: The sizes and classes of the data.
        learning_rate: The default rate of the optimizers.
        gumbel_temperature: The softness of the one-hot blocks that a critic sees.
    """

    def __init__(
        self, shape: DataShape, *, learning_rate: float, gumbel_temperature: float = 1.0
    ) -> None:
        super().__init__(shape, learning_rate=learning_rate)
        self.output = OutputActivation(shape, gumbel_temperature)

    def generate_logits(self, labels: Tensor) -> Tensor:
        """Return the logits of a new row of each class in `labels`, shaped [batch, width]."""
        raise NotImplementedError

    @torch.no_grad()
    def sample(self, label: Any, n_rows: int) -> Tensor:
        """Return `n_rows` new encoded rows of the class named `label`."""
        validate_choice("class", [label], self.shape["classes"])
        labels = torch.full((n_rows,), self.shape["classes"].index(label), device=self.device)
        was_training = self.training
        rows = self.eval().output(self.generate_logits(labels))
        self.train(was_training)
        return rows

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Return a new row for each row of a training class."""
        labels = batch[1]
        return self.output(self.generate_logits(labels[labels < self.class_count]))


class AdversarialModule(GeneratorModule):
    """Alternates between optimizers in `update_weights`, under manual optimisation."""

    def __init__(
        self, shape: DataShape, *, learning_rate: float, gumbel_temperature: float
    ) -> None:
        super().__init__(shape, learning_rate=learning_rate, gumbel_temperature=gumbel_temperature)
        self.automatic_optimization = False
        self.optimizer_indices: dict[str, list[int]] = {}

    def build_optimizers(self, **phases: Mapping[str, Node]) -> Any:
        """Return the optimizers and schedulers of `phases`, for `configure_optimizers`.

        Each phase maps the names of the networks that it updates to their optimizer nodes.
        Networks with equal nodes share one optimizer.
        """
        optimizers: list[Any] = []
        for phase, nodes in phases.items():
            first_index = len(optimizers)
            for node, names in groupby(nodes, key=nodes.__getitem__):
                weights = [w for name in names for w in self.get_submodule(name).parameters()]
                optimizers.append(self.build_optimizer(node, weights))
            self.optimizer_indices[phase] = list(range(first_index, len(optimizers)))
        return optimizers, [config["scheduler"] for config in self.build_schedulers(optimizers)]

    def step_optimizer(self, phase: str, loss: Tensor) -> None:
        """Minimise `loss` by one step of `phase`, with gradients for its networks alone."""
        optimizers = [cast(list, self.optimizers())[i] for i in self.optimizer_indices[phase]]
        weights = [w for optimizer in optimizers for w in optimizer.param_groups[0]["params"]]
        self.manual_backward(loss, inputs=[weight for weight in weights if weight.requires_grad])
        for optimizer in optimizers:
            if self.clip_options:
                self.clip_gradients(optimizer, **self.clip_options)
            optimizer.step()
            optimizer.zero_grad()
        torch.clear_autocast_cache()  # it may hold bf16 copies of the previous weights
