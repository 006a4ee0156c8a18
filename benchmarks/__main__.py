"""`python -m benchmarks [SUITE ...]` prints one Markdown table per suite, row by row.

A suite is a module with the functions `measure_nidaug` and `measure_peer`.
"""

import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context

from joblib.externals.loky import get_reusable_executor

from benchmarks.profiler import Measurement, Profiler

SUITES = (
    "encoding",
    "training",
    "sampling",
    "reading",
    "predicting",
    "commands",
    "sensors",
    "loop",
)


def run_benchmark(
    suite: str, function_name: str, on_measurement: Callable[[str, Measurement], None]
) -> Profiler:
    """Call the function `function_name` of `suite` with a new profiler, and return that."""
    warnings.simplefilter("ignore")
    profiler = Profiler(on_measurement)
    getattr(import_module(f"benchmarks.{suite}"), function_name)(profiler)
    get_reusable_executor().shutdown()  # ctgan's idle workers would keep this process alive
    return profiler


def run_benchmark_in_subprocess(*args: object) -> Profiler:
    """Call `run_benchmark` in a new process, which inherits no caches or allocator settings."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(run_benchmark, *args).result()


def print_progress(stage: str, measurement: Measurement) -> None:
    print(f"Peer, {stage}: {measurement} s", file=sys.stderr, flush=True)


def print_row(
    peer_measurements: dict[str, Measurement], stage: str, measurement: Measurement
) -> None:
    values = [stage, str(measurement), "", "", f"{measurement.megabytes:,.0f}", ""]
    if peer := peer_measurements.get(stage):
        values[2:4] = str(peer), f"{peer.median / measurement.median:,.1f}×"
        values[5] = f"{peer.megabytes:,.0f}"
    print(f"| {' | '.join(values)} |", flush=True)


def main(suites: list[str]) -> None:
    for suite in suites:
        peer = run_benchmark_in_subprocess(suite, "measure_peer", print_progress)
        print("\n| Stage | nidaug, s | Peer, s | Ratio | nidaug, MB | Peer, MB |")
        print("|---|---:|---:|---:|---:|---:|", flush=True)
        on_measurement = partial(print_row, peer.measurements)
        nidaug = run_benchmark_in_subprocess(suite, "measure_nidaug", on_measurement)
        print("", *sorted([*nidaug.notes, *peer.notes]), sep="\n", flush=True)


if __name__ == "__main__":  # imported by name, so that a subprocess can unpickle its functions
    import_module("benchmarks.__main__").main(sys.argv[1:] or list(SUITES))
