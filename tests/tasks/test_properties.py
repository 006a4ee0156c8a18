"""Property-based tests over random tables."""

from pathlib import Path

import numpy as np
import pandas as pd
from conftest import FAST_OVERRIDES
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from strategies import generate_tables

from nidaug import LightGBMDetector

DIALECTS = st.fixed_dictionaries(
    {
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
        "quoting": st.sampled_from([0, 1]),
    }
)
SEPARATORS = st.sampled_from(
    [(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", ".")]
)
NOTES = ["", "déjà vu", 'say "hi"', "a;b,c", "two\nlines", "=1+1", "007"]
REFORMATTERS = [
    str.upper,
    str.lower,
    str.title,
    " {} ".format,
    lambda text: f"{text}.0" if text.isdigit() else text,
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    frame=generate_tables(min_rows=30),
    dialect=DIALECTS,
    separators=SEPARATORS,
    output=st.sampled_from(["out.txt", "out.parquet"]),
)
def test_augment_preserves_every_real_value(run_cli, frame, dialect, separators, output):
    (sep, decimal), row_count = separators, len(frame)
    frame = frame.assign(
        note=np.resize(NOTES, row_count), cookie=2**62 + 3 * np.arange(row_count)[::-1] ** 2
    )
    frame["Label"] = np.where(np.arange(row_count) < 3, "rare", "Normal")
    frame.to_csv("in.csv", index=False, sep=sep, decimal=decimal, **dialect)
    run_cli(
        "task=augment",
        "data.path=in.csv",
        "data.label=Label",
        "data.add={rare:5}",
        f"output={output}",
        *FAST_OVERRIDES,
    )
    if output.endswith("txt"):
        text_options = {"sep": sep, "dtype": str, "keep_default_na": False}
        expected = pd.read_csv("in.csv", encoding=dialect["encoding"], **text_options)
        actual = pd.read_csv(output, **text_options)
    else:
        expected = pd.read_csv(
            "in.csv",
            sep=sep,
            decimal=decimal,
            encoding=dialect["encoding"],
            keep_default_na=False,
            na_values={name: [""] for name in frame if name != "note"},
            dtype={"flag": str},
        )
        actual = pd.read_parquet(output, dtype_backend="numpy_nullable").astype(object)
        actual = actual.where(actual.notna(), np.nan)
    assert len(actual) == row_count + 5
    pd.testing.assert_frame_equal(
        actual[:row_count][expected.columns].astype(expected.dtypes), expected, rtol=1e-12
    )
    assert actual["cookie"][:row_count].map(int).tolist() == frame["cookie"].tolist()
    Path(output).unlink()


@given(frame=generate_tables(min_rows=30), seed=st.integers(0, 99))
def test_category_formatting_does_not_change_predictions(frame, seed):
    rng = np.random.default_rng(seed)
    frame = frame.assign(protocol=rng.choice(["TCP", "udp", "6", "True", "Gre tunnel"], len(frame)))
    y = np.where(
        frame["protocol"].isin(["TCP", "6"]) ^ (np.arange(len(frame)) == 0), "attack", "normal"
    )
    reformatted = frame.copy()
    for name in frame.select_dtypes(exclude="number"):
        reformatted[name] = [rng.choice(REFORMATTERS)(str(value)) for value in frame[name]]
    detector, reformatted_detector = (
        LightGBMDetector(n_trees=5, random_state=0).fit(X, y) for X in (frame, reformatted)
    )
    for probabilities in (
        detector.predict_proba(reformatted),
        reformatted_detector.predict_proba(frame),
    ):
        np.testing.assert_array_equal(probabilities, detector.predict_proba(frame))
