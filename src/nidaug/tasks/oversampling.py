"""The augmenter's step of a run, from the real training rows to the synthetic ones."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from nidaug.augmenters.base import Augmenter, FallbackWarning
from nidaug.augmenters.generator import Generator
from nidaug.datasets.flows import Flows
from nidaug.datasets.labels import resolve_label
from nidaug.encoding.rows import TrainingRows
from nidaug.encoding.schema import Schema
from nidaug.errors import InputError
from nidaug.reporting.run_log import note_warnings
from nidaug.tasks.cache import fit_with_cache
from nidaug.tasks.instantiate import build_data_spec
from nidaug.tasks.job import Job
from nidaug.tasks.run_context import RunContext


def convert_flows(
    train: Flows, validation: Flows | None = None, schema: Schema | None = None
) -> TrainingRows:
    """Return `train` as a feature matrix of `schema`, which by default is inferred from it."""
    features = train.features
    schema = schema or Schema.fit(features)
    table = (validation.features, validation.labels) if validation else None
    return TrainingRows.from_matrix(
        schema, schema.to_matrix(features), train.labels, train.types, validation=table
    )


def oversample_rows(
    run: RunContext, augmenter: Augmenter, rows: TrainingRows, new_rows: dict[str, int]
) -> tuple[np.ndarray, TrainingRows]:
    """Fit `augmenter` on `rows`, and generate `new_rows` of each class.

    Returns:
        The indices of the real rows to keep, and the synthetic rows in the schema of `rows`.
    """
    counts, strict_classes = rows.counts, _list_strict_classes(run.job, new_rows)
    augmenter.set_params(sampling_strategy={name: counts[name] + n for name, n in new_rows.items()})
    with note_warnings(FallbackWarning) as fallbacks:
        if run.job.cache_directory and isinstance(augmenter, Generator):
            fit_with_cache(run, augmenter, rows, run.job.cache_directory)
        else:
            augmenter.fit_rows(rows, run.runtime)
        kept_indices, synthetic = augmenter.resample_rows(strict_classes)
    run.fallbacks.extend(fallbacks)
    return kept_indices, replace(synthetic, schema=rows.schema, classes=rows.classes)


def _list_strict_classes(job: Job, classes: Collection[str]) -> list[str]:
    """Return the classes whose row count the user set. Only such a count must be met."""
    keys = {key.removeprefix("data.").partition(".")[0] for key in job.overrides}
    if not (count_keys := keys & {"new_rows", "add", "fill_to"}):
        return []
    if not classes:
        raise InputError(
            f"{count_keys.pop()} is set, but no class is rare, so none would get those rows. Name "
            "some with data.rare."
        )
    counts = build_data_spec(job).add
    return [
        resolve_label(name, classes)
        for name in (counts if isinstance(counts, Mapping) else classes)
    ]
