import numpy as np
import pytest
from scipy.stats import ks_2samp

from nidaug import LightGBMDetector, TrainingRows
from nidaug.datasets.flows import Flows
from nidaug.datasets.simulator import simulate_flows
from nidaug.evaluation.fidelity import (
    compute_fidelity,
    compute_marginal_error,
)
from nidaug.evaluation.projection import project_rows


def convert_to_flows(frame):
    labels = frame["label"].to_numpy(object)
    return Flows(frame.drop(columns="label"), labels, labels)


def convert_to_rows(train, synthetic):
    """Convert `synthetic` with the schema and classes of `train`."""
    rows = TrainingRows.from_table(train.drop(columns="label"), train["label"])
    return TrainingRows.from_schema(rows.schema, rows.classes, synthetic, synthetic["label"])


def test_fidelity_distinguishes_realistic_copied_and_invalid_rows():
    train, held_out, independent = (simulate_flows(1500, seed) for seed in range(3))
    classifier = LightGBMDetector(n_trees=20, normal="browsing")

    def compute_scan_fidelity(frame):
        rows = convert_to_rows(train, frame[frame["label"] == "scan"])
        return compute_fidelity(
            *map(convert_to_flows, (train, held_out)), rows, classifier, seed=0
        )["scan"]

    realistic, copied = compute_scan_fidelity(independent), compute_scan_fidelity(train)
    invalid = compute_scan_fidelity(
        independent.assign(size_min=independent["size_max"] + 200, packets=90)
    )
    assert realistic["auc"] < 0.6 < 0.95 < invalid["auc"]
    assert realistic["marginal_error"] < invalid["marginal_error"]
    assert realistic["correlation_error"] < invalid["correlation_error"]
    assert (copied["copy_rate"], copied["valid_rate"], invalid["valid_rate"]) == (1, 1, 0)
    assert realistic["own_class_rate"] > 0.9
    assert copied["nearest_real"] < 1e-3 < realistic["nearest_real"]


def test_marginal_error_of_numeric_column_matches_scipy():
    rng = np.random.default_rng(0)
    real, synthetic = rng.lognormal(size=(300, 1)).round(1), rng.gamma(2, size=(170, 1)).round(1)
    schema = TrainingRows.from_table(real, np.arange(300) % 2).schema
    expected = ks_2samp(real[:, 0], synthetic[:, 0]).statistic
    assert compute_marginal_error(real, synthetic, schema) == pytest.approx(expected)


def test_projection_overlaps_real_rows_only_for_realistic_rows(flows):
    def compute_centroid_distance(source_class):
        synthetic = flows[flows["label"] == source_class].assign(label="scan")
        projections = project_rows(
            convert_to_flows(flows), convert_to_rows(flows, synthetic), seed=0
        )
        _, synthetic_points, real_points = projections["scan"]
        return np.linalg.norm(synthetic_points.mean(axis=0) - real_points.mean(axis=0))

    assert compute_centroid_distance("scan") < 1e-6 < 1 < compute_centroid_distance("browsing")
