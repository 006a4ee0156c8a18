"""Benchmark of `task=augment` and `task=train` as processes, against Polars, SMOTE and LightGBM."""

from benchmarks.inputs import (
    NIDAUG_COMMAND,
    PEER_COMMAND,
    ROW_COUNTS,
    WORK_DIRECTORY,
    generate_cic_table,
)
from benchmarks.profiler import Profiler
from nidaug.files import read_json

_OUTPUT_PATH = WORK_DIRECTORY / "output.csv"
# These disable the report and the baseline comparison, which the peer script lacks.
_BARE_OVERRIDES = {"augment": ("report=false",), "train": ("report=false", "compare=false")}


def measure_nidaug(profiler: Profiler) -> None:
    for row_count in ROW_COUNTS:
        run_directory = WORK_DIRECTORY / f"run-{row_count}"
        data_overrides = (f"data.path={generate_cic_table('cic', row_count)}", "data.label=Label")
        for task, bare_overrides in _BARE_OVERRIDES.items():
            command = [
                *NIDAUG_COMMAND,
                f"task={task}",
                *data_overrides,
                f"hydra.run.dir={run_directory}",
            ]
            if task == "augment":
                command.append(f"output={_OUTPUT_PATH}")
            profiler.measure_command(
                f"`task={task}`, {row_count:,} rows, bare", *command, *bare_overrides
            )
            profiler.measure_command(f"`task={task}`, {row_count:,} rows", *command)
        stage_seconds = read_json(run_directory / "metrics.json")["seconds"]
        profiler.notes.append(f"Stages, {row_count:,} rows: {stage_seconds}")


def measure_peer(profiler: Profiler) -> None:
    for row_count in ROW_COUNTS:
        for task in _BARE_OVERRIDES:
            command = (*PEER_COMMAND, task, generate_cic_table("cic", row_count), _OUTPUT_PATH)
            profiler.measure_command(f"`task={task}`, {row_count:,} rows, bare", *command)
    _OUTPUT_PATH.unlink()
