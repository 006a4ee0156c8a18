"""The interface that every detector with a config implements."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT, SHORT_RUNTIME
from hydra.utils import get_class
from omegaconf import OmegaConf
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from nidaug import (
    InputError,
    RecommendedDetector,
    Schema,
    SklearnDetector,
    TrainingRows,
    load_detector,
)
from nidaug.datasets.simulator import simulate_flows
from nidaug.defaults import get_default
from nidaug.detectors.boosting import build_weighted_lightgbm
from nidaug.models.nodes import instantiate_node

CONFIGS = map(OmegaConf.load, sorted(ROOT.glob("conf/detector/*.yaml")))
DETECTOR_CLASSES = [get_class(config._target_) for config in CONFIGS if "_target_" in config]
DETECTOR_CLASSES[DETECTOR_CLASSES.index(SklearnDetector)] = partial(
    SklearnDetector, estimator=LogisticRegression()
)
SHORT_RUNTIME = replace(SHORT_RUNTIME, schedule=0.25)


@pytest.fixture(scope="module")
def new_flows():
    return simulate_flows(3000, seed=1)


@pytest.mark.parametrize("detector_class", DETECTOR_CLASSES)
def test_detector_fits_predicts_and_round_trips(
    detector_class, training_data, new_flows, working_directory
):
    detector = detector_class(normal="browsing", random_state=0).fit(
        *training_data, runtime=SHORT_RUNTIME
    )
    assert not list(working_directory.iterdir())
    probabilities = detector.predict_proba(new_flows.drop(columns="label"))
    predicted = detector.predict(new_flows)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert list(predicted) == list(detector.classes_[probabilities.argmax(axis=1)])
    assert (predicted == new_flows["label"]).mean() > 0.7

    # Predictions are independent of the label column, the column order and the other rows.
    shuffled = new_flows.assign(label=new_flows["label"].to_numpy()[::-1]).iloc[:, ::-1]
    np.testing.assert_array_equal(detector.predict_proba(shuffled), probabilities)
    np.testing.assert_allclose(detector.predict_proba(new_flows[:3]), probabilities[:3], atol=1e-4)
    out_of_range = new_flows[:3].assign(service="gopher", duration=[np.nan, np.inf, -1e30])
    assert np.isfinite(detector.predict_proba(out_of_range)).all()
    with pytest.raises(InputError, match="'packets'"):
        detector.predict(new_flows.drop(columns="packets"))

    detector.save(working_directory / "model")
    np.testing.assert_array_equal(
        load_detector(working_directory).predict_proba(new_flows), probabilities
    )


@pytest.mark.parametrize("detector_class", DETECTOR_CLASSES)
def test_seed_is_deterministic_and_class_weight_shifts_probabilities(detector_class, training_data):
    def predict_exfiltration(**options):
        detector = clone(detector_class(normal="browsing", random_state=0, **options)).fit(
            *training_data, runtime=replace(SHORT_RUNTIME, schedule=0.05)
        )
        return detector.predict_proba(training_data[0])[
            :, list(detector.classes_).index("exfiltration")
        ]

    np.testing.assert_array_equal(unweighted := predict_exfiltration(), predict_exfiltration())
    assert predict_exfiltration(class_weight={"exfiltration": 50}).mean() > unweighted.mean()
    with pytest.raises(InputError, match="Did you mean 'flood'"):
        predict_exfiltration(class_weight={"flod": 2})


@pytest.mark.parametrize("detector_class", DETECTOR_CLASSES)
def test_fit_rows_matches_fit_without_inferring_schema(detector_class, training_data, monkeypatch):
    detector = detector_class(normal="browsing", random_state=0)
    expected = (
        clone(detector)
        .fit(*training_data, runtime=replace(SHORT_RUNTIME, schedule=0.02))
        .predict_proba(training_data[0])
    )
    rows = TrainingRows.from_table(*training_data)
    monkeypatch.delattr(Schema, "fit")
    assert detector.fit_rows(rows, replace(SHORT_RUNTIME, schedule=0.02)).schema_ is rows.schema
    np.testing.assert_array_equal(detector.predict_proba(training_data[0]), expected)


def test_missing_normal_class_warning_points_to_caller(training_data):
    with pytest.warns(UserWarning, match="No class is named normal") as records:
        RecommendedDetector(n_trees=1).fit(*training_data)
    assert records[0].filename == __file__


def test_untrained_cnn_logits_vary_between_rows():
    torch.manual_seed(0)
    logits = instantiate_node(get_default("detector/cnn", "module.net"), 80, 5).eval()(
        torch.rand(256, 80)
    )
    assert logits.std(dim=0).mean() > 0.03  # torch's default weights give under 0.001


def test_recommended_detector_matches_weighted_lightgbm_on_four_columns():
    train, test = (
        pd.read_csv(ROOT / "tests/cases/tables" / name) for name in ("flows.csv", "new.csv")
    )

    def compute_macro_f1(detector):
        predicted = detector.fit(train.drop(columns="Label"), train["Label"]).predict(test)
        return f1_score(test["Label"], predicted, average="macro")

    baseline = compute_macro_f1(build_weighted_lightgbm(seed=0))
    assert compute_macro_f1(RecommendedDetector(random_state=0)) > baseline - 0.02
