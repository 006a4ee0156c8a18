"""DataFrames of other libraries than pandas, and columns that are neither numbers nor text."""

import socket

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from nidaug import CrossClassSampler, InputError, LightGBMDetector, Schema


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    y = pd.Series(np.repeat(["Normal", "Exfil"], [180, 20]), name="Label")
    columns = {
        "duration": rng.random(200).round(3),
        "bytes": rng.integers(100, 999, 200) + 5000 * (y == "Exfil"),
        "proto": rng.choice(["tcp", "udp"], 200),
    }
    return pd.DataFrame(columns), y


@pytest.fixture
def sampler():
    return CrossClassSampler(sampling_strategy={"Exfil": 60}, random_state=0)


@pytest.fixture(params=["polars", "pyarrow"])
def convert_frame(request):
    if request.param == "polars":
        return pytest.importorskip("polars").from_pandas
    return pa.Table.from_pandas


def test_columns_of_other_library_match_by_name(table, convert_frame):
    X, y = table
    detector = LightGBMDetector(n_trees=20, random_state=0)
    expected = detector.fit(X, y).predict_proba(X)
    reordered = convert_frame(X[["bytes", "duration", "proto"]].assign(extra=1))
    np.testing.assert_array_equal(detector.predict_proba(reordered), expected)
    detector.fit(convert_frame(X), convert_frame(y.to_frame())["Label"])
    np.testing.assert_array_equal(detector.predict_proba(reordered), expected)
    with pytest.raises(InputError, match=r"missing columns.*'bytes'"):
        detector.predict(convert_frame(X.rename(columns={"bytes": "size"})))


def test_sampler_returns_type_of_input(table, sampler, convert_frame, tmp_path):
    expected_X, expected_y = sampler.fit_resample(*table)
    X, y = convert_frame(table[0]), convert_frame(table[1].to_frame())["Label"]
    actual_X, actual_y = sampler.fit_resample(X, y)
    assert (type(actual_X), type(actual_y)) == (type(X), type(y))
    pd.testing.assert_frame_equal(actual_X.to_pandas(), expected_X)
    assert actual_y.to_pandas().tolist() == expected_y.tolist()
    sampler.save(tmp_path)
    assert type(CrossClassSampler.load(tmp_path).sample("Exfil", 5)) is type(X)


@pytest.mark.parametrize("target_count", [20, 60])
def test_polars_dtypes_and_missing_values_are_preserved(table, target_count):
    pl = pytest.importorskip("polars")
    is_odd = pl.int_range(pl.len()) % 2 == 1
    X = pl.from_pandas(table[0]).with_columns(
        enum=pl.col("proto").cast(pl.Enum(["udp", "tcp", "icmp"])),
        category=pl.col("proto").cast(pl.Categorical),
        count=pl.when(is_odd).then("bytes").cast(pl.UInt16),
        flag=pl.when(is_odd).then(pl.col("duration") > 0.5),
        rate=pl.when(is_odd).then("duration").otherwise(np.nan).cast(pl.Float32),
        idle=pl.duration(milliseconds="bytes"),
        empty=None,
    )
    y = pl.from_pandas(table[1]).cast(pl.Categorical)
    sampler = CrossClassSampler(sampling_strategy={"Exfil": target_count}, random_state=0)
    actual_X, actual_y = sampler.fit_resample(X, y)
    assert (actual_X.schema, actual_y.dtype, actual_y.name) == (X.schema, y.dtype, y.name)
    assert actual_X[:200].equals(X)
    assert (len(actual_X), actual_X["rate"].null_count()) == (180 + target_count, 0)
    with pytest.raises(InputError, match="LazyFrame"):
        sampler.fit(X.lazy(), y)


@pytest.mark.parametrize(
    "dtype", ["timedelta64[ns]", "datetime64[ns]", "datetime64[us, UTC]", "category", "string"]
)
def test_column_of_missing_values_keeps_its_dtype(table, sampler, dtype):
    X = table[0].assign(idle=pd.Series(index=table[0].index, dtype=dtype))
    resampled, _ = sampler.fit_resample(X, table[1])
    assert (resampled["idle"].dtype, resampled["idle"].isna().sum()) == (X["idle"].dtype, 240)


@pytest.mark.parametrize("dtype", ["timedelta64[ns]", "timedelta64[ms]", "duration[us][pyarrow]"])
def test_duration_is_numeric_in_seconds(dtype):
    frame = pd.DataFrame({"idle": pd.to_timedelta(["0.9s", None, "2min"])}).astype(dtype)
    schema = Schema.fit(frame)
    np.testing.assert_array_equal(schema.to_matrix(frame)[:, 0], [0.9, np.nan, 120])
    pd.testing.assert_frame_equal(schema.to_frame(schema.to_matrix(frame)), frame)


def test_service_name_in_numeric_port_column_is_its_number(monkeypatch):
    def get_port(name):
        if name != "https":
            raise OSError("service/proto not found")
        return 443

    monkeypatch.setattr(socket, "getservbyname", get_port)
    schema = Schema.fit(pd.DataFrame({"Dport": [80, 443]}))
    assert schema.to_matrix(pd.DataFrame({"Dport": ["80", "https"]})).tolist() == [[80], [443]]
    with pytest.raises(InputError, match="'Dport' must be numeric, got 'unlisted'"):
        schema.to_matrix(pd.DataFrame({"Dport": ["unlisted"]}))
