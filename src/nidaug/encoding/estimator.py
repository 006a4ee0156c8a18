"""The scikit-learn estimator interface that augmenters and detectors share."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags

from nidaug.datasets.class_roles import find_class_indices
from nidaug.encoding.frames import get_frame_backend
from nidaug.encoding.rows import convert_to_frame
from nidaug.encoding.schema import Schema
from nidaug.errors import InputError
from nidaug.storage import Storable


class TableEstimator(BaseEstimator, Storable):
    """Base class of the estimators that are fitted on a table.

    Attributes:
        uses_torch: Whether it runs on the runtime's device.
        is_neural: Whether it trains a network, and therefore logs validation curves.
    """

    uses_torch: ClassVar[bool] = True
    is_neural: ClassVar[bool] = False
    schema_: Schema
    classes_: np.ndarray
    normal_classes_: list[Any]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not all(isinstance(name, str) for name in self.schema_.names):
            raise AttributeError("feature_names_in_ requires that all column names are strings.")
        return np.array(self.schema_.names, dtype=object)

    @property
    def normal_indices_(self) -> list[int]:
        """The indices of the normal classes in `classes_`."""
        return find_class_indices(self.classes_.tolist(), self.normal_classes_)

    def _convert_input(self, X: Any) -> pd.DataFrame:
        """Convert `X` to a DataFrame. The columns of an array must be in the training order."""
        frame = convert_to_frame(X)
        if isinstance(X, pd.DataFrame) or get_frame_backend(X):
            return frame
        if frame.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return frame.set_axis(self.schema_.names, axis=1)


def clone_with_seed(estimator: Any, seed: int) -> Any:
    """Clone `estimator`, and set each of its `random_state` parameters that is None to `seed`."""
    unset_names = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unset_names, seed))
