"""Durations in any notation are numbers of seconds."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from nidaug import InputError, LightGBMDetector, read_flows
from nidaug.datasets.augmented import write_augmented_table
from nidaug.datasets.loading import read_dataset
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.table_loader import open_table
from nidaug.io.scanner import TableScanner
from nidaug.io.sources import find_sources

pytestmark = pytest.mark.usefixtures("working_directory")
SECONDS = np.r_[np.random.default_rng(0).lognormal(0, 1, 99).round(3), 4000.5]
LABELS = np.where(SECONDS > 2, "Scan", "Benign")
NOTATIONS = {
    "pandas": lambda duration: str(duration),
    "python": lambda duration: str(timedelta(seconds=duration.total_seconds())),
    "clock": lambda duration: str(duration + pd.Timedelta(1))[7:19],
    "iso": lambda duration: duration.isoformat(),
    "parquet": lambda duration: duration,
}


@pytest.mark.parametrize("notation", NOTATIONS)
def test_durations_are_seconds_in_training_prediction_and_output(working_directory, notation):
    durations = pd.Series(pd.to_timedelta(np.round(SECONDS * 1000), "ms")).map(NOTATIONS[notation])
    table = pd.DataFrame({"duration": durations, "Label": LABELS})
    if notation == "parquet":
        table.to_parquet(path := "flows.parquet")
    else:
        table.to_csv(path := "flows.csv", index=False)
    spec = DataSpec.from_name("table", path=path, label="Label")
    scan = open_table(find_sources(path), spec)
    flows = read_dataset(scan, spec)[0].train
    assert flows.features["duration"].tolist() == SECONDS.tolist()

    detector = LightGBMDetector(n_trees=5, random_state=0).fit(flows.features, LABELS)
    reader = detector.schema_.create_reader(TableScanner(find_sources(path)))
    assert reader.read_frame()["duration"].tolist() == SECONDS.tolist()
    assert detector.predict(table).tolist() == detector.predict(flows.features).tolist()

    output = working_directory / f"augmented-{path}"
    write_augmented_table(output, scan, "Label", flows, flows, flows)
    read_table = pd.read_parquet if notation == "parquet" else pd.read_csv
    assert read_table(output)["duration"].tolist() == 2 * durations.tolist()


@pytest.mark.parametrize("name", ["when", "StartTime", "STARTTIME", "initiated", "procedure_at"])
def test_clock_times_stay_text(name):
    pd.DataFrame({name: ["23:55:00", "00:04:10"], "bytes": [1, 2]}).to_csv("x.csv", index=False)
    assert read_flows("x.csv")[name].tolist() == ["23:55:00", "00:04:10"]


@pytest.mark.parametrize("name", ["Dur", "FlowDur", "tcp_rtt", "Flow IAT Mean", "flowduration"])
def test_clock_values_are_seconds_under_duration_name(name):
    pd.DataFrame({name: ["01:00:00", "00:04:10"], "bytes": [1, 2]}).to_csv("x.csv", index=False)
    assert read_flows("x.csv")[name].tolist() == [3600, 250]


def test_time_split_across_midnight_is_refused():
    times = pd.date_range("2024-03-02 23:55", periods=100, freq="6s").strftime("%H:%M:%S.%f")
    pd.DataFrame({"StartTime": times, "bytes": SECONDS, "Label": LABELS}).to_csv(
        "x.csv", index=False
    )
    spec = DataSpec.from_name("table", path="x.csv", label="Label", time="StartTime")
    with pytest.raises(InputError, match="no full date"):
        read_dataset(open_table(find_sources("x.csv"), spec), spec)


def test_detector_fits_timedelta_column():
    table = pd.DataFrame({"duration": pd.to_timedelta(SECONDS, "s")})
    detector = LightGBMDetector(n_trees=5, random_state=0).fit(table, LABELS)
    assert detector.schema_.columns[0].high == 4000.5
