"""Config nodes: mappings whose `_target_` names a network, an optimizer or a scheduler.

Nodes are plain data, so saved models and checkpoints can record them. They are not built with
`hydra.utils.instantiate`, which would import and call whatever such a file names.
"""

import re
from collections.abc import Mapping
from dataclasses import fields
from inspect import Parameter, signature
from typing import Any

from lightning import LightningModule

from nidaug.defaults import get_default
from nidaug.errors import InputError
from nidaug.models.targets import load_target_class

Node = Mapping[str, Any]
DEFAULT_NODE: Node = {}  # overrides nothing
_REFERENCE = re.compile(r"\$\{\.+(\w+)\}")


def is_node(value: object) -> bool:
    return isinstance(value, Mapping) and "_target_" in value


def resolve_references(default: Any, values: Mapping[str, Any]) -> Any:
    """Return `default` with each relative interpolation `${..NAME}` replaced by `values[NAME]`."""
    if isinstance(default, Mapping):
        return {key: resolve_references(item, values) for key, item in default.items()}
    if isinstance(default, tuple):
        return list(default)  # as the command line gives it
    reference = _REFERENCE.fullmatch(default) if isinstance(default, str) else None
    return values[reference[1]] if reference else default


def merge_nodes(default: Any, override: Any) -> Any:
    """Merge `override` into `default` recursively, as Hydra does.

    Where `override` names another class, default options that this class does not take are
    dropped, so that `_target_=CLASS` needs no deletions on the command line.
    """
    if not (isinstance(default, Mapping) and isinstance(override, Mapping)):
        return override
    merged = {**default, **{key: merge_nodes(default.get(key), override[key]) for key in override}}
    if merged.get("_target_") == default.get("_target_"):
        return merged
    parameters = signature(load_target_class(merged["_target_"])).parameters
    return {
        key: value
        for key, value in merged.items()
        if key in parameters
        or key not in default
        or value != default[key]
        or _takes_any_option(parameters)
    }


def _takes_any_option(parameters: Mapping[str, Parameter]) -> bool:
    return any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())


def get_estimator_node(estimator: Any, name: str) -> dict[str, Any]:
    """Return the `module` or `datamodule` node of an estimator that has a `config_name`.

    The estimator's flat options feed the default node, and its option `name` overrides the result.
    """
    options = {field.name: getattr(estimator, field.name) for field in fields(estimator)}
    override = options[name] or {}
    if not isinstance(override, Mapping):
        raise InputError(f"{name} must be a mapping of options, got {override!r}.")
    template = get_default(estimator.config_name, name)
    default = resolve_references(template, {**template, **options, **override})
    # These are never dropped: a custom class that does not take one must fail, not ignore it.
    changed_options = {
        key: options[key]
        for key in default
        if key in options and options[key] != get_default(estimator.config_name, key)
    }
    return changed_options | merge_nodes(default, override)


def instantiate_node(node: Node, *args: Any, **extra_options: Any) -> Any:
    """Return an instance of the class that `node` names.

    Args:
        node: `_target_` and the class's options. Nested nodes are instantiated too, except for
            a LightningModule, which records them as hyperparameters.
        *args: The first arguments of the class.
        **extra_options: Options that are passed only if the class takes them and `node` does
            not set them.
    """
    if not is_node(node):
        raise InputError(f"A config node must be a mapping with a _target_, got {node!r}.")
    target_class = load_target_class(node["_target_"])
    options = {key: value for key, value in node.items() if key != "_target_"}
    if not issubclass(target_class, LightningModule):
        options = {k: instantiate_node(v) if is_node(v) else v for k, v in options.items()}
    parameters = signature(target_class).parameters
    options = {key: value for key, value in extra_options.items() if key in parameters} | options
    try:
        return target_class(*args, **options)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot instantiate {node['_target_']}: {error}") from error
