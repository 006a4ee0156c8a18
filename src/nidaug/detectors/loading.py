"""Loading a saved detector of any class."""

import os
import pkgutil
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from nidaug import detectors
from nidaug.detectors.base import Detector
from nidaug.storage.serialization import UnknownKindError

# Tried first, because importing torch takes seconds.
_MODULES_WITHOUT_TORCH = ("recommended", "boosting", "scikit_learn")


def load_detector(directory: str | os.PathLike[str]) -> Detector:
    """Load the detector in `directory`: a saved model, or a run directory that contains one."""
    if (model_directory := Path(directory, "model")).is_dir():
        directory = model_directory
    for name in _MODULES_WITHOUT_TORCH:
        import_module(f"{detectors.__name__}.{name}")
    with suppress(UnknownKindError):
        return Detector.load(directory)
    for module in pkgutil.iter_modules(detectors.__path__, f"{detectors.__name__}."):
        import_module(module.name)
    return Detector.load(directory)
