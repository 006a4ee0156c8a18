"""DA-CVAE as a sampler. The method is in `models/cscvae`."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nidaug.augmenters.neural import ComposedGenerator
from nidaug.defaults import get_default
from nidaug.encoding.rows import TrainingRows
from nidaug.errors import validate_choice
from nidaug.models.nodes import get_estimator_node
from nidaug.storage import stored
from nidaug.training.runtime import Runtime

_CONFIG = "augmenter/da_cvae"


@stored("da_cvae")
@dataclass(kw_only=True, eq=False, repr=False)
class DACVAE(ComposedGenerator):
    """A conditional VAE of the attack classes, with a trainable Gaussian prototype for each.

    Args:
        scaling: `"minmax"` as in the paper, `"log"` or `"quantile"`.
        sample_from: The `"posterior"` of the class's real rows, or the class's `"prior"`.
        scalar_weight, learning_rate: See `DACVAEModule`.
        epochs: The number of epochs.
        epoch_rows: Rows per epoch, with the classes sampled equally often. `None` is each once.
        batch_size: Rows per batch.
    """

    config_name = _CONFIG
    sampling_network = "net"

    scaling: str = get_default(_CONFIG, "scaling")
    sample_from: str = get_default(_CONFIG, "sample_from")
    scalar_weight: float = get_default(_CONFIG, "scalar_weight")
    epochs: int = get_default(_CONFIG, "epochs")
    epoch_rows: int | None = get_default(_CONFIG, "epoch_rows")
    batch_size: int = get_default(_CONFIG, "batch_size")
    learning_rate: float = get_default(_CONFIG, "learning_rate")

    def _learn(self, rows: TrainingRows, runtime: Runtime) -> None:
        validate_choice("sample_from", [self.sample_from], ["posterior", "prior"])
        options = {"batch_size": self.batch_size, **get_estimator_node(self, "datamodule")}
        data = self._create_attack_datamodule(rows, self.epoch_rows, **options)
        self._fit_module(data.shape, {"da_cvae": (data, self.epochs)}, runtime)

    def _get_context(
        self, class_index: int, row_count: int, rng: np.random.Generator
    ) -> list[Tensor]:
        if self.sample_from == "prior":
            return []
        real_rows = rng.choice(self.real_cells_[class_index], row_count)
        return [torch.from_numpy(self.encoder_.encode(real_rows))]
