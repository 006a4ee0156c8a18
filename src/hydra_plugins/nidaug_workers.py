"""The launcher of `launcher=gpu`. Hydra loads launchers only from this package.

Every Hydra application imports this file, so the work is in `nidaug.tasks.launcher`.
"""

from collections.abc import Sequence
from typing import Any

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class WorkerLauncher(Launcher):
    def __init__(self, **options: Any) -> None:
        self.options = options

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        from nidaug.tasks.launcher import WorkerPool

        self.pool = WorkerPool(hydra_context, task_function, config, **self.options)

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        return self.pool.run_jobs(job_overrides, initial_job_idx)
