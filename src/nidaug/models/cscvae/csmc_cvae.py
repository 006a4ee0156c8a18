"""CSMC-CVAE, the classifier (§3.3)."""

from typing import Any

import torch
from torch import Tensor

from nidaug.datamodules import DataShape
from nidaug.datasets.sampling import ClassWeight
from nidaug.defaults import get_default
from nidaug.models.classifiers.modules import ClassifierModule
from nidaug.models.cscvae.costs import CostMatrix, compute_cost_matrix, compute_cost_sensitive_loss
from nidaug.models.cscvae.networks import ClassifyingVAE
from nidaug.models.cuda_graphs import Losses

_CONFIG = "detector/csmc_cvae"


class CSMCCVAEModule(ClassifierModule):
    """Matches each row's posterior to class prototypes, with costlier errors on rare classes.

    Args:
        shape: The sizes and classes of the data.
        alpha: A class costs (all rows / its rows) ** alpha. At 0 this is the plain MC-CVAE.
        class_weight: A cost per class, in place of those of `alpha`.
        cost_matrix: `{true class: {predicted class: cost}}`, in place of class costs. Unlisted
            errors cost 1.
        kl_weight: The weight of the KL term. The cross-entropy weighs 1 - kl_weight.
        learning_rate: The optimizer's rate.
        anneal: Lower the learning rate to zero along a cosine.
        **nodes: `net`, `optimizer` and `scheduler`, merged into conf/detector/csmc_cvae.yaml's.
    """

    config_name = _CONFIG
    net: ClassifyingVAE
    costs: Tensor

    def __init__(
        self,
        shape: DataShape,
        *,
        alpha: float = get_default(_CONFIG, "alpha"),
        class_weight: ClassWeight = None,
        cost_matrix: CostMatrix = None,
        kl_weight: float = get_default(_CONFIG, "kl_weight"),
        learning_rate: float = get_default(_CONFIG, "learning_rate"),
        anneal: bool = get_default(_CONFIG, "anneal"),
        **nodes: Any,
    ) -> None:
        super().__init__(shape, learning_rate=learning_rate, anneal=anneal, **nodes)
        self.kl_weight = kl_weight
        costs = compute_cost_matrix(self.row_counts, alpha, class_weight, cost_matrix)
        self.register_buffer("costs", torch.tensor(costs, dtype=torch.float32), persistent=False)

    def compute_losses(self, rows: Tensor, labels: Tensor) -> Losses:
        """Return the terms of Eq. 3."""
        posterior = self.net.content(rows)
        divergences = self.net.prototypes.compute_divergences(posterior)
        kl = divergences.gather(1, labels[:, None]).mean()
        logits = self.net.classify(posterior, divergences)
        cross_entropy = compute_cost_sensitive_loss(logits, labels, self.costs)
        loss = self.kl_weight * kl + (1 - self.kl_weight) * cross_entropy
        return {"loss": loss, "kl": kl, "cross_entropy": cross_entropy}
