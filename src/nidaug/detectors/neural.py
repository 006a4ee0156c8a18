"""What the neural detectors share: the data module, the schedule and the stored network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from nidaug.datamodules import FlowDataModule
from nidaug.datasets.class_roles import find_rare_classes
from nidaug.defaults import get_default
from nidaug.detectors.base import Detector
from nidaug.detectors.network import Network
from nidaug.encoding.encoder import RowEncoder
from nidaug.encoding.rows import TrainingRows
from nidaug.encoding.scaling import SCALINGS
from nidaug.errors import validate_choice, validate_positive
from nidaug.models.inference import export_network, export_weights, measure_complexity
from nidaug.models.nodes import Node, get_estimator_node, instantiate_node
from nidaug.training.runtime import Runtime

_CONFIG = "detector/cnn"


@dataclass(kw_only=True, eq=False, repr=False)
class NeuralDetector(Detector):
    """Trains a `ClassifierModule` on rows scaled to [0, 1], with categories one-hot.

    Args:
        scaling: `"minmax"` as in the papers, `"log"` or `"quantile"`.
        epochs: The number of epochs.
        min_steps: A small table gets more epochs, until it has had this many steps.
        batch_size: Rows per batch.
        learning_rate: The optimizer's rate.
        anneal: Lower the learning rate to zero along a cosine.
        rare: The classes of the logged `val/rare_recall`. By default, the attack classes with under
            a tenth of the largest class's real rows.
        module: Overrides of the `module` node in the class's config file: the network, the
            optimizer and the scheduler.
        datamodule: Overrides of its `datamodule` node: the encoder's options.
    """

    is_neural = True
    config_name: ClassVar[str] = _CONFIG

    scaling: str = get_default(_CONFIG, "scaling")
    epochs: int = 10
    min_steps: int = get_default(_CONFIG, "min_steps")
    batch_size: int = get_default(_CONFIG, "batch_size")
    learning_rate: float = get_default(_CONFIG, "learning_rate")
    anneal: bool = get_default(_CONFIG, "anneal")
    rare: Sequence[Any] | None = None
    module: Node | None = None
    datamodule: Mapping[str, Any] | None = None

    def check_options(self, counts: Mapping[Any, int]) -> None:
        super().check_options(counts)
        validate_choice("scaling", [self.scaling], SCALINGS)
        validate_positive(
            epochs=self.epochs, batch_size=self.batch_size, learning_rate=self.learning_rate
        )

    @property
    def encoder_(self) -> RowEncoder:
        return self.members_[0].encoder

    def _net(self) -> nn.Module:
        """Return an untrained network from rows of `encoder_.width` to the logits of `classes_`."""
        return self.members_[0].build_network()

    def _fit(self, rows: TrainingRows, runtime: Runtime) -> None:
        options: dict[str, Any] = {"generative": False, "batch_size": self.batch_size}
        options |= get_estimator_node(self, "datamodule")
        real_counts = dict(zip(rows.classes.tolist(), self.label_counts_.tolist(), strict=True))
        rare = (
            find_rare_classes(real_counts, self.normal_classes_) if self.rare is None else self.rare
        )
        data = FlowDataModule.from_rows(rows, normal=self.normal_classes_, rare=rare, **options)
        self.members_ = [member := Network(data.encoder, len(rows.classes))]
        node = get_estimator_node(self, "module")
        overrides_net = type(self)._net is not NeuralDetector._net
        with runtime.fork_rng(self.seed_):
            module = instantiate_node(
                node | ({"net": self._net()} if overrides_net else {}), data.shape
            )
        epochs = max(self.epochs, ceil(self.min_steps / data.batch_count))
        runtime.fit(module, data, stage="detector", epochs=epochs, seed=self.seed_)
        if overrides_net:
            member.weights = export_weights(module.net)
        else:
            member.node, member.weights = export_network(module, node, "net")
        self.complexity_ = measure_complexity(
            module, lambda: module(torch.zeros(1, data.encoder.width))
        )

    def _probabilities(self, feature_matrix: np.ndarray) -> np.ndarray:
        return self.members_[0].predict_proba(feature_matrix, self._net)
