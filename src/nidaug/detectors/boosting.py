"""A single LightGBM model as a detector."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nidaug.datasets.sampling import compute_class_weights
from nidaug.defaults import get_default
from nidaug.detectors.base import Detector
from nidaug.encoding.rows import TrainingRows
from nidaug.errors import validate_positive
from nidaug.models.trees import Trees, validate_params
from nidaug.storage import stored
from nidaug.training.runtime import Runtime


@stored("lightgbm")
@dataclass(kw_only=True, eq=False, repr=False)
class LightGBMDetector(Detector):
    """LightGBM. With its defaults, it is the reference classifier for comparing augmenters.

    Args:
        n_trees: The number of boosting rounds.
        learning_rate: The shrinkage of each round.
        params: Any LightGBM parameters. They take precedence over nidaug's.
    """

    uses_torch = False

    n_trees: int = get_default("detector/lightgbm", "n_trees")
    learning_rate: float = get_default("detector/lightgbm", "learning_rate")
    params: Mapping[str, Any] | None = None

    def check_options(self, counts: Mapping[Any, int]) -> None:
        super().check_options(counts)
        validate_positive(n_trees=self.n_trees, learning_rate=self.learning_rate)
        validate_params(self.params)

    def _fit(self, rows: TrainingRows, runtime: Runtime) -> None:
        with runtime.logging("trees") as log:
            trees = Trees.fit(
                rows,
                compute_class_weights(self.class_weight, rows.counts)[rows.labels],
                n_trees=runtime.scale_by_schedule(self.n_trees),
                seed=self.seed_,
                log=log,
                overrides=self.params,
                learning_rate=self.learning_rate,
            )
        self.members_ = [trees]


def build_weighted_lightgbm(seed: int, normal: Any = None) -> LightGBMDetector:
    """Return the unfitted class-weighted LightGBM baseline, with the `normal` class or classes."""
    return LightGBMDetector(class_weight="balanced", normal=normal, random_state=seed)
