"""The default detector: a LightGBM ensemble with cross-conformal calibration."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from nidaug.datasets.class_roles import find_normal_classes
from nidaug.datasets.hashing import hash_rows
from nidaug.datasets.sampling import (
    compute_class_weights,
    compute_type_weights,
    downsample_large_types,
)
from nidaug.datasets.splits import assign_folds
from nidaug.defaults import get_default
from nidaug.detectors.base import Detector
from nidaug.detectors.calibration import AlarmRule, validate_calibration_size
from nidaug.detectors.novelty import NoveltyModel
from nidaug.detectors.prefilter import Prefilter
from nidaug.encoding.rows import TrainingRows
from nidaug.errors import InputError, validate_choice
from nidaug.models.trees import Trees, validate_params
from nidaug.storage import stored
from nidaug.training.runtime import Runtime

UNKNOWN_CLASS = "unknown"

_CONFIG = "detector/recommended"
_LIGHTGBM_OPTIONS = (
    "num_leaves",
    "colsample_bytree",
    "reg_lambda",
    "learning_rate",
    "min_gain_to_split",
)
# Each option's type, minimum, maximum and inclusive ends, as `check_scalar` names them.
_POSITIVE, _NON_NEGATIVE = (Real, 0, None, "neither"), (Real, 0, None, "left")
_SCALAR_RANGES = {
    "n_members": (Integral, 2, None, "left"),
    "unseen_attacks_budget": (Real, 0, 1, "neither"),
    **dict.fromkeys(["normal_weight", "synthetic_decay_rows"], _POSITIVE),
    **dict.fromkeys(["scarce_odds_threshold", "ample_odds_threshold"], _POSITIVE),
    **dict.fromkeys(["min_features_per_tree", "min_ample_rows"], _NON_NEGATIVE),
}
_PER_MEMBER_RANGES = {
    "n_trees": (Integral, 1, None, "left"),
    "num_leaves": (Integral, 2, 2**17, "both"),
    "colsample_bytree": (Real, 0, 1, "right"),
    "learning_rate": _POSITIVE,
    **dict.fromkeys(["reg_lambda", "min_gain_to_split"], _NON_NEGATIVE),
    **dict.fromkeys(["scarce_ensemble_weight", "ample_ensemble_weight"], _POSITIVE),
    "scarce_synthetic_fraction": (Real, 0, 1, "left"),
    "ample_synthetic_fraction": (Real, 0, 1, "left"),
}


@stored("recommended")
@dataclass(kw_only=True, eq=False, repr=False)
class RecommendedDetector(Detector):
    """An ensemble of LightGBMs, balanced over classes and attack types, with an `AlarmRule`.

    A per-member option takes one value for all members, or a sequence of `n_members` values.

    Args:
        normal_weight: The total weight of normal traffic, relative to one attack class.
        false_alarm_budget: The maximum false positive rate. `"auto"` sets no limit.
        unseen_attacks: Spend the remaining budget on novelty detection. A novel row gets its most
            probable attack class if `groups` gives that class several types. Otherwise it gets
            `"unknown"`, or with numeric classes a negative number below all of them.
        unseen_attacks_budget: The budget that `"auto"` sets with `unseen_attacks`.
        n_members: The number of LightGBMs, each of which holds out one fold of the normal rows.
        n_trees: The number of boosting rounds, per member.
        num_leaves, colsample_bytree, reg_lambda, learning_rate, min_gain_to_split: LightGBM's
            parameters of these names, per member.
        min_features_per_tree: Raises `colsample_bytree` on narrow tables.
        params: Any LightGBM parameters, for all members. They take precedence over the above.
        min_ample_rows: The `scarce_*` options apply if a class with synthetic rows has fewer real
            rows than this, and the `ample_*` options otherwise.
        scarce_synthetic_fraction, ample_synthetic_fraction: The fraction of a class's weight that
            goes to its synthetic rows, per member.
        scarce_ensemble_weight, ample_ensemble_weight: The geometric mean's exponent, per member.
        scarce_odds_threshold, ample_odds_threshold: The attack odds that raise an alarm.
        synthetic_decay_rows: Above this many real rows, a class's synthetic fraction falls with
            the square of their count.
    """

    uses_torch = False

    normal_weight: float = get_default(_CONFIG, "normal_weight")
    false_alarm_budget: float | str = get_default(_CONFIG, "false_alarm_budget")
    unseen_attacks: bool = get_default(_CONFIG, "unseen_attacks")
    unseen_attacks_budget: float = get_default(_CONFIG, "unseen_attacks_budget")
    n_members: int = get_default(_CONFIG, "n_members")
    n_trees: int | Sequence[int] = get_default(_CONFIG, "n_trees")
    num_leaves: int | Sequence[int] = get_default(_CONFIG, "num_leaves")
    colsample_bytree: float | Sequence[float] = get_default(_CONFIG, "colsample_bytree")
    reg_lambda: float | Sequence[float] = get_default(_CONFIG, "reg_lambda")
    learning_rate: float | Sequence[float] = get_default(_CONFIG, "learning_rate")
    min_gain_to_split: float | Sequence[float] = get_default(_CONFIG, "min_gain_to_split")
    min_features_per_tree: int = get_default(_CONFIG, "min_features_per_tree")
    params: Mapping[str, Any] | None = None
    min_ample_rows: int = get_default(_CONFIG, "min_ample_rows")
    scarce_synthetic_fraction: float | Sequence[float] = get_default(
        _CONFIG, "scarce_synthetic_fraction"
    )
    scarce_ensemble_weight: float | Sequence[float] = get_default(_CONFIG, "scarce_ensemble_weight")
    scarce_odds_threshold: float = get_default(_CONFIG, "scarce_odds_threshold")
    ample_synthetic_fraction: float | Sequence[float] = get_default(
        _CONFIG, "ample_synthetic_fraction"
    )
    ample_ensemble_weight: float | Sequence[float] = get_default(_CONFIG, "ample_ensemble_weight")
    ample_odds_threshold: float = get_default(_CONFIG, "ample_odds_threshold")
    synthetic_decay_rows: int = get_default(_CONFIG, "synthetic_decay_rows")

    def check_options(self, counts: Mapping[Any, int]) -> None:
        super().check_options(counts)
        for name, valid_range in _SCALAR_RANGES.items():
            _validate_range(name, getattr(self, name), *valid_range)
        for name, valid_range in _PER_MEMBER_RANGES.items():
            for value in self._get_member_values(name):
                _validate_range(name, value, *valid_range)
        validate_params(self.params)
        validate_choice("unseen_attacks", [self.unseen_attacks], [False, True])
        normal = find_normal_classes(counts, self.normal)
        if not normal and (self.unseen_attacks or self.false_alarm_budget != "auto"):
            raise InputError(
                f"false_alarm_budget={self.false_alarm_budget} with unseen_attacks="
                f"{self.unseen_attacks} requires a normal class. Name it with `normal`."
            )
        _validate_budget(self.false_alarm_budget, sum(counts[name] for name in normal))

    def set_budget(self, false_alarm_budget: float | str) -> Self:
        """Change the `false_alarm_budget` of a fitted detector, without retraining it."""
        check_is_fitted(self)
        _validate_budget(false_alarm_budget, len(self.rule_.normal_odds) if self.rule_ else 0)
        self.false_alarm_budget = false_alarm_budget
        if self.rule_:
            auto_budget = self.unseen_attacks_budget if self.rule_.novelty else None
            self.rule_.set_thresholds(
                auto_budget if isinstance(false_alarm_budget, str) else false_alarm_budget
            )
        return self

    def _fit(self, rows: TrainingRows, runtime: Runtime) -> None:
        rng, normal_indices = np.random.default_rng(self.seed_), self.normal_indices_
        is_normal = np.isin(rows.labels, normal_indices)
        kept_indices, is_calibration = downsample_large_types(
            rows.groups, rows.is_calibration_eligible, is_normal, rng
        )
        rows = rows.take(kept_indices)
        folds = np.full(len(rows), -1)  # every member trains on the rows of fold -1
        hashes, labels = hash_rows(rows.cells)[is_calibration], rows.labels[is_calibration]
        folds[is_calibration] = assign_folds(hashes, labels, self.n_members, rng)

        real_counts = np.bincount(rows.labels[rows.is_real], minlength=len(rows.classes))
        is_scarce = (real_counts[rows.labels[~rows.is_real]] < self.min_ample_rows).any()
        regime = "scarce" if is_scarce else "ample"
        out_of_fold = np.empty((len(rows), len(rows.classes)))
        for fold, fraction in enumerate(self._get_member_values(f"{regime}_synthetic_fraction")):
            weights = self._compute_sample_weights(rows, folds != fold, fraction)
            trees = self._fit_member(fold, rows, weights, runtime)
            self.members_.append(trees)
            if (is_held_out := folds == fold).any():
                out_of_fold[is_held_out] = trees.predict_proba(rows.cells[is_held_out])
        self.ensemble_weights_ = self._get_member_values(f"{regime}_ensemble_weight")

        if normal_indices:
            self.rule_ = AlarmRule(normal_indices, getattr(self, f"{regime}_odds_threshold"))
            self._calibrate(self.rule_, rows, folds, out_of_fold[folds >= 0], rng)
        else:
            warnings.warn(
                "No class is named normal, so false positives are not limited. Set `normal`.",
                skip_file_prefixes=(str(Path(__file__).parent),),
            )

    def _calibrate(
        self,
        rule: AlarmRule,
        rows: TrainingRows,
        folds: np.ndarray,
        out_of_fold: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Fit novelty detection or the prefilter, and calibrate `rule` on the held-out rows."""
        is_held_out, distances = folds >= 0, None
        if self.unseen_attacks:
            validate_calibration_size(1, int(is_held_out.sum()))
            unknown_index = self._add_unknown_class(rows)
            rule.novelty, distances = NoveltyModel.fit(
                rows, rows.cells[is_held_out], unknown_index, rng
            )
        elif len(rule.normal) == 1:  # a binary prefilter cannot choose among normal classes
            probabilities = rule.apply(out_of_fold, (), rows.cells[:0])
            self.prefilter_ = Prefilter.fit(
                rows, rule.normal[0], is_held_out, probabilities, self.seed_ // 2
            )
        rule.calibrate(out_of_fold, folds[is_held_out], distances)
        self.set_budget(self.false_alarm_budget)

    def _get_member_values(self, option: str) -> list[Any]:
        value = getattr(self, option)
        values = list(value) if isinstance(value, list | tuple) else [value] * self.n_members
        if len(values) != self.n_members:
            raise InputError(
                f"{option} must be one number or a list of n_members={self.n_members} numbers, "
                f"got {value!r}."
            )
        return values

    def _compute_sample_weights(
        self, rows: TrainingRows, is_training: np.ndarray, synthetic_fraction: float
    ) -> np.ndarray:
        """Return one member's weight for each row, which is 0 outside `is_training`."""
        # Without feature columns, so that `take` does not copy the matrix.
        training_rows = replace(rows, cells=rows.cells[:, :0]).take(np.flatnonzero(is_training))
        weight_by_class = compute_class_weights(self.class_weight, training_rows.counts)
        if normal_indices := self.normal_indices_:
            weight_by_class[normal_indices] *= self.normal_weight / len(normal_indices)
        balanced = _balance_weights(training_rows, synthetic_fraction, self.synthetic_decay_rows)
        weights = np.zeros(len(rows))
        weights[is_training] = balanced * weight_by_class[training_rows.labels]
        return weights

    def _fit_member(
        self, index: int, rows: TrainingRows, weights: np.ndarray, runtime: Runtime
    ) -> Trees:
        params = {name: self._get_member_values(name)[index] for name in _LIGHTGBM_OPTIONS}
        with (runtime.disable_logging() if index else runtime).logging("trees") as log:
            return Trees.fit(
                rows.take(np.flatnonzero(weights)),
                weights[weights > 0],
                n_trees=runtime.scale_by_schedule(self._get_member_values("n_trees")[index]),
                seed=self.seed_ // 2 + index,
                log=log,
                overrides=self.params,
                min_features_per_tree=self.min_features_per_tree,
                **params,
            )

    def _add_unknown_class(self, rows: TrainingRows) -> int:
        """Return the unknown class's index. Add it if some attack class has only one type."""
        names = self.classes_.tolist()
        unknown = min(0, *names) - 1 if isinstance(names[0], int | float) else UNKNOWN_CLASS
        if unknown in names:
            return names.index(unknown)
        if (np.delete(rows.type_counts, self.normal_indices_) < 2).any():
            self.classes_ = np.append(self.classes_, unknown)
        return len(names)


