"""LightGBM boosters, stored in LightGBM's text format."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from math import ceil
from typing import Any, Self

import lightgbm
import numpy as np
from lightgbm.basic import LightGBMError, _ConfigAliases

from nidaug.datasets.column_roles import MAX_CATEGORIES
from nidaug.defaults import get_default
from nidaug.encoding.rows import TrainingRows
from nidaug.errors import InputError, validate_choice
from nidaug.storage import stored

# On macOS, LightGBM's worker threads crash when torch's OpenMP runtime is also loaded.
_THREAD_PARAMS: dict[str, Any] = {"num_threads": 1} if sys.platform == "darwin" else {}
BASE_PARAMS: dict[str, Any] = {
    **_THREAD_PARAMS,
    "reg_lambda": 1,
    "min_child_samples": 5,
    "colsample_bytree": 0.5,
    # One-vs-rest splits treat a category like a 0/1 feature. Category-set splits skip the rare
    # categories, and have an extra L2 penalty. The additional bin is that of missing values.
    "max_cat_to_onehot": MAX_CATEGORIES + 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
# `Trees.fit` runs its own boosting loop on its own dataset, so these could not take effect.
_UNSUPPORTED_PARAMS = {
    "num_iterations": "set n_trees instead",
    "early_stopping_round": "training always runs for n_trees rounds",
    "num_class": "the labels determine it",
    "categorical_feature": "the column types determine it",
}
_BINNING_DEFAULTS: dict[str, Any] = {  # LightGBM's own
    "bin_construct_sample_cnt": 200_000,
    "max_bin": 255,
    "max_bin_by_feature": None,
    "min_data_in_bin": 3,
}
_SAMPLING_MARGIN = 20
_LOG_INTERVAL = 10
_EARLY_STOP_MARGIN = float(np.log(1000))
_MEDIAN_SAMPLE_STRIDE = 16


@stored("trees", "model", "stop_early")
@dataclass
class Trees:
    """A trained LightGBM booster.

    Args:
        model: The booster in LightGBM's text format.
        stop_early: Skip a row's remaining trees once one class leads by a factor of 1,000.
    """

    model: str
    stop_early: bool = False

    @classmethod
    def fit(
        cls,
        rows: TrainingRows,
        weights: np.ndarray | None = None,
        *,
        n_trees: int = get_default("detector/lightgbm", "n_trees"),
        min_features_per_tree: int = get_default("detector/recommended", "min_features_per_tree"),
        seed: int = 0,
        log: Callable[[dict[str, float], int], None] | None = None,
        overrides: Mapping[str, Any] | None = None,
        **params: Any,
    ) -> Self:
        """Train a booster, by default a multiclass one.

        Args:
            rows: The training rows, with any validation rows to log the loss on.
            weights: The sample weights.
            n_trees: The number of boosting rounds.
            min_features_per_tree: Raises `colsample_bytree` on narrow tables, where the trees
                that lack the one informative feature would outvote those that have it.
            seed: LightGBM's seed.
            log: Called with the losses and the round number.
            overrides: The user's LightGBM parameters, which replace all others under any alias.
            **params: LightGBM parameters that replace those of `BASE_PARAMS` with the same name.
        """
        task: dict[str, Any] = {
            "objective": "multiclass",
            "num_class": len(rows.classes),
            "seed": seed,
        }
        params = BASE_PARAMS | task | params
        min_colsample = min(min_features_per_tree / rows.cells.shape[1], 1)
        params["colsample_bytree"] = max(params["colsample_bytree"], min_colsample)
        params = _normalize_params(params) | _normalize_params(overrides or {})
        try:
            dataset = _create_dataset(rows, weights, params)
            booster = lightgbm.Booster(params, dataset)
            if log and rows.validation:
                validation = rows.validation.select_classes(range(len(rows.classes)))
                booster.add_valid(dataset.create_valid(validation.cells, validation.labels), "val")
            for step in range(1, n_trees + 1):
                booster.update()
                if log and (step % _LOG_INTERVAL == 0 or step == n_trees):
                    losses = {"train/loss": booster.eval_train(), "val/loss": booster.eval_valid()}
                    log({name: float(loss[0][2]) for name, loss in losses.items() if loss}, step)
        except (LightGBMError, TypeError, ValueError) as error:
            if not overrides:
                raise
            raise InputError(f"LightGBM rejected params={overrides}: {error}".strip()) from error
        return cls(booster.model_to_string())

    @property
    def has_linear_leaves(self) -> bool:
        """Whether it was trained with `linear_tree`, for which LightGBM has no SHAP values."""
        return "\nis_linear=1\n" in self.model

    def predict_proba(self, feature_matrix: np.ndarray) -> np.ndarray:
        """Return the class probabilities, or those of class 1 for a binary objective."""
        probabilities = _parse_booster(self.model).predict(
            np.ascontiguousarray(feature_matrix),
            pred_early_stop=self.stop_early,
            pred_early_stop_margin=_EARLY_STOP_MARGIN,
            **_THREAD_PARAMS,
        )
        return np.asarray(probabilities)

    def compute_shap_values(self, feature_matrix: np.ndarray) -> np.ndarray:
        """Return each feature's contribution to each class score: [rows, classes, features]."""
        row_count, feature_count = feature_matrix.shape
        contributions = _parse_booster(self.model).predict(
            np.ascontiguousarray(feature_matrix), pred_contrib=True, **_THREAD_PARAMS
        )
        return np.reshape(contributions, (row_count, -1, feature_count + 1))[:, :, :-1]


