"""Alarm thresholds that keep the false positive rate within a budget."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context

import numpy as np
import pandas as pd
from scipy.special import bdtr

from nidaug.detectors.novelty import NoveltyModel
from nidaug.errors import InputError
from nidaug.storage import stored

_MIN_PROBABILITY = 1e-300
_EXCEEDANCE_PROBABILITY = 0.1  # that sampling error in the calibration rows breaks the budget


@stored(
    "alarm_rule",
    normal="normal",
    odds_needed="odds_threshold",
    most_rivals="max_rank",
    normal_odds="normal_odds",
    judges="fold_indices",
    novelty="novelty",
    suspicion_needed="anomaly_threshold",
    normal_distances="normal_distances",
    normal_suspicion="normal_anomaly_scores",
)
@dataclass
class AlarmRule:
    """A cross-conformal test against held-out normal rows, the calibration rows.

    A row's *odds* are those of its most probable attack class against normal traffic. Its
    *conformal rank* counts the calibration rows with odds at least as high, each under the member
    that held it out. Its *anomaly score* combines that rank with its distance from normal traffic.

    Args:
        normal: The indices of the normal classes.
        odds_threshold: A row is flagged if its odds exceed this and its rank is within the limit.
        max_rank: The maximum conformal rank, or None without a budget.
        normal_odds: The calibration rows' odds, sorted.
        fold_indices: The member that gave each of those odds. None if the ensemble gave them.
        novelty: Gives the distances for anomaly scores.
        anomaly_threshold: A row is also flagged if its anomaly score exceeds this.
        normal_distances: The calibration rows' distances, sorted.
        normal_anomaly_scores: The calibration rows' anomaly scores, ordered as `normal_odds`.
    """

    normal: list[int]
    odds_threshold: float = 1.0
    max_rank: int | None = None
    normal_odds: np.ndarray = field(default_factory=lambda: np.empty(0))
    fold_indices: np.ndarray | None = None
    novelty: NoveltyModel | None = None
    anomaly_threshold: float | None = None
    normal_distances: np.ndarray = field(default_factory=lambda: np.empty(0))
    normal_anomaly_scores: np.ndarray | None = None

    def calibrate(
        self, probabilities: np.ndarray, fold_indices: np.ndarray, distances: np.ndarray | None
    ) -> None:
        """Record the scores of the calibration rows, from which any budget can be set later."""
        odds = self._compute_odds(probabilities)
        order = np.argsort(odds)
        self.normal_odds, self.fold_indices = odds[order], fold_indices[order]
        if distances is not None:
            self.normal_distances = np.sort(distances)
            p_values = pd.Series(-odds).groupby(fold_indices).rank(method="max", pct=True)
            scores = self._compute_anomaly_scores(p_values.to_numpy(), distances)
            self.normal_anomaly_scores = scores[order]

    def set_thresholds(self, budget: float | None) -> None:
        """Apply `budget`. Novelty detection gets only the part that the classifier leaves."""
        self.max_rank = self.anomaly_threshold = None
        if budget is None:
            return
        self.max_rank = _compute_max_rank(budget, len(self.normal_odds))
        is_flagged = self.normal_odds > self.odds_threshold
        if self.normal_anomaly_scores is not None and is_flagged.sum() <= self.max_rank:
            scores = np.sort(np.where(is_flagged, np.inf, self.normal_anomaly_scores))
            self.anomaly_threshold = float(scores[-1 - self.max_rank])

    def apply(
        self, probabilities: np.ndarray, by_member: Sequence[np.ndarray], feature_matrix: np.ndarray
    ) -> np.ndarray:
        """Rescale the normal `probabilities`, so that a row is flagged if an attack is its argmax.

        Args:
            probabilities: The ensemble's probabilities.
            by_member: Each member's probabilities, for conformal ranks.
            feature_matrix: The rows, for novelty detection.
        """
        odds = self._compute_odds(probabilities)
        adjusted = np.maximum(probabilities, _MIN_PROBABILITY)
        scale = np.full(len(odds), self.odds_threshold * (1 + 1e-9))  # a tie raises no alarm
        if self.max_rank is not None or self.anomaly_threshold is not None:
            ranks = 1 + self._compute_conformal_ranks(odds, by_member)
        if self.max_rank is not None:
            rank_ratios = ranks / (1 + self.max_rank)
            scale = np.where(rank_ratios > 1, np.maximum(scale, odds * rank_ratios), scale)
        if self.novelty and self.anomaly_threshold is not None:
            p_values = ranks / (1 + len(self.normal_odds))
            distances = self.novelty.compute_distances(feature_matrix)
            excess = self._compute_anomaly_scores(p_values, distances) - self.anomaly_threshold
            scale = np.where(excess > 0, np.minimum(scale, odds * np.exp(-excess)), scale)
            is_novel = (excess > 0) & (odds <= self.odds_threshold)
            adjusted[is_novel] = self.novelty.assign_classes(adjusted[is_novel], self.normal)
        adjusted[:, self.normal] *= scale[:, None]
        return adjusted / adjusted.sum(axis=1, keepdims=True)

    def _compute_odds(self, probabilities: np.ndarray) -> np.ndarray:
        clipped = np.maximum(probabilities, _MIN_PROBABILITY)
        attacks = np.delete(clipped, self.normal, axis=1)
        return attacks.max(axis=1, initial=_MIN_PROBABILITY) / clipped[:, self.normal].max(axis=1)

    def _compute_conformal_ranks(
        self, odds: np.ndarray, by_member: Sequence[np.ndarray]
    ) -> np.ndarray:
        if self.fold_indices is None:
            return _count_at_least(self.normal_odds, odds)
        ranks_by_fold = [
            _count_at_least(self.normal_odds[self.fold_indices == fold], self._compute_odds(output))
            for fold, output in enumerate(by_member)
        ]
        return np.sum(ranks_by_fold, axis=0)

    def _compute_anomaly_scores(self, p_values: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Combine the `p_values` of the odds with those of the `distances`, by Fisher's method."""
        distance_ranks = 1 + _count_at_least(self.normal_distances, distances)
        return -np.log(p_values * distance_ranks / (1 + len(self.normal_distances)))


def validate_calibration_size(budget: float, normal_count: int) -> None:
    """Raise if `budget` is below 1 / (normal_count + 1), the smallest conformal p-value."""
    if not normal_count:
        raise InputError(
            "false_alarm_budget requires an unbiased sample of normal rows to calibrate on, but "
            "this model has none. Train a new one."
        )
    if budget < 1 / (normal_count + 1):
        min_budget = Context(prec=2, rounding=ROUND_CEILING).divide(1, normal_count + 1)
        raise InputError(
            f"false_alarm_budget must be at least {min_budget:f} with {normal_count:,} normal "
            f"training rows, got {budget:g}. Raise it, or train on more normal rows."
        )


def _compute_max_rank(budget: float, normal_count: int) -> int:
    """Return `budget * normal_count`, less a binomial margin for sampling error, or 0."""
    cumulative = bdtr(np.arange(int(budget * normal_count) + 1), normal_count, budget)
    return max(int((cumulative <= _EXCEEDANCE_PROBABILITY).sum()) - 1, 0)


def _count_at_least(sorted_values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return len(sorted_values) - np.searchsorted(sorted_values, thresholds)
