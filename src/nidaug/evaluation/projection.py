"""Two-dimensional PCA projections of real and synthetic rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from nidaug.datasets.flows import Flows
from nidaug.datasets.sampling import subsample_per_group
from nidaug.encoding.encoder import RowEncoder
from nidaug.encoding.rows import TrainingRows

# For each class: the points of the other classes, of its synthetic rows, and of its real rows.
Projections = dict[Any, list[np.ndarray]]

MAX_PLOTTED_CLASSES = 6
_MAX_POINTS_PER_CLASS = 400


def project_rows(real_flows: Flows, synthetic: TrainingRows, seed: int) -> Projections:
    """Project the first `MAX_PLOTTED_CLASSES` classes in `synthetic`, each with its own PCA.

    The PCA is fitted on real rows only, so that synthetic rows cannot bias the projection.

    Args:
        real_flows: The real training rows.
        synthetic: The generated rows, whose schema and classes apply to both sets.
        seed: The seed of the subsampling.
    """
    rng = np.random.default_rng(seed)
    sample = real_flows.take(subsample_per_group(real_flows.labels, _MAX_POINTS_PER_CLASS, rng))
    real = TrainingRows.from_schema(
        synthetic.schema, synthetic.classes, sample.features, sample.labels
    )
    synthetic = synthetic.take(subsample_per_group(synthetic.labels, _MAX_POINTS_PER_CLASS, rng))
    encoder = RowEncoder.fit(real.cells, real.schema, "quantile", generative=False)
    # A zero column provides the second component if the table has a single feature.
    encoded_real, encoded_synthetic = (
        np.pad(encoder.encode(rows.cells), [(0, 0), (0, 1)]) for rows in (real, synthetic)
    )
    projections = {}
    for class_index in pd.unique(synthetic.labels)[:MAX_PLOTTED_CLASSES]:
        class_rows = encoded_real[real.labels == class_index]
        background = rng.permutation(encoded_real[real.labels != class_index])
        background = background[: 2 * _MAX_POINTS_PER_CLASS]
        pca = PCA(2, random_state=0).fit(np.r_[np.resize(class_rows, background.shape), background])
        groups = background, encoded_synthetic[synthetic.labels == class_index], class_rows
        projections[real.classes.tolist()[class_index]] = list(map(pca.transform, groups))
    return projections
