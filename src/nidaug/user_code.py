"""The classes that the user of the command line supplies, which a saved model may then name."""

import ast
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml

_INSTALLATION_PREFIXES = tuple(
    directory + os.sep
    for directory in (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
)
_targets: set[str] = set()
_config_directories: list[Path] = []


def register_user_code(config: object, config_directories: list[Path]) -> None:
    """Allow the `_target_`s of a job's `config`, and what its `--config-dir`s supply.

    The modules beside each of `config_directories` become importable.
    """
    _targets.clear()
    _targets.update(find_targets(config))
    _config_directories[:] = config_directories
    for directory in config_directories:
        if str(directory.parent) not in sys.path:
            sys.path.append(str(directory.parent))


def is_supplied_by_user(target: str) -> bool:
    """Return whether the job's config or a `--config-dir` supplies `target`. Imports nothing."""
    return target in _targets or any(
        _defines_class(directory.parent, target) or _names_target(directory, target)
        for directory in _config_directories
    )


def is_installed(file: Path) -> bool:
    """Return whether `file` belongs to the standard library or to an installed package."""
    return str(file).startswith(_INSTALLATION_PREFIXES)


def _defines_class(source_directory: Path, target: str) -> bool:
    *module_path, class_name = target.split(".")
    if not module_path or not all(map(str.isidentifier, module_path)):
        return False
    file = source_directory.joinpath(*module_path).with_suffix(".py")
    statements = ast.parse(file.read_bytes()).body if file.is_file() else []
    return any(isinstance(item, ast.ClassDef) and item.name == class_name for item in statements)


def _names_target(config_directory: Path, target: str) -> bool:
    files = config_directory.rglob("*.yaml")
    return any(target in find_targets(yaml.safe_load(file.read_bytes())) for file in files)


def find_targets(config: object) -> Iterator[str]:
    """Yield every `_target_` in a nested `config`."""
    if isinstance(config, Mapping):
        for key, value in config.items():
            yield from [str(value)] if key == "_target_" else find_targets(value)
