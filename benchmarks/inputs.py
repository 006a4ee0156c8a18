"""The benchmarks' input data, derived from the datasets in the directory `NIDAUG_DATA`."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nidaug import read_flows
from nidaug.datasets.download import get_data_directory
from nidaug.datasets.flows import Dataset
from nidaug.datasets.preparation import prepare_dataset
from nidaug.datasets.spec import DataSpec
from nidaug.files import write_atomically

WORK_DIRECTORY = Path("outputs/bench")
ROW_COUNTS = (28_307, 283_074, 2_830_743)  # the last is that of the full CIC-IDS2017
NIDAUG_COMMAND = (sys.executable, "run.py", "logger=csv")
PEER_COMMAND = (sys.executable, "-P", "benchmarks/scripts.py")
# Class weights by distribution. An omitted class is weighted by its row count in the subset.
_CLASS_WEIGHTS = {
    "subset": {},
    "normal": {"BENIGN": 3_180_000},
    "cic": {
        "BENIGN": 2_273_097,
        "DoS Hulk": 231_073,
        "PortScan": 158_930,
        "DDoS": 128_027,
        "DoS GoldenEye": 10_293,
    },
}


def load_dataset(name: str) -> Dataset:
    """Load and split the dataset of `conf/data/<name>.yaml`."""
    official = DataSpec.from_name(name).official
    return prepare_dataset(
        DataSpec.from_name(name, path=official and get_data_directory() / official.folder)
    )


def generate_cic_table(distribution: str, row_count: int) -> Path:
    """Return a cached CSV file of rows resampled from the CIC-IDS2017 subset, with perturbed times.

    Args:
        distribution: The class distribution, a key of `_CLASS_WEIGHTS`.
        row_count: The number of rows.
    """
    path = WORK_DIRECTORY / f"{distribution}-{row_count}.csv"
    if path.exists():
        return path
    flows, rng = read_flows(get_data_directory() / "cic-ids2017"), np.random.default_rng(0)
    class_sizes = flows["Label"].map(flows["Label"].value_counts())
    class_weights = flows["Label"].map(_CLASS_WEIGHTS[distribution]).astype(float)
    weights = class_weights.fillna(class_sizes) / class_sizes
    time_columns = flows.filter(regex="Duration|IAT|Active|Idle").columns
    rate_columns = flows.filter(regex="/s").columns
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        for index, chunk in enumerate(np.array_split(np.arange(row_count), 20)):
            rows = flows.iloc[rng.choice(len(flows), len(chunk), p=weights / weights.sum())].copy()
            time_scales = rng.lognormal(0, 0.1, (len(rows), 1))
            times = (rows[time_columns] * time_scales).round(4)
            rows[time_columns] = times.astype(flows.dtypes[time_columns])
            rows[rate_columns] = (rows[rate_columns] / time_scales).round(4)
            options = pyarrow.csv.WriteOptions(include_header=index == 0, quoting_style="none")
            pyarrow.csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False), file, options)
    return path
