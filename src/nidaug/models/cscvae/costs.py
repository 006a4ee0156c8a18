"""The misclassification costs (Eq. 2), and the cross-entropy under them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nidaug.datasets.sampling import ClassWeight, compute_class_weights
from nidaug.errors import InputError, validate_choice

CostMatrix = Mapping[Any, Mapping[Any, float]] | None


def compute_cost_matrix(
    counts: Mapping[Any, int], alpha: float, class_weight: ClassWeight, matrix: CostMatrix
) -> np.ndarray:
    """Return the costs, shaped [true class, predicted class], for the row `counts` by class."""
    if matrix is not None and class_weight is not None:
        raise InputError(f"class_weight must be null if cost_matrix is set, got {class_weight!r}.")
    if matrix is not None:
        return _parse_cost_matrix(matrix, list(counts))
    row_counts = np.array(list(counts.values()))
    frequency_costs = (row_counts.sum() / row_counts) ** alpha
    weights = (
        frequency_costs if class_weight is None else compute_class_weights(class_weight, counts)
    )
    return np.repeat(weights[:, None], len(counts), axis=1)


def _parse_cost_matrix(matrix: Mapping[Any, Mapping[Any, float]], classes: list) -> np.ndarray:
    if not isinstance(matrix, Mapping) or not all(isinstance(r, Mapping) for r in matrix.values()):
        raise InputError(
            f"cost_matrix must be {{true class: {{predicted class: cost}}}}, got {matrix!r}."
        )
    validate_choice("class", [*matrix, *(name for row in matrix.values() for name in row)], classes)
    costs = np.array(
        [[matrix.get(true, {}).get(predicted, 1) for predicted in classes] for true in classes],
        float,
    )
    np.fill_diagonal(costs, 0)
    if not (np.isfinite(costs).all() and (costs >= 0).all() and costs.any(axis=1).all()):
        raise InputError(
            "cost_matrix must have finite, non-negative costs, and a positive cost for each "
            f"true class, got {matrix!r}."
        )
    return costs


def compute_cost_sensitive_loss(logits: Tensor, labels: Tensor, costs: Tensor) -> Tensor:
    """Return the cross-entropy under `costs[true, predicted]`, whose diagonal is ignored.

    A row is weighted by its class's mean cost, and each wrong logit gets a margin of its log cost.
    With equal costs along each row this is class-weighted cross-entropy.
    """
    is_error = ~torch.eye(len(costs), dtype=torch.bool, device=costs.device)
    weights = (costs * is_error).sum(dim=1) / (len(costs) - 1)
    margins = torch.where(is_error, costs / weights[:, None], 1).log()
    losses = F.cross_entropy(logits.float() + margins[labels], labels, reduction="none")
    return (weights[labels] * losses).mean()
