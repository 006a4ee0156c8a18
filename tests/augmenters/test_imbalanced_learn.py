import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import FAST_OVERRIDES
from hypothesis import given
from imblearn import combine, over_sampling, under_sampling
from strategies import generate_tables

from nidaug import ImblearnSampler, InputError
from nidaug.augmenters.base import FallbackWarning

FINAL_COUNTS = {"exfiltration": 80}


def run_sampler(sampler, training_data):
    augmenter = ImblearnSampler(sampler=sampler, sampling_strategy=FINAL_COUNTS, random_state=0)
    return augmenter.fit_resample(*training_data)


@pytest.mark.parametrize(
    "sampler", [over_sampling.BorderlineSMOTE(), over_sampling.SMOTENC("auto")]
)
def test_oversampler_adds_requested_rows_in_original_units(sampler, training_data):
    X, y = run_sampler(sampler, training_data)
    assert y.value_counts().to_dict() == training_data[1].value_counts().to_dict() | FINAL_COUNTS
    pd.testing.assert_frame_equal(X[: len(training_data[0])], training_data[0])
    synthetic, real = (
        X[len(training_data[0]) :],
        training_data[0][training_data[1] == "exfiltration"],
    )
    assert synthetic["packets"].between(real["packets"].min(), real["packets"].max()).all()
    assert set(synthetic["service"]) <= set(real["service"])
    assert len(synthetic.merge(real)) < len(synthetic) / 2


def test_wrapped_sampler_strategy_takes_precedence(training_data):
    sampler = over_sampling.SMOTE(sampling_strategy={"scan": 500})
    counts = run_sampler(sampler, training_data)[1].value_counts()
    assert (counts["scan"], counts["exfiltration"]) == (500, 18)


@given(frame=generate_tables(min_rows=30))
def test_kept_and_copied_rows_are_unchanged(frame):
    y = np.where(np.arange(len(frame)) < 5, "rare", "normal")
    for sampler, expected_count in [
        (under_sampling.RandomUnderSampler(), 10),
        (over_sampling.RandomOverSampler(), len(frame) + 9),
    ]:
        augmenter = ImblearnSampler(sampler=sampler, sampling_strategy={"rare": 14}, random_state=0)
        X, _ = augmenter.fit_resample(frame, y)
        assert len(X) == expected_count
        assert len(pd.concat([frame, X]).drop_duplicates()) == len(frame.drop_duplicates())


def test_combined_sampler_separates_real_and_synthetic_rows(training_data):
    sampler = ImblearnSampler(
        sampler=combine.SMOTEENN(), sampling_strategy=FINAL_COUNTS, random_state=0
    )
    kept_indices, synthetic = sampler.fit(*training_data).resample()
    assert len(training_data[0]) / 2 < len(kept_indices) < len(training_data[0])
    assert set(synthetic.labels) == {"exfiltration"}


def test_borderline_smote_warns_without_borderline_rows():
    X, y = np.r_[np.arange(40.0), 1000 + np.arange(12.0)][:, None], np.repeat([0, 1], [40, 12])
    sampler = ImblearnSampler(sampler=over_sampling.BorderlineSMOTE(), sampling_strategy={1: 30})
    with pytest.warns(FallbackWarning, match="generated 0 of the 18"):
        sampler.fit_resample(X, y)


def test_sampler_error_includes_sampler_name(training_data):
    with pytest.raises(InputError, match=r"SMOTE: .*n_neighbors"):
        run_sampler(over_sampling.SMOTE(k_neighbors=50), training_data)


def test_cli_instantiates_configured_sampler(run_cli, run_cli_expecting_error):
    options = ("data=demo", "data.simulated_rows=1200", "augmenter=imblearn", *FAST_OVERRIDES)
    target_prefix = "augmenter.sampler._target_=imblearn."
    smote_options = (f"{target_prefix}over_sampling.SMOTE", "+augmenter.sampler.k_neighbors=2")
    run_cli(*options, *smote_options, "detector=lightgbm", "hydra.run.dir=run")
    rows = json.loads(Path("run/metrics.json").read_text())["rows"]
    assert rows["synthetic"] == {"BruteForce": 300, "Exfiltration": 300}
    message = run_cli_expecting_error(
        *options, f"{target_prefix}under_sampling.TomekLinks", "task=augment"
    )
    assert re.search("task=augment .*keeps", message)
