"""Measurement of the wall time and peak memory of a call or a command. Requires Linux's /proc."""

import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

_MAX_REPEATS = 5
_TIME_BUDGET_SECONDS = 30


@dataclass
class Measurement:
    """A stage's wall time in each run, and its peak memory."""

    seconds: list[float]
    megabytes: float

    @property
    def median(self) -> float:
        return median(self.seconds)

    def __str__(self) -> str:
        time_range = f"{min(self.seconds):.3g} to {max(self.seconds):.3g}"
        return f"{self.median:.3g} ({time_range if len(self.seconds) > 1 else 'one run'})"


@dataclass
class Profiler:
    """Runs each stage once as a warm-up, then up to `_MAX_REPEATS` times within a time budget.

    If the warm-up exhausts the budget, its time is the measurement.
    """

    on_measurement: Callable[[str, Measurement], None] | None = None
    measurements: dict[str, Measurement] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def measure_call(self, stage: str, function: Callable[[], object], step_count: int = 1) -> None:
        """Measure `function`'s time divided by `step_count`, and its peak increase in RSS."""

        def run_once() -> float:
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak RSS
            initial_megabytes = _read_megabytes("self", "VmRSS")
            function()
            return _read_megabytes("self", "VmHWM") - initial_megabytes

        self._record_measurement(stage, run_once, step_count)

    def measure_command(self, stage: str, *arguments: object) -> None:
        """Measure the time and peak RSS of a subprocess."""

        def run_once() -> float:
            process = subprocess.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL)
            peak_megabytes = 0.0
            # rusage would include the memory that the child inherits from this process at fork.
            while process.poll() is None:
                peak_megabytes = max(peak_megabytes, _read_megabytes(process.pid, "VmHWM"))
                time.sleep(0.005)
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, process.args)
            return peak_megabytes

        self._record_measurement(stage, run_once, 1)

    def _record_measurement(
        self, stage: str, run_once: Callable[[], float], step_count: int
    ) -> None:
        durations, peak_megabytes = [], 0.0
        while len(durations) <= _MAX_REPEATS and sum(durations) < _TIME_BUDGET_SECONDS:
            start_time = time.perf_counter()
            peak_megabytes = max(peak_megabytes, run_once())
            durations.append(time.perf_counter() - start_time)
        seconds = [duration / step_count for duration in durations[1:] or durations]
        self.measurements[stage] = Measurement(seconds, peak_megabytes)
        if self.on_measurement:
            self.on_measurement(stage, self.measurements[stage])


def _read_megabytes(process_id: int | str, field_name: str) -> float:
    match = re.search(rf"{field_name}:\s+(\d+)", Path(f"/proc/{process_id}/status").read_text())
    return int(match[1]) / 1024 if match else 0
