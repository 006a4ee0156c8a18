import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from sklearn.mixture import BayesianGaussianMixture
from strategies import generate_tables

from nidaug import InputError, TrainingRows
from nidaug.datasets.hashing import hash_rows
from nidaug.encoding.codecs import ModeCodec
from nidaug.encoding.constraints import Constraints
from nidaug.encoding.encoder import ENCODINGS, RowEncoder
from nidaug.encoding.mixture import CONCENTRATION, Bins, fit_mixture, run_variational_em
from nidaug.encoding.schema import Schema


@pytest.mark.parametrize("encoding", ENCODINGS)
@given(frame=generate_tables())
def test_decode_inverts_encode(encoding, frame):
    schema = Schema.fit(frame)
    feature_matrix = schema.to_matrix(frame)
    encoder = RowEncoder.fit(feature_matrix, schema, encoding)
    encoded = encoder.encode(feature_matrix)
    assert np.abs(encoded).max() <= 1
    decoded = schema.to_frame(
        schema.clip_and_round(encoder.decode(encoded, np.random.default_rng(0)))
    )
    assert list(decoded.dtypes) == list(frame.dtypes)
    for column in schema.columns:
        if column.nominal:
            pd.testing.assert_series_equal(decoded[column.name], frame[column.name])
        else:  # the encoding is float32
            tolerance = 1e-5 * (column.high - column.low)
            np.testing.assert_allclose(decoded[column.name], frame[column.name], 1e-5, tolerance)


def test_unknown_category_is_encoded_as_all_zeros():
    train = pd.DataFrame({"service": ["dns", "http", "ssh"], "bytes": [0, 5, 10]})
    schema = Schema.fit(train)
    encoder = RowEncoder.fit(schema.to_matrix(train), schema, "minmax")
    test = pd.DataFrame({"bytes": [5, 99], "service": ["http", "gopher"], "extra": 1})
    assert encoder.encode(schema.to_matrix(test)).tolist() == [[0, 1, 0, 0.5], [0, 0, 0, 1]]


def test_weighted_em_matches_scikit_learn_on_repeated_rows():
    rng = np.random.default_rng(0)
    rows = np.r_[rng.normal(0, 1, 600), rng.normal(9, 2, 300), np.full(100, 20)].round(1)
    values, codes, counts = np.unique(rows, return_inverse=True, return_counts=True)
    responsibilities = np.eye(4)[np.digitize(values, [0, 5, 15])]

    class FixedInitMixture(BayesianGaussianMixture):
        def _initialize_parameters(self, X, *_, **__):
            self._initialize(X, responsibilities[codes])

    reference = FixedInitMixture(
        n_components=4, weight_concentration_prior=CONCENTRATION, max_iter=7, tol=0
    )
    with pytest.warns(UserWarning, match="converge"):
        reference.fit(rows[:, None])
    mixture = run_variational_em(
        Bins(values, counts.astype(float), np.zeros(len(values))),
        responsibilities.T,
        max_iterations=8,
    )
    np.testing.assert_allclose(mixture.weights, reference.weights_, rtol=1e-6)
    np.testing.assert_allclose(mixture.means, reference.means_.ravel(), rtol=1e-6)
    np.testing.assert_allclose(mixture.stds**2, reference.covariances_.ravel(), rtol=1e-6)


def test_binned_mixture_likelihood_matches_scikit_learn():
    rng = np.random.default_rng(0)
    train, held_out = (np.r_[rng.lognormal(0, 1.5, 2000), rng.normal(50, 1, 1000)] for _ in "ab")
    mixture = fit_mixture(np.sort(train), np.ones(len(train)))
    reference = BayesianGaussianMixture(
        n_components=10, weight_concentration_prior=CONCENTRATION, max_iter=500, random_state=0
    ).fit(train[:, None])
    assert mixture.compute_log_density(held_out).mean() > reference.score(held_out[:, None]) - 0.1


def test_sample_weights_preserve_minority_mode():
    values = np.r_[np.random.default_rng(0).normal(0, 1, 5000), np.linspace(29, 31, 5)]
    weights = np.r_[np.full(5000, 0.5), np.full(5, 500)]
    unweighted, weighted = (
        ModeCodec.fit(values, sample_weights, mixed=False).mixture
        for sample_weights in (None, weights)
    )
    assert unweighted.means.max() < 10
    assert weighted.means.max() == pytest.approx(30, abs=1)


def test_row_hashes_are_equal_for_equal_rows_and_stable():
    hashes = hash_rows(np.array([[0.0, np.nan], [-0.0, -np.nan], [1, 2], [2, 1]]))
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 3
    assert hashes[2] == 17238616939821031633


def test_constraints_are_discovered_and_repaired(training_data):
    frame = training_data[0].assign(copy=training_data[0]["packets"])
    schema = Schema.fit(frame)
    feature_matrix = schema.to_matrix(frame)
    constraints = Constraints.fit(feature_matrix, schema)
    assert constraints.check_rows(feature_matrix).all()

    shuffled = np.random.default_rng(0).permuted(feature_matrix, axis=0)
    assert constraints.check_rows(shuffled).mean() < 0.05
    constraints.repair_rows(shuffled, schema, feature_matrix)
    repaired = schema.to_frame(shuffled)
    assert (repaired["copy"] == repaired["packets"]).all()
    assert repaired["size_mean"].between(repaired["size_min"], repaired["size_max"]).all()
    assert ((repaired["protocol"] == "udp") == (repaired["service"] == "dns")).all()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"url": [f"u{n}" for n in range(1001)]}), "1,001 categories"),
        (pd.DataFrame(np.zeros((2, 1001))), "1,001 feature columns"),
        (
            pd.DataFrame({"time": pd.to_datetime(["2020-01-01"])}),
            "numbers or text, got a Timestamp",
        ),
    ],
)
def test_schema_rejects_unsupported_tables(frame, message):
    with pytest.raises(InputError, match=message):
        Schema.fit(frame)


def test_from_matrix_matches_conversion_of_data_frame(training_data):
    X, y = training_data
    labels, is_synthetic = y.where(y == "browsing", "attack"), np.arange(len(y)) % 7 == 0
    expected = TrainingRows.from_table(X, labels, y, synthetic=is_synthetic)
    feature_matrix = np.ascontiguousarray(expected.cells)
    rows = TrainingRows.from_matrix(expected.schema, feature_matrix, labels, y, is_synthetic)
    assert rows.cells.flags.f_contiguous
    assert rows.classes.tolist() == ["attack", "browsing"]
    assert len(set(rows.groups)) == y.nunique()
    for name in ("cells", "labels", "groups", "is_real", "is_suggested"):
        np.testing.assert_array_equal(getattr(rows, name), getattr(expected, name))
    with pytest.raises(InputError, match="y must have one value for each of the 1,200 rows, got 3"):
        TrainingRows.from_matrix(expected.schema, feature_matrix, labels[:3])


@pytest.mark.parametrize("encoding", ["vgm", "vgm_mixed"])
def test_max_modes_limits_mode_count(encoding):
    rng = np.random.default_rng(0)
    feature_matrix = rng.normal(rng.choice([100, 200, 300], (900, 1)))
    schema = Schema.fit(pd.DataFrame(feature_matrix))

    def count_modes(max_modes):
        (codec,) = RowEncoder.fit(feature_matrix, schema, encoding, max_modes=max_modes).codecs
        return codec.category_count

    assert count_modes(1) < count_modes(2) == 2 < count_modes(None)
    with pytest.raises(InputError, match="max_modes must be a positive integer, got 0"):
        count_modes(0)