def _validate_range(
    name: str, value: Any, value_type: type, low: float, high: float | None, inclusive: str
) -> None:
    try:
        check_scalar(
            value, name, value_type, min_val=low, max_val=high, include_boundaries=inclusive
        )
    except TypeError as error:
        expected = "an integer" if value_type is Integral else "a number"
        raise InputError(f"{name} must be {expected}, got {value!r}.") from error
    except ValueError as error:
        raise InputError(str(error)) from error


def _validate_budget(budget: Any, normal_count: int) -> None:
    if budget == "auto":
        return
    if not isinstance(budget, int | float) or not 0 <= budget < 1:
        raise InputError(f"false_alarm_budget must be 'auto' or in [0, 1), got {budget!r}.")
    validate_calibration_size(budget, normal_count)


def _balance_weights(rows: TrainingRows, synthetic_fraction: float, decay_rows: int) -> np.ndarray:
    """Return sample weights that balance the classes, and the attack types within each class.

    Synthetic rows get `synthetic_fraction` of their class's weight. That decays above `decay_rows`
    real rows, which they would otherwise outweigh.
    """
    labels, is_real, class_count = rows.labels, rows.is_real, len(rows.classes)
    real_counts = np.bincount(labels[is_real], minlength=class_count)
    synthetic_counts = np.bincount(labels[~is_real], minlength=class_count)
    decay = (decay_rows / real_counts.clip(decay_rows)) ** 2
    fractions = np.where(real_counts, synthetic_fraction * decay, 1)
    fractions[synthetic_counts == 0] = 0
    weights = (fractions / synthetic_counts.clip(1))[labels]
    real_labels = labels[is_real]
    type_weights = compute_type_weights(real_labels, rows.groups[is_real])
    weights[is_real] = type_weights * (1 - fractions[real_labels])
    return weights * is_real.sum() / class_count