def validate_params(params: Any) -> None:
    """Raise for LightGBM parameters that it would ignore: unknown, unsupported or repeated ones."""
    if params is None:
        return
    if not isinstance(params, Mapping):
        raise InputError(f"params must map LightGBM parameters to values, got {params!r}.")
    main_names = _get_main_param_names()
    validate_choice("LightGBM parameter", params, main_names)
    for name in params:
        if advice := _UNSUPPORTED_PARAMS.get(main_names[name]):
            raise InputError(f"params.{name}={params[name]!r} is not supported: {advice}.")
        if len(aliases := [key for key in params if main_names[key] == main_names[name]]) > 1:
            raise InputError(f"params must set {main_names[name]} once, got the aliases {aliases}.")


def order_by_similarity(feature_matrix: np.ndarray) -> np.ndarray:
    """Return a row order in which neighbours take the same branches, which CPUs predict faster."""
    sample = np.sort(feature_matrix[::_MEDIAN_SAMPLE_STRIDE], axis=0)
    is_above_median = np.packbits(feature_matrix > sample[len(sample) // 2], axis=1)
    return np.lexsort(is_above_median.T[::-1])


def _create_dataset(
    rows: TrainingRows, weights: np.ndarray | None, params: dict[str, Any]
) -> lightgbm.Dataset:
    """Return the training dataset, in which each category of the schema has its own bin.

    LightGBM bins categories by their frequency in a sample of the rows. It omits any with under
    `min_data_in_bin` rows, any beyond `max_bin` and, unless a value is missing, the rarest one. So
    the rows are binned together with padding rows, which repeat every category and a missing value.
    """
    columns, categorical_indices = rows.schema.columns, rows.schema.categorical_indices
    if not categorical_indices:
        return lightgbm.Dataset(rows.cells, rows.labels, weight=weights, params=params)
    settings = _BINNING_DEFAULTS | params
    bin_counts = [len(column.categories or ()) + 1 for column in columns]
    max_bins = settings["max_bin_by_feature"] or [settings["max_bin"]] * len(columns)
    # The sample's expected number of padding rows, with a margin for sampling error.
    sampled_padding_count = max(bin_counts) * (2 * settings["min_data_in_bin"] + _SAMPLING_MARGIN)
    sample_size = max(settings["bin_construct_sample_cnt"], 2 * sampled_padding_count)
    padding_count = sampled_padding_count * ceil(2 * len(rows) / sample_size)
    padding = np.zeros((padding_count, len(columns)), order="F")  # zeros affect no numeric bin
    for index, column in enumerate(columns):
        if column.categories is not None:
            padding[:, index] = np.resize([np.nan, *range(len(column.categories))], padding_count)
        elif column.low == column.high:  # LightGBM ignores the column only if it stays constant
            padding[:, index] = rows.cells[0, index]
    binning_params = {
        "max_bin_by_feature": [max(pair) for pair in zip(max_bins, bin_counts, strict=True)],
        "bin_construct_sample_cnt": sample_size,
    }
    # A `reference` dataset would give the same bins, but disables feature bundling: 15% slower.
    padded = lightgbm.Dataset(
        [rows.cells, padding],
        np.pad(rows.labels, (0, padding_count)),
        weight=None if weights is None else np.pad(weights, (0, padding_count)),
        categorical_feature=categorical_indices,
        params=params | binning_params,
    )
    return padded.subset(list(range(len(rows))))


@lru_cache(maxsize=8)
def _parse_booster(model: str) -> lightgbm.Booster:
    return lightgbm.Booster(model_str=model)


@cache
def _get_main_param_names() -> dict[str, str]:
    """Map every parameter name and alias to the main name. LightGBM has no public API for this."""
    aliases_by_name = _ConfigAliases._get_all_param_aliases()
    return {alias: name for name, aliases in aliases_by_name.items() for alias in aliases}


def _normalize_params(params: Mapping[str, Any]) -> dict[str, Any]:
    return {_get_main_param_names()[name]: value for name, value in params.items()}
