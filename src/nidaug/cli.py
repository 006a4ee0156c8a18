"""The Hydra entry point of `run.py` and the `nidaug` command. It imports nothing slow."""

import argparse
import gc
import io
import logging
import sys
import traceback
from importlib import import_module
from types import ModuleType

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import OverrideParseException
from omegaconf import DictConfig

from nidaug.errors import USER_ERRORS
from nidaug.files import CONFIG_DIRECTORY
from nidaug.tasks.resolvers import register_resolvers
from nidaug.tasks.sweep_callback import SweepSummary

_INTERRUPT_EXIT_CODE = 130
_logger = logging.getLogger(__name__)


def main() -> None:
    """Run the job or the sweep of the command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a log file's encoding may lack ± or an accent
    for argument in sys.argv[1:]:
        if "=" in argument and not argument.startswith("-"):
            _validate_override_syntax(argument)
    # argparse validates each help text, and rejects Hydra's lazy one as a malformed string.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    try:
        hydra.main(str(CONFIG_DIRECTORY), "config", version_base="1.3")(run_job)()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPT_EXIT_CODE)
    finally:
        SweepSummary.summarize_pending()


def run_job(config: DictConfig) -> float | None:
    """Run `config.task`, and return the objective for a sweeper.

    In a sweep, a finished job is skipped, and a failure is recorded so that other jobs still run.
    """
    task = _import_task(config.task)
    from nidaug.reporting.terminal import BOLD, log_to_terminal
    from nidaug.tasks import output_directory
    from nidaug.tasks.config_validation import validate_config
    from nidaug.tasks.job import Job
    from nidaug.user_code import register_user_code

    job = Job.from_hydra(config)
    register_user_code(job.config, job.user_config_directories)
    try:
        validate_config(job, config)
        with log_to_terminal(), output_directory.lock_output_directory(job):
            if not job.sweep_directory:
                task.run(job)
            elif job.is_finished():
                _logger.info("%s: already finished.", job.name)
            else:
                _logger.info("\n%s", job.name, extra=BOLD)
                output_directory.initialize_output_directory(job)
                try:
                    task.run(job)
                except USER_ERRORS as error:
                    output_directory.record_failure(job, str(error))
                except Exception as error:
                    output_directory.record_failure(job, f"{error!r}\n\n{traceback.format_exc()}")
    except USER_ERRORS as error:
        sys.exit(f"Error: {error}")
    return job.read_objective()


def _import_task(task: str) -> ModuleType:
    """Import `nidaug.tasks.<task>` with garbage collection disabled.

    Collections during the import take about 25% of a short job's runtime.
    """
    if (name := f"nidaug.tasks.{task}") not in sys.modules:
        gc.disable()
        import_module(name)
        gc.freeze()
        gc.enable()
    return sys.modules[name]


def _validate_override_syntax(override: str) -> None:
    try:
        OverridesParser.create().parse_overrides([override])
    except OverrideParseException:
        key, _, value = override.partition("=")
        sys.exit(
            f"Error: cannot parse {override}. A value with brackets, accents or other symbols "
            f"needs quotes inside the shell's quotes: \"{key}='{value}'\""
        )


register_resolvers()
