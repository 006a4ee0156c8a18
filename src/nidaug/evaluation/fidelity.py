"""Fidelity metrics, which compare synthetic rows with held-out real rows."""

from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import NearestNeighbors

from nidaug.datasets.flows import Flows
from nidaug.datasets.hashing import hash_rows
from nidaug.datasets.sampling import subsample_per_group
from nidaug.encoding.constraints import Constraints
from nidaug.encoding.encoder import RowEncoder
from nidaug.encoding.rows import TrainingRows
from nidaug.encoding.schema import Schema, is_equal_or_nan
from nidaug.models.trees import BASE_PARAMS

MAX_COMPARED_ROWS = 1000
_C2ST_FOLDS = 5
_MIN_C2ST_ROWS = 10
# Large, since a classifier trained on few normal rows would overestimate the minority classes.
_MAX_TRAINING_ROWS_PER_CLASS = 100_000
_MAX_ENCODER_ROWS_PER_CLASS = 3000


def compute_fidelity(
    train_flows: Flows, held_out_flows: Flows, synthetic: TrainingRows, classifier: Any, seed: int
) -> dict[Any, dict]:
    """Compute the metrics of each class in `synthetic`. A metric with too few rows is None.

    Args:
        train_flows: The real training rows.
        held_out_flows: Real rows that the generator was not trained on.
        synthetic: The generated rows, whose schema and classes apply to all three sets.
        classifier: The reference detector. If it is unfitted, it is fitted on the training rows.
        seed: The seed of the subsampling and of the two-sample test.
    """
    if not len(synthetic):
        return {}
    schema, rng = synthetic.schema, np.random.default_rng(seed)
    train_indices = subsample_per_group(train_flows.labels, _MAX_TRAINING_ROWS_PER_CLASS, rng)
    is_compared = pd.Index(held_out_flows.labels).isin(
        synthetic.classes[np.unique(synthetic.labels)]
    )
    train, held_out = (
        TrainingRows.from_schema(schema, synthetic.classes, flows.features, flows.labels)
        for flows in (train_flows.take(train_indices), held_out_flows.take(is_compared))
    )
    if not hasattr(classifier, "classes_"):
        classifier.fit_rows(train)
    constraints = Constraints.fit(train.cells, schema)
    real_hashes = hash_rows(train.cells)
    encoder_rows = train.take(subsample_per_group(train.labels, _MAX_ENCODER_ROWS_PER_CLASS, rng))
    encoder = RowEncoder.fit(encoder_rows.cells, schema, "quantile", generative=False)

    metrics = {}
    for class_index in pd.unique(synthetic.labels):
        class_name = train.classes.tolist()[class_index]
        train_rows, held_out_rows, synthetic_rows = (
            rows.select_classes([class_index]).cells for rows in (train, held_out, synthetic)
        )
        synthetic_sample = rng.permutation(synthetic_rows)[:MAX_COMPARED_ROWS]
        real_sample = rng.permutation(held_out_rows)[:MAX_COMPARED_ROWS]
        neighbors = NearestNeighbors(n_neighbors=1).fit(encoder.encode(train_rows))
        is_in_domain = is_equal_or_nan(schema.clip_and_round(synthetic_rows), synthetic_rows).all(
            axis=1
        )
        predicted = classifier.classes_[classifier.predict_proba_matrix(synthetic_sample).argmax(1)]
        metrics[class_name] = {
            "auc": compute_c2st_auc(real_sample, synthetic_sample, seed),
            "marginal_error": compute_marginal_error(real_sample, synthetic_sample, schema),
            "correlation_error": compute_correlation_error(real_sample, synthetic_sample, schema),
            "copy_rate": float(pd.Index(hash_rows(synthetic_rows)).isin(real_hashes).mean()),
            "valid_rate": float((is_in_domain & constraints.check_rows(synthetic_rows)).mean()),
            "own_class_rate": float((predicted == class_name).mean()),
            "nearest_real": _compute_median_dcr(neighbors, encoder.encode(synthetic_sample)),
            "nearest_real_held_out": _compute_median_dcr(neighbors, encoder.encode(real_sample)),
        }
    return metrics


def compute_c2st_auc(real: np.ndarray, synthetic: np.ndarray, seed: int) -> float | None:
    """Compute the AUC of a balanced classifier two-sample test (C2ST). 0.5 is the best value."""
    row_count = min(len(real), len(synthetic))
    if row_count < _MIN_C2ST_ROWS:
        return None
    X, y = np.concatenate([real[:row_count], synthetic[:row_count]]), np.repeat([0, 1], row_count)
    params = BASE_PARAMS | {"objective": "binary", "seed": seed}
    scores = np.empty(len(X))
    for train, test in StratifiedKFold(_C2ST_FOLDS, shuffle=True, random_state=seed).split(X, y):
        scores[test] = lightgbm.train(params, lightgbm.Dataset(X[train], y[train])).predict(X[test])
    return float(roc_auc_score(y, scores))


def compute_marginal_error(real: np.ndarray, synthetic: np.ndarray, schema: Schema) -> float | None:
    """Average over columns the KS statistic, or the total variation distance if nominal."""
    if not len(real):
        return None
    errors = []
    for column, *samples in zip(schema.columns, real.T, synthetic.T, strict=True):
        samples = [np.nan_to_num(values, nan=-np.finfo(float).max) for values in samples]
        if column.nominal:
            p, q = (pd.Series(values).value_counts(normalize=True) for values in samples)
            errors.append(p.sub(q, fill_value=0).abs().sum() / 2)
        else:
            errors.append(_compute_ks_statistic(*samples))
    return float(np.mean(errors))


def _compute_ks_statistic(*samples: np.ndarray) -> float:
    """Compute the two-sample statistic. SciPy's `ks_2samp` is about 10 times slower."""
    sorted_samples = [np.sort(values) for values in samples]
    pooled = np.concatenate(sorted_samples)
    cdfs = [values.searchsorted(pooled, "right") / len(values) for values in sorted_samples]
    return np.abs(cdfs[0] - cdfs[1]).max()


def compute_correlation_error(
    real: np.ndarray, synthetic: np.ndarray, schema: Schema
) -> float | None:
    """Average the absolute difference in Spearman correlation over pairs of numeric columns."""
    is_numeric = ~schema.nominal
    if len(real) < 2 or is_numeric.sum() < 2:
        return None
    real_correlations, synthetic_correlations = (
        pd.DataFrame(rows[:, is_numeric]).rank().corr().fillna(0) for rows in (real, synthetic)
    )
    errors = (real_correlations - synthetic_correlations).abs().to_numpy()
    return float(errors[np.triu_indices(is_numeric.sum(), 1)].mean())


def _compute_median_dcr(neighbors: NearestNeighbors, encoded: np.ndarray) -> float | None:
    """Compute the median distance to the closest record (DCR) of the training set."""
    return float(np.median(neighbors.kneighbors(encoded)[0])) if len(encoded) else None
