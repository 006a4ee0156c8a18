"""Serialization of third-party estimators with skops, which loads only allowlisted types."""

import numpy as np

from nidaug.errors import InputError

# In addition to skops's default allowlist. These types contain only data and run no stored code.
_TRUSTED_TYPES = (
    "catboost.core.CatBoostClassifier",
    "collections.OrderedDict",
    "imblearn.pipeline.Pipeline",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRFClassifier",
)


class SerializationError(InputError):
    """The object cannot be saved in a form that loads without running stored code."""


def serialize_estimator(estimator: object) -> np.ndarray:
    """Return the skops archive of `estimator` as a uint8 array."""
    import skops.io  # deferred: the import takes seconds
    from skops.io.exceptions import UnsupportedTypeException

    prefix = f"{type(estimator).__name__} cannot be saved without pickle"
    try:
        data = skops.io.dumps(estimator)
    except (UnsupportedTypeException, TypeError) as error:
        raise SerializationError(f"{prefix}: {error}") from error
    if untrusted_types := _find_untrusted_types(data):
        raise SerializationError(f"{prefix}: it contains the untrusted types {untrusted_types}.")
    return np.frombuffer(data, np.uint8)


def deserialize_estimator(archive: np.ndarray) -> object:
    """Load the estimator in a skops `archive`, unless it contains an untrusted type."""
    import skops.io

    if untrusted_types := _find_untrusted_types(data := archive.tobytes()):
        raise InputError(
            f"Cannot load the model: the untrusted types {untrusted_types} could run code."
        )
    try:
        return skops.io.loads(data, trusted=_list_trusted_types())
    except ImportError as error:
        raise InputError(f"The model requires the package {error.name}. Install it.") from error


def _find_untrusted_types(data: bytes) -> list[str]:
    from skops.io import get_untrusted_types

    return sorted(set(get_untrusted_types(data=data)) - set(_list_trusted_types()))


def _list_trusted_types() -> list[str]:
    from imblearn.utils.testing import all_estimators

    return [*_TRUSTED_TYPES, *(f"{cls.__module__}.{name}" for name, cls in all_estimators())]
