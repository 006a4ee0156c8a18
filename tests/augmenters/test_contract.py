"""The augmenter interface, tested on every augmenter that has a config file."""

import json
import pickle
import random
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT, SHORT_RUNTIME
from hydra.utils import get_class
from hypothesis import given
from hypothesis import strategies as st
from imblearn import over_sampling
from imblearn.pipeline import make_pipeline
from omegaconf import OmegaConf
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier
from strategies import generate_tables
from threadpoolctl import threadpool_limits

from nidaug import DACVAE, M2MVAEGAN, CrossClassSampler, ImblearnSampler, InputError, TrainingRows
from nidaug.augmenters.base import FallbackWarning, NoAugmentation
from nidaug.augmenters.ctgan import CTGAN
from nidaug.augmenters.generator import Generator
from nidaug.augmenters.imbalanced_learn import ADASYN, SMOTE, SMOTEENN

CONFIGS = map(OmegaConf.load, sorted(ROOT.glob("conf/augmenter/*.yaml")))
AUGMENTER_CLASSES = [get_class(config._target_) for config in CONFIGS if "_target_" in config]
AUGMENTER_CLASSES = [cls for cls in AUGMENTER_CLASSES if cls is not CTGAN or find_spec("ctgan")]
FINAL_COUNTS = {"exfiltration": 80, "password guessing": 60}
REQUIRED_OPTIONS = {CTGAN: {"reserve": 1000}, ImblearnSampler: {"sampler": over_sampling.SMOTE()}}


def create_augmenter(augmenter_class, **options):
    defaults = {"sampling_strategy": FINAL_COUNTS, "random_state": 0}
    return augmenter_class(**defaults | REQUIRED_OPTIONS.get(augmenter_class, {}) | options)


def get_global_rng_state():
    torch_state = torch.get_rng_state().tolist(), torch.backends.cudnn.deterministic
    return pickle.dumps((random.getstate(), np.random.get_state(), torch_state))


@pytest.mark.parametrize("augmenter_class", AUGMENTER_CLASSES)
def test_augmenter_satisfies_sampler_contract(
    augmenter_class, training_data, working_directory, capsys
):
    X, y = training_data
    sampler = create_augmenter(augmenter_class)
    X_original, rng_state = X.copy(), get_global_rng_state()
    X_new, y_new = sampler.fit_resample(X, y, runtime=SHORT_RUNTIME)

    assert get_global_rng_state() == rng_state
    assert not list(working_directory.iterdir())
    assert capsys.readouterr() == ("", "")
    pd.testing.assert_frame_equal(X, X_original)
    pd.testing.assert_series_equal(X_new.dtypes, X.dtypes)
    assert (len(X_new), y_new.name, y_new.dtype) == (len(y_new), y.name, y.dtype)
    assert set(X_new["dst_port"]) <= set(X["dst_port"])
    if augmenter_class is not SMOTEENN:
        pd.testing.assert_frame_equal(X_new[: len(X)], X)
    if augmenter_class not in (NoAugmentation, ADASYN, SMOTEENN):
        assert y_new.value_counts().to_dict() == y.value_counts().to_dict() | FINAL_COUNTS
    if issubclass(augmenter_class, Generator):
        synthetic = X_new[len(X) :]
        assert not X_new.duplicated()[len(X) :].any()
        for name, values in X.select_dtypes("number").items():
            assert synthetic[name].between(values.min(), values.max()).all()
        assert synthetic["size_mean"].between(synthetic["size_min"], synthetic["size_max"]).all()
        assert (synthetic["size_mean"] == synthetic["size_mean"].round(2)).all()
        assert ((synthetic["protocol"] == "udp") == (synthetic["dst_port"] == 53)).all()

    pd.testing.assert_frame_equal(
        clone(sampler).fit_resample(X, y, runtime=SHORT_RUNTIME)[0], X_new
    )
    sampler.save(working_directory / "saved")
    assert {path.suffix for path in (working_directory / "saved").iterdir()} == {
        ".json",
        ".safetensors",
    }
    loaded = augmenter_class.load(working_directory / "saved")
    pd.testing.assert_frame_equal(loaded.resample()[1].features, sampler.resample()[1].features)


@pytest.mark.parametrize("augmenter_class", [CrossClassSampler, SMOTE, SMOTEENN, NoAugmentation])
def test_matrix_path_matches_data_frame_path(augmenter_class, training_data):
    sampler = create_augmenter(augmenter_class, categorical_features=["packets"])
    expected_indices, expected = clone(sampler).fit(*training_data).resample()
    rows = TrainingRows.from_table(*training_data)
    kept_indices, synthetic = sampler.fit_rows(rows).resample_rows()

    np.testing.assert_array_equal(kept_indices, expected_indices)
    np.testing.assert_array_equal(synthetic.cells, rows.schema.to_matrix(expected.features))
    np.testing.assert_array_equal(synthetic.classes[synthetic.labels], expected.labels)
    assert not synthetic.is_real.any()
    column_index = rows.schema.names.index("packets")
    assert sampler.schema_.nominal[column_index]
    assert not rows.schema.nominal[column_index]


