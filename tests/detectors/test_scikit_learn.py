import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from conftest import FAST_OVERRIDES
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from nidaug import InputError, SklearnDetector, load_detector
from nidaug.storage.skops_io import deserialize_estimator

RUN = (
    "data=demo",
    "data.simulated_rows=1200",
    "augmenter=none",
    "detector=sklearn",
    *FAST_OVERRIDES,
)


class UntrustedClassifier(KNeighborsClassifier):
    """A type that is not on the allowlist."""


def test_cli_trains_saves_and_predicts_with_xgboost(run_cli, flows):
    pytest.importorskip("xgboost")
    estimator = "detector.estimator._target_=xgboost.XGBClassifier"
    run_cli(*RUN, estimator, "+detector.estimator.n_estimators=7", "hydra.run.dir=run")
    detector = load_detector("run")
    assert detector.members_[0].estimator.get_booster().num_boosted_rounds() == 7
    assert json.loads(Path("run/metrics.json").read_text())["accuracy"] > 0.85
    flows.to_csv("new.csv", index=False)
    run_cli("task=predict", "model=run", "input=new.csv", "output=out.csv")
    assert pd.read_csv("out.csv")["predicted"].tolist() == detector.predict(flows).tolist()


def test_untrusted_estimator_is_scored_and_stale_model_is_removed(run_cli):
    run_cli(*RUN, "+detector.estimator.n_estimators=2", "hydra.run.dir=run")
    assert Path("run/model/model.json").exists()
    stdout = run_cli(
        *RUN, f"detector.estimator._target_={__name__}.UntrustedClassifier", "hydra.run.dir=run"
    )
    assert "scored, but not saved" in stdout
    assert json.loads(Path("run/metrics.json").read_text())["accuracy"] > 0.8
    assert not Path("run/model").exists()


def test_archive_with_untrusted_type_is_rejected():
    with pytest.raises(InputError, match=r"UntrustedClassifier.*could run code"):
        deserialize_estimator(np.frombuffer(skops.io.dumps(UntrustedClassifier()), np.uint8))


@pytest.mark.parametrize("binary", [False, True])
def test_decision_scores_preserve_estimator_predictions(training_data, binary):
    y = (
        training_data[1].where(training_data[1] == "browsing", "attack")
        if binary
        else training_data[1]
    )
    detector = SklearnDetector(estimator=LinearSVC()).fit(training_data[0], y)
    (member,) = detector.members_
    expected = member.estimator.predict(
        member.encoder.encode(detector.schema_.to_matrix(training_data[0]))
    )
    assert list(detector.predict(training_data[0])) == list(detector.classes_[expected])


def test_seed_applies_unless_estimator_sets_random_state(training_data):
    def predict_proba(seed, **options):
        forest = RandomForestClassifier(3, **options)
        return (
            SklearnDetector(estimator=forest, random_state=seed)
            .fit(*training_data)
            .predict_proba(training_data[0])
        )

    assert (predict_proba(0) == predict_proba(0)).all()
    assert (predict_proba(0) != predict_proba(1)).any()
    assert (predict_proba(0, random_state=5) == predict_proba(1, random_state=5)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"estimator": KNeighborsClassifier(), "class_weight": "balanced"},
            "requires sample_weight",
        ),
        ({"estimator": KNeighborsClassifier(-1)}, "n_neighbors"),
    ],
)
def test_invalid_estimator_raises(training_data, options, message):
    with pytest.raises(InputError, match=message):
        SklearnDetector(**options).fit(*training_data)


class UntypedRegressor(BaseEstimator):
    """An estimator that declares no type."""

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 0]


@pytest.mark.parametrize(
    "estimator",
    [
        LinearRegression(),
        IsolationForest(),
        KMeans(),
        GaussianMixture(),
        StandardScaler(),
        make_pipeline(StandardScaler(), IsolationForest()),
        UntypedRegressor(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_non_classifier_raises(training_data, estimator):
    with pytest.raises(
        InputError, match=f"estimator .* classifier, got {type(estimator).__name__}"
    ):
        SklearnDetector(estimator=estimator).fit(*training_data)
