import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import FAST_OVERRIDES
from hypothesis import given
from hypothesis import strategies as st

from nidaug import load_detector
from nidaug.datasets import sampling
from nidaug.datasets.preparation import prepare_dataset
from nidaug.datasets.spec import DataSpec
from nidaug.io.spill import ChunkedColumn, LazyFrame, SpillStore

TABLE_OPTIONS = (
    "data.path=flows.csv",
    "data.label=label",
    "data.normal=[browsing,lookup]",
    *FAST_OVERRIDES,
)


@pytest.fixture
def force_spill(working_directory, flows, monkeypatch):
    """Write flows.csv, and return a function that lowers the limits so that it spills to disk."""
    flows.assign(when=range(len(flows))).to_csv("flows.csv", index=False)

    def lower_limits():
        monkeypatch.setattr("nidaug.io.spill.MEMORY_BUDGET_BYTES", 3000)
        monkeypatch.setattr("nidaug.io.formats.text._BLOCK_BYTES", 20_000)
        monkeypatch.setattr("nidaug.datasets.flows._ROWS_PER_CHUNK", 100)
        spec = DataSpec.from_name("table", path="flows.csv", label="label", normal="browsing")
        assert isinstance(prepare_dataset(spec).train.table, LazyFrame)

    return lower_limits


@pytest.mark.parametrize(
    ("options", "output_name"),
    [
        (("data.drop_duplicates=true", "data.drop_non_finite=true"), "predictions.csv"),
        (("data.time=when", "data.hold_out=scan", "data.cap=5"), "predictions.csv"),
        (("task=augment",), "augmented.csv"),
    ],
)
def test_spilled_table_matches_in_memory_results(run_cli, force_spill, options, output_name):
    run_cli(*TABLE_OPTIONS, *options, "hydra.run.dir=memory")
    force_spill()
    run_cli(*TABLE_OPTIONS, *options, "hydra.run.dir=disk")
    assert Path("disk", output_name).read_text() == Path("memory", output_name).read_text()


def test_downsampling_keeps_row_counts_and_unbiased_calibration_sample(
    run_cli, force_spill, monkeypatch
):
    run_cli(*TABLE_OPTIONS, "hydra.run.dir=all")
    force_spill()
    monkeypatch.setattr(sampling, "MAX_ROWS_PER_TYPE", 150)
    assert "At most 150 rows of a type" in run_cli(*TABLE_OPTIONS, "hydra.run.dir=sampled")
    sampled_counts, full_counts = (
        json.loads(Path(run, "metrics.json").read_text())["rows"] for run in ("sampled", "all")
    )
    assert sampled_counts == full_counts
    # Every normal type is sampled at the same fraction as the largest one.
    expected_count = 150 * (
        1 + sampled_counts["train"]["lookup"] / sampled_counts["train"]["browsing"]
    )
    assert len(load_detector("sampled").rule_.normal_odds) == pytest.approx(expected_count, rel=0.1)


@given(
    chunk_sizes=st.lists(st.integers(1, 9), min_size=1),
    memory_budget=st.integers(0, 99),
    seed=st.integers(0, 9),
)
def test_chunked_column_indexing_matches_concatenated_array(chunk_sizes, memory_budget, seed):
    rng, column = np.random.default_rng(seed), ChunkedColumn(SpillStore(memory_budget))
    chunks = [(99 * rng.random(n)).astype(rng.choice(["i1", "i8", "f8"])) for n in chunk_sizes]
    for chunk in chunks:
        column.append(chunk)
    rows = rng.integers(sum(chunk_sizes), size=rng.integers(5))
    pd.testing.assert_series_equal(pd.Series(column(rows)), pd.Series(column(None)[rows]))
    assert column(None).tolist() == np.concatenate(chunks).tolist()
