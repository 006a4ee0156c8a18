"""One Hydra job: its resolved config, its identity, and its position in a sweep."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from nidaug.errors import InputError
from nidaug.files import read_json
from nidaug.io.sources import find_sources
from nidaug.reporting.run_directory import METRICS_FILE, format_variant_name, read_job_record
from nidaug.tasks.resolvers import NON_RESULT_KEYS


@dataclass(frozen=True)
class Job:
    """What a task needs to know of its Hydra job.

    Attributes:
        config: The resolved config.
        directory: The output directory.
        overrides: The command line's values by key, other than those of `NON_RESULT_KEYS`.
        choices: The option selected from each config group.
        user_config_directories: Those of `--config-dir`.
        index: The position in the sweep.
        sweep_directory: None for a single run.
        swept_keys: The keys that vary in the sweep.
    """

    config: dict[str, Any]
    directory: Path
    overrides: dict[str, str]
    choices: dict[str, str]
    user_config_directories: list[Path]
    index: int = 0
    sweep_directory: Path | None = None
    swept_keys: tuple[str, ...] = ()

    @classmethod
    def from_hydra(cls, config: DictConfig) -> Self:
        """Return the job that Hydra is running with `config`."""
        hydra = HydraConfig.get()
        pairs = (override.lstrip("+~").partition("=") for override in hydra.overrides.task)
        sources = hydra.runtime.config_sources
        fields = (
            cast(dict[str, Any], OmegaConf.to_container(config, resolve=True)),
            Path(hydra.runtime.output_dir),
            {key: value for key, _, value in pairs if not key.startswith(NON_RESULT_KEYS)},
            {group: name for group, name in hydra.runtime.choices.items() if "/" not in group},
            [Path(source.path) for source in sources if source.provider == "command-line"],
        )
        if hydra.mode != RunMode.MULTIRUN:
            return cls(*fields)
        sweep_directory = Path(hydra.sweep.dir)
        return cls(*fields, int(hydra.job.num), sweep_directory, _read_swept_keys(sweep_directory))

    @property
    def seed(self) -> int:
        seed = self.config["seed"]
        if not isinstance(seed, int) or not 0 <= seed < 2**32:
            raise InputError(f"seed must be an integer from 0 to 2**32 - 1, got {seed!r}.")
        return seed

    @property
    def variant(self) -> str:
        """What distinguishes the job within its sweep, other than the seed."""
        swept = {k: v for k, v in self.overrides.items() if k in self.swept_keys and k != "seed"}
        return (
            format_variant_name(swept)
            if swept
            else self.choices["experiment"] or self.config["task"]
        )

    @property
    def name(self) -> str:
        return f"{self.variant}, seed {self.config['seed']}"

    @cached_property
    def data_files(self) -> list[Path]:
        """The tables that the job reads. The task reports a missing one."""
        data, files = self.config["data"], []
        patterns = [data.get(key) for key in ("path", "test_path", "labels")]
        if isinstance(data.get("columns"), str):
            patterns.append(data["columns"])
        for pattern in (*patterns, self.config.get("input")):
            if pattern is not None:
                with suppress(InputError, OSError):
                    files += [source.path for source in find_sources(pattern) if source.is_table]
        return files

    @cached_property
    def input_stamps(self) -> list[tuple[int, int]]:
        """The size and modification time of each of `data_files`."""
        return [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, self.data_files)]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the config and the data files, which determine the result."""
        config = {key: value for key, value in self.config.items() if key not in NON_RESULT_KEYS}
        return hashlib.sha256(repr((config, self.input_stamps)).encode()).hexdigest()[:16]

    @property
    def checkpoint_directory(self) -> Path:
        """Named by the fingerprint, so that a changed job never resumes another's training."""
        return self.directory / "checkpoints" / f"job-{self.fingerprint}"

    @property
    def cache_directory(self) -> Path | None:
        """By default only a sweep has one, inside its directory: a generator holds real rows."""
        if (cache := self.config["cache"]) == "auto":
            return self.sweep_directory and self.sweep_directory / ".cache"
        return Path(str(cache)).expanduser() if cache else None

    def is_finished(self) -> bool:
        """Return whether the output directory holds the result of this very job."""
        is_same_job = read_job_record(self.directory).get("fingerprint") == self.fingerprint
        return is_same_job and (self.directory / METRICS_FILE).exists()

    def read_objective(self) -> float | None:
        """Return the metric for a sweeper to optimise, if the job scored validation rows."""
        if not (self.config["data"]["validation"] and self.is_finished()):
            return None
        return read_json(self.directory / METRICS_FILE).get(self.config["objective"])


def _read_swept_keys(sweep_directory: Path) -> tuple[str, ...]:
    """Read the keys from multirun.yaml, since a job's own config has only its own values."""
    hydra = OmegaConf.load(sweep_directory / "multirun.yaml").hydra
    params = cast(dict, OmegaConf.to_container(hydra.sweeper)).get("params") or {}
    overrides = [*(f"{key}={values}" for key, values in params.items()), *hydra.overrides.task]
    return tuple(
        override.key_or_group
        for override in OverridesParser.create().parse_overrides(overrides)
        if override.is_sweep_override() or str(params.get(override.key_or_group)).startswith("${")
    )
