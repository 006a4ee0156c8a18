"""CSMC-CVAE as a detector. The method is in `models/cscvae`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nidaug.defaults import get_default
from nidaug.detectors.neural import NeuralDetector
from nidaug.models.cscvae.costs import CostMatrix, compute_cost_matrix
from nidaug.storage import stored

_CONFIG = "detector/csmc_cvae"


@stored("csmc_cvae")
@dataclass(kw_only=True, eq=False, repr=False)
class CSMCCVAE(NeuralDetector):
    """A cost-sensitive classifier on a conditional VAE, with the arguments of `NeuralDetector`.

    Args:
        alpha, cost_matrix, kl_weight: See `CSMCCVAEModule`.
    """

    config_name = _CONFIG

    alpha: float = get_default(_CONFIG, "alpha")
    cost_matrix: CostMatrix = None
    kl_weight: float = get_default(_CONFIG, "kl_weight")
    scaling: str = get_default(_CONFIG, "scaling")
    epochs: int = get_default(_CONFIG, "epochs")
    min_steps: int = get_default(_CONFIG, "min_steps")
    batch_size: int = get_default(_CONFIG, "batch_size")
    learning_rate: float = get_default(_CONFIG, "learning_rate")
    anneal: bool = get_default(_CONFIG, "anneal")

    def check_options(self, counts: Mapping[Any, int]) -> None:
        super().check_options(counts)
        compute_cost_matrix(counts, self.alpha, self.class_weight, self.cost_matrix)
