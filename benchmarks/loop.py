"""Benchmark of suggestions, explanations and streaming as processes, on CIC-IDS2017's columns."""

import subprocess
import sys
import time
from statistics import median

from benchmarks.inputs import ROW_COUNTS, WORK_DIRECTORY, generate_cic_table
from benchmarks.profiler import Profiler

_RUN_DIRECTORY = WORK_DIRECTORY / "loop"
_COMMAND = (sys.executable, "run.py", f"hydra.run.dir={_RUN_DIRECTORY}")
_MODEL_COMMAND = (*_COMMAND, f"model={_RUN_DIRECTORY}")
_OUTPUT_PATH = WORK_DIRECTORY / "loop.csv"
_STREAM_ROW_COUNT = 100


def measure_nidaug(profiler: Profiler) -> None:
    training_path = generate_cic_table("cic", ROW_COUNTS[0])
    overrides = (f"data.path={training_path}", "data.label=Label", "logger=csv", "report=false")
    subprocess.run([*_COMMAND, *overrides], check=True, stdout=subprocess.DEVNULL)
    # The table has no such label column, so all of its rows are candidates.
    suggest_command = (
        *_MODEL_COMMAND,
        "task=suggest",
        "data.label=Verdict",
        f"output={_OUTPUT_PATH}",
    )
    for row_count in ROW_COUNTS:
        _OUTPUT_PATH.unlink(missing_ok=True)
        input_override = f"input={generate_cic_table('cic', row_count)}"
        profiler.measure_command(
            f"`task=suggest`, {row_count:,} rows", *suggest_command, input_override
        )
    _OUTPUT_PATH.unlink()
    command = (*_MODEL_COMMAND, "task=predict", f"input={training_path}", f"output={_OUTPUT_PATH}")
    profiler.measure_command(f"`task=predict`, {ROW_COUNTS[0]:,} rows", *command)
    profiler.measure_command("The same with `explain=true`", *command, "explain=true")

    header, *rows = training_path.read_bytes().splitlines(keepends=True)[: _STREAM_ROW_COUNT + 2]
    for explain in ("explain=false", "explain=true"):
        first_latency, *latencies = _measure_latencies([header + rows[0], *rows[1:]], explain)
        profiler.notes.append(
            f"Stream, {explain}: the first prediction after {first_latency:.2f} s, then a "
            f"median of {median(latencies):.3f} s and at most {max(latencies):.3f} s."
        )


def _measure_latencies(messages: list[bytes], *overrides: str) -> list[float]:
    """Stream `messages` to `task=predict`, and return the seconds until each one's response."""
    command, latencies = [*_MODEL_COMMAND, "task=predict", "input=-", *overrides], []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **pipes) as process:
        for message in messages:
            start_time = time.perf_counter()
            process.stdin.write(message)
            process.stdin.flush()
            for _ in range(message.count(b"\n")):
                process.stdout.readline()
            latencies.append(time.perf_counter() - start_time)
    return latencies


def measure_peer(profiler: Profiler) -> None:
    """Measure nothing: these stages have no peer implementation."""
