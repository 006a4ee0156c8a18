"""What the neural generators share: the data module, the training loop and batched sampling."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor

from nidaug.augmenters.generator import Generator
from nidaug.datamodules import DataShape, FlowDataModule
from nidaug.datamodules.batches import create_weighted_sampler
from nidaug.datamodules.preprocessor import get_row_spec
from nidaug.datasets.sampling import compute_balanced_weights
from nidaug.encoding.rows import TrainingRows
from nidaug.models.inference import (
    export_network,
    export_weights,
    inference_device,
    instantiate_network,
    load_network,
    measure_complexity,
)
from nidaug.models.nodes import Node, get_estimator_node, instantiate_node
from nidaug.models.output_activation import OutputActivation
from nidaug.models.seeding import CPU
from nidaug.storage import stored
from nidaug.training.runtime import Runtime

_SAMPLING_BATCH_SIZES = {"cpu": 256, "cuda": 4096}
# By stage name, the data module and the number of epochs.
Stages = Mapping[str, tuple[FlowDataModule, int]]


@stored("neural_generator", encoder="encoder_", weights="weights_")
@dataclass(kw_only=True, eq=False, repr=False)
class NeuralGenerator(Generator):
    """A generator that trains a LightningModule on encoded rows."""

    is_neural = True

    def _create_datamodule(self, rows: TrainingRows, **options: Any) -> FlowDataModule:
        data = FlowDataModule.from_rows(rows, normal=self.normal_classes_, **options)
        self.encoder_ = data.encoder
        return data

    def _create_attack_datamodule(
        self, rows: TrainingRows, epoch_rows: int | None, **options: Any
    ) -> FlowDataModule:
        """Return attack rows in class-balanced epochs of `epoch_rows`, or of every row once."""
        rows = rows.select_classes(self._list_attack_classes())
        data = self._create_datamodule(rows, **options)
        if not epoch_rows:
            return data
        sampler = create_weighted_sampler(compute_balanced_weights(rows.labels))
        return data.copy_with_splits(
            rows, rows.validation, epoch_rows=epoch_rows, sample_indices=sampler
        )

    def _train(
        self,
        build_module: Callable[[DataShape], Any],
        shape: DataShape,
        stages: Stages,
        runtime: Runtime,
    ) -> Any:
        """Return a new module, trained through `stages` in order."""
        with runtime.fork_rng(self.seed_):
            module = build_module(shape)
        for stage, (data, epochs) in stages.items():
            runtime.fit(module, data, stage=stage, epochs=epochs, seed=self.seed_)
        return module

    def _list_attack_classes(self) -> list[int]:
        """Return the indices of the attack classes, and of normal ones that get new rows."""
        excluded = set(self.normal_indices_) - set(self.target_indices_)
        return [index for index in range(len(self.classes_)) if index not in excluded]


@stored("composed_generator", network="network_node_")
@dataclass(kw_only=True, eq=False, repr=False)
class ComposedGenerator(NeuralGenerator):
    """Trains the `GeneratorModule` that config nodes describe, and keeps its sampling network.

    Args:
        module: Overrides of the `module` node in the class's config file: loss weights,
            networks, optimizers and scheduler.
        datamodule: Overrides of its `datamodule` node: the encoder's options.
    """

    config_name: ClassVar[str]
    sampling_network: ClassVar[str]  # the module's attribute

    module: Node | None = None
    datamodule: Mapping[str, Any] | None = None

    def _fit_module(self, shape: DataShape, stages: Stages, runtime: Runtime) -> Any:
        node = get_estimator_node(self, "module")
        module = self._train(partial(instantiate_node, node), shape, stages, runtime)
        self.network_node_, self.weights_ = export_network(module, node, self.sampling_network)
        row, label = torch.zeros(1, shape["width"]), torch.zeros(1, dtype=torch.long)
        self.complexity_ = measure_complexity(module, lambda: module(row, label))
        return module

    def _get_context(
        self, class_index: int, row_count: int, rng: np.random.Generator
    ) -> list[Tensor]:
        """Return the arguments of `generate_logits` after the labels, for one batch."""
        return []

    def _draw(self, class_index: int, row_count: int, rng: np.random.Generator) -> np.ndarray:
        device, batches = inference_device.get(), []
        activation = OutputActivation(get_row_spec(self.encoder_)).to(device)
        build = partial(
            instantiate_network, self.network_node_, self.encoder_.width, len(self.classes_)
        )
        all_labels = torch.full((row_count,), class_index, device=device)
        network: Any
        with load_network(build, self.weights_, device, int(rng.integers(2**31))) as network:
            for labels in all_labels.split(_SAMPLING_BATCH_SIZES[device.type]):
                context = (
                    tensor.to(device) for tensor in self._get_context(class_index, len(labels), rng)
                )
                batches.append(activation(network.generate_logits(labels, *context)))
        return self.encoder_.decode(torch.cat(batches).cpu().numpy(), rng)


@stored("lightning_generator", shape="shape_")
@dataclass(kw_only=True, eq=False, repr=False)
class LightningGenerator(NeuralGenerator):
    """Trains the module that a subclass's `module` method returns, on `(rows, labels)` batches.

    The module's `sample(label, n_rows)` returns encoded rows of the class with that name, and
    runs on the CPU.

    Args:
        encoding: Any of `FlowDataModule`'s.
        epochs: The number of epochs.
        epoch_rows: Rows per epoch, with the attack classes sampled equally often. `None` is every
            attack row once.
        batch_size: Rows per batch.
    """

    encoding: str = "quantile"
    epochs: int = 10
    epoch_rows: int | None = 16_384
    batch_size: int = 128

    def module(self, shape: DataShape) -> LightningModule:
        """Return a new, untrained module for rows of `shape`."""
        raise NotImplementedError

    def _learn(self, rows: TrainingRows, runtime: Runtime) -> None:
        data = self._create_attack_datamodule(
            rows, self.epoch_rows, encoding=self.encoding, batch_size=self.batch_size
        )
        self.shape_ = data.shape
        module = self._train(self.module, self.shape_, {"generator": (data, self.epochs)}, runtime)
        self.weights_ = export_weights(module)
        label = self.shape_["classes"][self.target_indices_[0]]
        self.complexity_ = measure_complexity(module, lambda: module.sample(label, 1))

    def _draw(self, class_index: int, row_count: int, rng: np.random.Generator) -> np.ndarray:
        module: Any
        build, seed = partial(self.module, self.shape_), int(rng.integers(2**31))
        with load_network(build, self.weights_, CPU, seed) as module:
            encoded = module.sample(self.shape_["classes"][class_index], row_count)
        return self.encoder_.decode(encoded.numpy(), rng)
