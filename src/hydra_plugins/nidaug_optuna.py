"""The sweeper of `search=optuna`. Hydra loads sweepers only from this package.

Hydra's own Optuna sweeper needs Optuna 2. Every Hydra application imports this file, so the work is
in `nidaug.tasks.search`.
"""

import sys
from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class OptunaSweeper(Sweeper):
    def __init__(self, **options: Any) -> None:
        self.options = options

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context, self.config = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context, task_function, config
        )

    def sweep(self, arguments: list[str]) -> None:
        from nidaug.errors import InputError
        from nidaug.tasks.search import run_search

        try:
            run_search(self, arguments, **self.options)
        except InputError as error:
            sys.exit(f"Error: {error}")
