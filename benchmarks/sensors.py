"""Benchmark reading million-line Zeek and EVE logs against zat and `pandas.read_json`."""

import re
import sys
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.inputs import WORK_DIRECTORY
from benchmarks.profiler import Profiler
from nidaug.files import write_atomically

_LINE_COUNT = 1_000_000
_SAMPLE_DIRECTORY = Path("tests/cases/sensors")
_PEER_PROGRAMS = {
    "zeek-conn.log": "from zat.log_to_dataframe import LogToDataFrame; "
    "LogToDataFrame().create_dataframe('{}')",
    # This favours pandas, which does not flatten the nested counters.
    "suricata-eve.json": "import pandas; "
    "pandas.read_json('{}', lines=True).query('event_type == \"flow\"')",
}
_RANDOMIZED = re.compile(r"(?<=[\t\":])[1-9]\d{2,}(?=[\t,])|(?<=\.)\d{6}(?!\d)|(?<=\tC)\w{6}")


def _generate_log(name: str) -> Path:
    """Repeat the synthetic sample `name` with random IDs, times and counts. Return the path."""
    path = WORK_DIRECTORY / f"long-{name}"
    if not path.exists():
        lines = (_SAMPLE_DIRECTORY / name).read_text().splitlines(keepends=True)
        digits = cycle(np.random.default_rng(0).integers(10**17, 10**18, 999_983).astype(str))
        rows = islice(cycle(line for line in lines if line[0] != "#"), _LINE_COUNT)
        with write_atomically(path) as temporary_path, temporary_path.open("w") as file:
            file.writelines(line for line in lines[:-1] if line[0] == "#")
            for row in rows:
                file.write(
                    _RANDOMIZED.sub(lambda match: next(digits)[: min(len(match[0]), 15)], row)
                )
            file.writelines(line for line in lines[-1:] if line[0] == "#")
    return path


def _measure_programs(profiler: Profiler, programs: dict[str, str]) -> None:
    for name, program in programs.items():
        profiler.measure_command(
            f"Read {_LINE_COUNT:,} lines like `{name}`",
            sys.executable,
            "-c",
            program.format(_generate_log(name)),
        )


def measure_nidaug(profiler: Profiler) -> None:
    _measure_programs(
        profiler, dict.fromkeys(_PEER_PROGRAMS, "import nidaug; nidaug.read_flows('{}')")
    )


def measure_peer(profiler: Profiler) -> None:
    _measure_programs(profiler, _PEER_PROGRAMS)