@pytest.mark.parametrize("has_targets", [False, True])
def test_generator_without_model_saves_every_field(has_targets, training_data, tmp_path):
    def get_saved_fields(sampler):
        sampler.save(tmp_path)
        return set(json.loads((tmp_path / "model.json").read_text())["model"]["fields"])

    X, y = training_data
    expected = get_saved_fields(create_augmenter(CrossClassSampler).fit(X, y))
    sampler = CrossClassSampler(sampling_strategy=FINAL_COUNTS if has_targets else {})
    assert not sampler.fit(np.ones((len(y), 2)), y).has_model_
    assert get_saved_fields(sampler) == expected


@pytest.mark.parametrize("augmenter_class", [CrossClassSampler, M2MVAEGAN, DACVAE, SMOTE, ADASYN])
def test_accepts_tiny_classes_arrays_and_integer_labels(augmenter_class):
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(size=(67, 2)), np.full(67, 7), 1e12 + rng.integers(10**6, size=67)]
    y = np.repeat([0, 3, 5, 9], [40, 20, 5, 2])
    sampler = create_augmenter(augmenter_class, sampling_strategy={5: 30, 9: 30})
    X_new, y_new = sampler.fit_resample(X, y, runtime=SHORT_RUNTIME)
    assert isinstance(X_new, np.ndarray)
    assert y_new.dtype == y.dtype
    tolerance = 3 if augmenter_class is ADASYN else 0
    assert np.bincount(y_new)[[5, 9]] == pytest.approx([30, 30], abs=tolerance)
    assert (X_new[:, 2] == 7).all()
    assert (X_new[:, 3] % 1 == 0).all()


@given(
    frame=generate_tables(min_rows=30),
    rare_count=st.integers(2, 9),
    synthetic_count=st.integers(0, 60),
    data=st.data(),
)
def test_generator_returns_exact_count_of_valid_rows(frame, rare_count, synthetic_count, data):
    generator_class = data.draw(st.sampled_from([CrossClassSampler, DACVAE, M2MVAEGAN]))
    y = np.where(np.arange(len(frame)) < rare_count, "rare", "normal")
    strategy = {"rare": rare_count + synthetic_count}
    sampler = create_augmenter(generator_class, sampling_strategy=strategy)
    X_new, y_new = sampler.fit_resample(frame, y, runtime=SHORT_RUNTIME)
    assert list(y_new) == [*y, *["rare"] * synthetic_count]
    assert not X_new.duplicated().any()
    pd.testing.assert_series_equal(X_new.dtypes, frame.dtypes)
    for name, real in frame.items():
        is_new_value = ~X_new[name].isin(real)
        if name in ("service", "flag", "dst_port", "constant", "empty"):
            assert not is_new_value.any()
        else:
            assert X_new[name][is_new_value].between(real.min(), real[real < np.inf].max()).all()


def test_samples_are_unique_across_calls_and_seeds(training_data):
    samplers = [
        create_augmenter(CrossClassSampler, random_state=seed).fit(*training_data)
        for seed in (0, 1)
    ]
    samples = [sampler.sample("exfiltration", 50) for sampler in (samplers[0], *samplers)]
    assert not pd.concat(samples).duplicated().any()


def test_large_sample_is_independent_of_thread_count(training_data):
    def sample_rows(thread_count):
        sampler = CrossClassSampler(sampling_strategy="all", borrow=0, random_state=0)
        with threadpool_limits(thread_count):
            return sampler.fit(*training_data).sample("browsing", 20_000)

    pd.testing.assert_frame_equal(sample_rows(2), sample_rows(1))


def test_too_few_unique_rows_raises_error_with_counts():
    X = pd.DataFrame({"flag": ["a", "b"] * 10, "count": [0, 0, 1, 1] * 5})
    sampler = create_augmenter(CrossClassSampler, sampling_strategy={1: 50})
    with pytest.raises(InputError, match=r"0 of the 46 .* class 1"):
        sampler.fit_resample(X, [1] * 4 + [0] * 16)


@pytest.mark.parametrize("sampler", [SMOTE(), CrossClassSampler(borrow=0)])
def test_single_row_class_warns_and_gets_no_rows(sampler, training_data):
    y = training_data[1].mask(training_data[1].index == 0, "singleton")
    with pytest.warns(FallbackWarning, match="No rows are added"):
        counts = sampler.fit_resample(training_data[0], y)[1].value_counts()
    assert (counts["singleton"], counts["exfiltration"]) == (1, counts.max() // 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampling_strategy": {"exfiltraton": 50}}, "Did you mean 'exfiltration'"),
        ({"sampling_strategy": {"flood": 1}}, "greater or equal"),
        ({"categorical_features": ["packet"]}, "Did you mean 'packets'"),
        ({"borrow": 2}, "borrow must be .* got 2"),
    ],
)
def test_invalid_option_raises_input_error(options, message, training_data):
    with pytest.raises(InputError, match=message):
        CrossClassSampler(**options).fit(*training_data)


def test_neural_generator_with_one_training_row_warns_and_adds_no_rows(training_data):
    with pytest.warns(FallbackWarning):
        X, _ = M2MVAEGAN().fit_resample(training_data[0], [1] + [0] * (len(training_data[0]) - 1))
    assert len(X) == len(training_data[0])


def test_sampler_works_in_cross_validated_pipeline(training_data):
    X, y = training_data[0].select_dtypes("number"), training_data[1]
    pipeline = make_pipeline(
        CrossClassSampler(random_state=0), DecisionTreeClassifier(random_state=0)
    )
    assert cross_val_score(pipeline, X, y, cv=3, error_score="raise").min() > 0.7
