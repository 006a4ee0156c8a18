"""`launcher=gpu`: runs the jobs of a sweep on persistent workers, several to a GPU."""

import os
import sys
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import wait
from typing import Any

import joblib
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, run_job, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from nidaug.tasks.worker import Worker, WorkerDiedError
from nidaug.training.threads import limit_threads


@dataclass
class WorkerPool:
    """Runs each job on the next idle worker. A worker that dies fails its job, and is replaced.

    Args:
        n_jobs: The maximum number of workers, or -1 for one per core.
        jobs_per_gpu: The maximum number of workers on each GPU.
    """

    hydra_context: HydraContext
    task_function: TaskFunction
    config: DictConfig
    n_jobs: int
    jobs_per_gpu: int
    workers: list[Worker] = field(default_factory=list)

    def __post_init__(self) -> None:
        for name, value in {"n_jobs": self.n_jobs, "jobs_per_gpu": self.jobs_per_gpu}.items():
            if not isinstance(value, int) or (value < 1 and (name, value) != ("n_jobs", -1)):
                sys.exit(f"Error: hydra.launcher.{name} must be a positive integer, got {value!r}.")

    def run_jobs(self, job_overrides: Sequence[Sequence[str]], first_index: int) -> list[JobReturn]:
        """Return the result of each job in `job_overrides`, numbered from `first_index`."""
        if not self.workers:
            self._start_workers(len(job_overrides))
        pending = deque(enumerate(job_overrides, first_index))
        running: dict[int, tuple[int, Sequence[str]]] = {}
        results: dict[int, JobReturn] = {}
        run = partial(_run_job, Singleton.get_state(), self.hydra_context, self.config)
        try:
            while pending or running:
                for slot, worker in enumerate(self.workers):
                    if pending and slot not in running:
                        if not worker.process.is_alive():
                            self.workers[slot] = self._start_worker(slot)
                        running[slot] = pending.popleft()
                        self.workers[slot].submit(run, self.task_function, *running[slot])
                slots = {self.workers[slot].connection: slot for slot in running}
                for connection in wait(slots):
                    slot = slots[connection]  # type: ignore[index]
                    job = running.pop(slot)
                    try:
                        results[job[0]] = self.workers[slot].get_result()
                    except WorkerDiedError as error:
                        results[job[0]] = run(partial(_record_failure, str(error)), *job)
        finally:
            for slot in running:
                self.workers[slot].process.terminate()
                self.workers[slot].process.join()
        return [results[index] for index in sorted(results)]

    def _start_workers(self, job_count: int) -> None:
        probe = Worker()  # so that this process need not import torch
        probe.submit(_list_gpus)
        self.gpus = probe.get_result()
        worker_count = min(job_count, joblib.effective_n_jobs(self.n_jobs))
        if self.gpus:
            worker_count = min(worker_count, self.jobs_per_gpu * len(self.gpus))
        self.thread_count = max(joblib.cpu_count() // worker_count, 1)
        self.workers = [self._start_worker(slot) for slot in range(worker_count)]

    def _start_worker(self, slot: int) -> Worker:
        worker, gpu = Worker(), self.gpus[slot % len(self.gpus)] if self.gpus else None
        worker.submit(_configure_worker, gpu, self.thread_count)
        worker.get_result()
        return worker


def _list_gpus() -> list[str]:
    """Return the value of CUDA_VISIBLE_DEVICES that selects each visible GPU."""
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else list(map(str, range(count)))


def _configure_worker(gpu: str | None, thread_count: int) -> None:
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    limit_threads(thread_count)


def _run_job(
    singleton_state: Any,
    hydra_context: HydraContext,
    config: DictConfig,
    task_function: TaskFunction,
    index: int,
    overrides: Sequence[str],
) -> JobReturn:
    setup_globals()
    Singleton.set_state(singleton_state)
    job_config = hydra_context.config_loader.load_sweep_config(config, list(overrides))
    with open_dict(job_config):
        job_config.hydra.job.id = job_config.hydra.job.num = index
    return run_job(
        task_function, job_config, "hydra.sweep.dir", "hydra.sweep.subdir", hydra_context
    )


def _record_failure(reason: str, config: DictConfig) -> None:
    from nidaug.reporting.terminal import log_to_terminal
    from nidaug.tasks.job import Job
    from nidaug.tasks.output_directory import initialize_output_directory, record_failure

    job = Job.from_hydra(config)
    if not job.is_finished():
        initialize_output_directory(job)
        with log_to_terminal():
            record_failure(job, reason)
