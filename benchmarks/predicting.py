"""Benchmark of `task=predict` as a process, CSV to CSV, against Polars with one LightGBM."""

import subprocess

from benchmarks.inputs import NIDAUG_COMMAND, PEER_COMMAND, WORK_DIRECTORY, generate_cic_table
from benchmarks.profiler import Profiler

_RUN_DIRECTORY = WORK_DIRECTORY / "predicting"
_OUTPUT_PATH = WORK_DIRECTORY / "output.csv"
_TRAINING_ROW_COUNT = 50_000


def _generate_inputs():
    yield "2,000 rows", generate_cic_table("subset", 2000)
    yield "400,000 rows", generate_cic_table("subset", 400_000)
    yield "400,000 rows, 99% normal", generate_cic_table("normal", 400_000)


def measure_nidaug(profiler: Profiler) -> None:
    command = (*NIDAUG_COMMAND, f"hydra.run.dir={_RUN_DIRECTORY}")
    training_path = generate_cic_table("subset", _TRAINING_ROW_COUNT)
    overrides = (f"data.path={training_path}", "data.label=Label", "report=false", "compare=false")
    subprocess.run([*command, *overrides], check=True, capture_output=True)
    for title, path in _generate_inputs():
        overrides = (f"model={_RUN_DIRECTORY}", f"input={path}", f"output={_OUTPUT_PATH}")
        profiler.measure_command(title, *command, "task=predict", *overrides)


def measure_peer(profiler: Profiler) -> None:
    model_path = WORK_DIRECTORY / "script.json"
    training_path = generate_cic_table("subset", _TRAINING_ROW_COUNT)
    subprocess.run(
        [*PEER_COMMAND, "train", training_path, model_path], check=True, capture_output=True
    )
    for title, path in _generate_inputs():
        profiler.measure_command(title, *PEER_COMMAND, "predict", model_path, path, _OUTPUT_PATH)
