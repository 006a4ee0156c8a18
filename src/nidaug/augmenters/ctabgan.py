"""CTAB-GAN as a sampler. The method is in `models/ctabgan`."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nidaug.augmenters.neural import ComposedGenerator
from nidaug.defaults import get_default
from nidaug.encoding.rows import TrainingRows
from nidaug.models.nodes import get_estimator_node
from nidaug.storage import stored
from nidaug.training.runtime import Runtime

_CONFIG = "augmenter/ctabgan"


@stored("ctabgan", choice_counts="category_counts_")
@dataclass(kw_only=True, eq=False, repr=False)
class CTABGAN(ComposedGenerator):
    """A DCGAN over mixed-type rows, with an auxiliary classifier, trained on the minority rows.

    Args:
        epochs: The number of epochs.
        batch_size: Rows per batch.
        learning_rate: The rate of the three optimizers.
    """

    config_name = _CONFIG
    sampling_network = "generator"

    epochs: int = get_default(_CONFIG, "epochs")
    batch_size: int = get_default(_CONFIG, "batch_size")
    learning_rate: float = get_default(_CONFIG, "learning_rate")

    def _learn(self, rows: TrainingRows, runtime: Runtime) -> None:
        options = {"batch_size": self.batch_size, **get_estimator_node(self, "datamodule")}
        data = self._create_datamodule(rows.select_classes(self.target_indices_), **options)
        module = self._fit_module(data.shape, {"ctabgan": (data, self.epochs)}, runtime)
        self.category_counts_ = {i: module.choice_counts[i].numpy() for i in self.target_indices_}

    def _get_context(
        self, class_index: int, row_count: int, rng: np.random.Generator
    ) -> list[Tensor]:
        return [torch.tensor(self.category_counts_[class_index]).expand(row_count, -1)]
