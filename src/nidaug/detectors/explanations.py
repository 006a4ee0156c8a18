"""Explanations of alarms and per-class feature importance, from SHAP values."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nidaug.datasets.flows import Flows
from nidaug.datasets.sampling import subsample_per_group
from nidaug.encoding.rows import TrainingRows
from nidaug.encoding.schema import Column

if TYPE_CHECKING:
    from nidaug.detectors.base import Detector

_TOP_FEATURE_COUNT = 3
_IMPORTANCE_ROWS_PER_CLASS = 40
_VALUES_PER_BATCH = 200_000  # each feature value has one SHAP value per class
_SUMMARY_COVERAGE = 0.9
_MAX_SUMMARY_CATEGORIES = 3
_MAX_SUMMARY_ROWS = 20_000


def explain_alarms(detector: Detector, frame: pd.DataFrame, predicted: Any) -> pd.DataFrame:
    """Return the `reason_*` columns for the rows of `frame` with a `predicted` attack class."""
    class_indices = pd.Index(detector.classes_).get_indexer(predicted)
    alarm_indices = np.flatnonzero(~np.isin(class_indices, detector.normal_indices_))
    schema, alarms = detector.schema_, frame.iloc[alarm_indices]
    attributions = _compute_attributions(detector, alarms, class_indices[alarm_indices])
    names, values = np.array(schema.names, object), schema.select_features(alarms).to_numpy(object)
    summaries = np.array(detector.normal_value_summaries_ or np.full(len(names), None))
    top_features = np.argsort(-attributions, kind="stable")[:, :_TOP_FEATURE_COUNT]
    columns = {}
    for rank, feature_indices in enumerate(top_features.T, 1):
        columns[f"reason_{rank}"] = names[feature_indices]
        columns[f"reason_{rank}_value"] = values[np.arange(len(alarms)), feature_indices]
        columns[f"reason_{rank}_usual"] = summaries[feature_indices]
    table = pd.DataFrame(columns, alarm_indices, dtype=object)
    return table.reindex(range(len(frame))).set_axis(frame.index)


def compute_feature_importance(
    detector: Detector, flows: Flows, seed: int
) -> dict[Any, dict[Any, float]]:
    """Return each class's top features with their fractions of its attribution, or {} if none."""
    if not detector.get_ensemble().explainable_members:
        return {}
    class_indices = pd.Index(detector.classes_).get_indexer(flows.labels)
    sample = subsample_per_group(
        class_indices, _IMPORTANCE_ROWS_PER_CLASS, np.random.default_rng(seed)
    )
    values = _compute_attributions(detector, flows.take(sample).features, class_indices[sample])
    attributions = pd.DataFrame(values, columns=detector.schema_.names)
    class_means = attributions.groupby(flows.labels[sample]).mean().clip(lower=0)
    return {
        name: (means[means > 0] / means.sum()).nlargest(_TOP_FEATURE_COUNT).round(3).to_dict()
        for name, means in class_means.iterrows()
    }


def summarize_columns(rows: TrainingRows, class_indices: list[int]) -> list[str] | None:
    """Describe each column's typical values in an unbiased sample of the given classes."""
    indices = np.flatnonzero(np.isin(rows.labels, class_indices) & rows.is_calibration_eligible)
    if not len(indices):
        return None
    sample = rows.take(indices[:: len(indices) // _MAX_SUMMARY_ROWS + 1]).cells
    return [_summarize_column(*pair) for pair in zip(rows.schema.columns, sample.T, strict=True)]


def _compute_attributions(
    detector: Detector, frame: pd.DataFrame, class_indices: np.ndarray
) -> np.ndarray:
    """Return each feature's attribution to its row's class, shaped [rows, features]."""
    ensemble, feature_matrix = detector.get_ensemble(), detector.schema_.to_matrix(frame)
    attributions = np.zeros(feature_matrix.shape)
    batch_size = _VALUES_PER_BATCH // feature_matrix.shape[1]
    for start in range(0, len(feature_matrix), batch_size):
        batch = slice(start, start + batch_size)
        for trees, weight in ensemble.explainable_members:
            shap = trees.compute_shap_values(feature_matrix[batch])
            is_attack = ~np.isin(np.arange(shap.shape[1]), detector.normal_indices_)
            contrasts = _build_contrasts(class_indices[batch], is_attack)
            attributions[batch] += weight * np.einsum("rk,rkc->rc", contrasts, shap)
    if (rule := ensemble.rule) and rule.novelty and len(feature_matrix):
        # A row that only novelty detection flags is explained by its distance from normal rows.
        classifier = replace(ensemble, rule=replace(rule, anomaly_threshold=None))
        predicted = classifier.predict_proba(feature_matrix).argmax(axis=1)
        is_novel = np.isin(predicted, rule.normal) & ~np.isin(class_indices, rule.normal)
        attributions[is_novel] = rule.novelty.compute_feature_distances(feature_matrix[is_novel])
    return attributions


def _build_contrasts(class_indices: np.ndarray, is_attack: np.ndarray) -> np.ndarray:
    """Return class coefficients that contrast an attack with normal traffic, and vice versa.

    The unknown class counts as the mean of all attacks. Without a normal class, each class is
    contrasted with all others.
    """
    targets = np.vstack([np.eye(len(is_attack)), is_attack / is_attack.sum()])[class_indices]
    attack_baselines = 1 - targets if is_attack.all() else ~is_attack
    baselines = np.where((targets @ is_attack)[:, None] > 0, attack_baselines, is_attack)
    return targets - baselines / baselines.sum(axis=1, keepdims=True)


def _summarize_column(column: Column, values: np.ndarray) -> str:
    def format_value(value: float) -> str:
        if np.isnan(value):
            return "missing"
        if column.categories is not None:
            return str(column.categories[int(value)]) if value >= 0 else "a rare category"
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"

    distinct, counts = np.unique(values, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MAX_SUMMARY_CATEGORIES]
    coverage = counts[order].cumsum() / len(values)
    if coverage[0] >= _SUMMARY_COVERAGE:
        return f"{'always' if len(distinct) == 1 else 'mostly'} {format_value(distinct[order[0]])}"
    if column.nominal:
        return "often " + ", ".join(
            f"{format_value(distinct[index])} ({counts[index] / len(values):.0%})"
            for index in order[: np.searchsorted(coverage, _SUMMARY_COVERAGE) + 1]
        )
    levels = [(1 - _SUMMARY_COVERAGE) / 2, (1 + _SUMMARY_COVERAGE) / 2]
    low, high = map(format_value, np.nanquantile(values, levels, method="nearest"))
    return f"mostly {low}" if low == high else f"between {low} and {high}"
