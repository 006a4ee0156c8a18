"""Default option values. Each is written once, in its file under `conf/`."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from nidaug.files import CONFIG_DIRECTORY

_SELECT_WITH_FALLBACK = re.compile(r"\$\{oc\.select:[\w.]+,([^${}]*)\}")
_BaseLoader: Any = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


class _Loader(_BaseLoader):
    """Parses `1e-3` as a float, as OmegaConf does. In YAML 1.1 it is a string."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def get_default(config: str, key: str) -> Any:
    """Return one value of a config file, without importing Hydra.

    A list is returned as a tuple, a mapping as a new dict, and `${oc.select:KEY,FALLBACK}` as its
    fallback. Other interpolations and the file's `defaults` list are not resolved.

    Args:
        config: The file, as `GROUP/NAME`, such as `"detector/lightgbm"`.
        key: The value's key, with dots between the levels of a nested one.
    """
    node = _read_config(config)
    for name in key.split("."):
        if not isinstance(node, dict) or name not in node:
            raise KeyError(f"conf/{config}.yaml has no key {key!r}.")
        node = node[name]
    return _convert_node(node)


def read_yaml(path: Path) -> Any:
    """Parse one of nidaug's YAML files. The C parser is much faster than `yaml.safe_load`."""
    return yaml.load(path.read_bytes(), _Loader)


@cache
def _read_config(config: str) -> Any:
    return read_yaml(CONFIG_DIRECTORY / f"{config}.yaml")


def _convert_node(node: Any) -> Any:
    match node:
        case dict():
            return {key: _convert_node(value) for key, value in node.items()}
        case list():
            return tuple(map(_convert_node, node))
        case str() if selection := _SELECT_WITH_FALLBACK.fullmatch(node):
            return _convert_node(yaml.load(selection[1], _Loader))
    return node
