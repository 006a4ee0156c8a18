"""The classes that a `_target_` may name. A saved model must not choose code to run."""

import sys
from importlib import import_module
from pathlib import Path

import torch
from torch.optim.lr_scheduler import LRScheduler

from nidaug.errors import InputError
from nidaug.user_code import is_installed, is_supplied_by_user

_BASE_CLASSES = (torch.nn.Module, torch.optim.Optimizer, LRScheduler)
_BUILT_IN_PACKAGES = ("nidaug.models.", "torch.nn.modules.", "torch.optim.")


def load_target_class(target: object) -> type:
    """Return the `nn.Module`, optimizer or scheduler class with the dotted name `target`.

    The class must be nidaug's or torch's, be supplied by the job's config or `--config-dir`, or
    come from a module that the caller has imported. One from an installed package must also be
    in `torch.serialization.add_safe_globals`, since a dependency may have imported it.
    """
    module_name, _, class_name = str(target).rpartition(".")
    is_supplied = is_supplied_by_user(str(target))
    if is_supplied or f"{module_name}.".startswith("nidaug.models."):
        try:
            import_module(module_name)
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot import _target_={target}: {error}") from error
    if module_name not in sys.modules:
        raise InputError(
            f"_target_={target} is in a module that is not imported. Import {module_name} first, "
            "or pass the --config-dir that it was trained with."
        )
    target_class = getattr(sys.modules[module_name], class_name, None)
    if not (isinstance(target_class, type) and issubclass(target_class, _BASE_CLASSES)):
        raise InputError(
            f"_target_ must name an nn.Module, optimizer or scheduler class, got {target}."
        )
    if not (is_supplied or _is_trusted(target_class)):
        raise InputError(
            f"_target_={target} is in an installed package. Allow it with "
            "torch.serialization.add_safe_globals, or name it in a file under --config-dir."
        )
    return target_class


def _is_trusted(target_class: type) -> bool:
    if f"{target_class.__module__}.".startswith(_BUILT_IN_PACKAGES):
        return True
    file = Path(getattr(sys.modules.get(target_class.__module__), "__file__", None) or "")
    return not is_installed(file) or target_class in torch.serialization.get_safe_globals()
