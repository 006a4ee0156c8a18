"""Benchmark `read_flows` against Polars and pandas, excluding import time."""

from functools import partial

import pandas as pd

from benchmarks import scripts
from benchmarks.inputs import ROW_COUNTS, generate_cic_table
from benchmarks.profiler import Profiler
from nidaug import read_flows


def measure_nidaug(profiler: Profiler) -> None:
    for row_count in ROW_COUNTS:
        profiler.measure_call(
            f"Read {row_count:,} rows", partial(read_flows, generate_cic_table("cic", row_count))
        )


def measure_peer(profiler: Profiler) -> None:
    for row_count in ROW_COUNTS:
        profiler.measure_call(
            f"Read {row_count:,} rows",
            partial(scripts.read_table, generate_cic_table("cic", row_count)),
        )
        profiler.measure_call("pandas", partial(pd.read_csv, generate_cic_table("cic", row_count)))
        profiler.notes.append(
            f"pandas, {row_count:,} rows: {profiler.measurements.pop('pandas')} s."
        )
