"""An augmenter and a detector as one pipeline, fitted and scored on a dataset."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd

from nidaug.augmenters.base import Augmenter
from nidaug.datasets import sampling
from nidaug.datasets.class_roles import plan_new_rows
from nidaug.datasets.flows import Dataset, Flows
from nidaug.datasets.labels import binarize_labels
from nidaug.datasets.preparation import find_unseen_rows
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.splits import split_validation
from nidaug.detectors.base import Detector
from nidaug.detectors.calibration import AlarmRule
from nidaug.detectors.drift import MAX_DRIFT_ROWS, DataDriftWarning
from nidaug.detectors.recommended import RecommendedDetector
from nidaug.encoding.rows import TrainingRows
from nidaug.encoding.schema import Schema
from nidaug.errors import InputError
from nidaug.evaluation.predictions import Predictions
from nidaug.reporting.run_log import notes
from nidaug.tasks.oversampling import convert_flows, oversample_rows
from nidaug.tasks.run_context import RunContext


@dataclass(frozen=True)
class TrainingPipeline:
    """Passes one feature matrix, with one schema, from the augmenter to the detector."""

    spec: DataSpec
    dataset: Dataset
    augmenter: Augmenter
    detector: Detector

    def validate_options(self) -> None:
        """Raise for options that do not fit the dataset's classes, before any training."""
        train = self.dataset.train
        plan_new_rows(train.counts, self.dataset.rare, self.spec)
        self.detector.check_options(self.dataset.to_detector_classes(train).counts)

    def fit(self, flows: Flows, run: RunContext) -> tuple[TrainingRows, dict[str, Any]]:
        """Fit both estimators on `flows`. Return the synthetic rows and the row counts."""
        dataset, detector, seed = self.dataset, self.detector, run.job.seed
        new_rows = plan_new_rows(flows.counts, dataset.rare, self.spec)
        sampled = self._downsample_large_types(flows, seed)
        fraction = run.get_validation_fraction(self.spec, self.augmenter, detector)
        real, validation = split_validation(sampled, fraction, seed)
        # If only the augmenter validates, the detector trains on the validation rows too.
        uses_all_rows = len(validation) and not run.get_validation_fraction(self.spec, detector)

        with run.timer.measure("augmenter"):
            rows = convert_flows(
                real, validation, Schema.fit(sampled.features) if uses_all_rows else None
            )
            kept_indices, synthetic = oversample_rows(run, self.augmenter, rows, new_rows)
        dropped = real.take(np.delete(np.arange(len(real)), kept_indices))
        if uses_all_rows:
            real, validation = sampled, sampled.take(np.arange(0))
            rows = convert_flows(real, schema=rows.schema)
        else:
            real, rows = real.take(kept_indices), rows.take(kept_indices)
        if len(validation):
            notes.info(
                f"Training rows set aside to validate on: {len(validation):,} (data.val_size)."
            )

        with run.timer.measure("detector"):
            rows = self._combine_rows(real, rows, synthetic, validation)
            detector.fit_rows(rows, run.runtime)
        if isinstance(detector, RecommendedDetector) and set(dropped.labels) & set(dataset.normal):
            _remove_calibration(detector)

        def count_rows(flows: Flows) -> Counter[str]:
            return Counter(dataset.to_detector_classes(flows).counts)

        row_counts = {
            "train": dict(count_rows(flows) - count_rows(dropped)),
            "synthetic": dict(sorted(Counter(rows.classes[rows.labels[~rows.is_real]]).items())),
            "test": dict(count_rows(dataset.test)),
        }
        return synthetic, {"rows": row_counts, "validation_rows": dict(count_rows(validation))}

    def predict_test_rows(self, detector: Detector) -> Predictions:
        """Return the predictions of `detector`, which may be a baseline, for the test rows."""
        test = self.dataset.to_detector_classes(self.dataset.test)
        probabilities, start = np.empty((len(test), len(detector.classes_))), 0
        with catch_warnings(action="ignore", category=DataDriftWarning):
            for chunk in test.iter_chunks():
                probabilities[start : start + len(chunk)] = detector.predict_proba(chunk.features)
                start += len(chunk)
        roles = detector.normal_classes_, self.dataset.rare, find_unseen_rows(self.dataset)
        return Predictions(test.labels, probabilities, detector.classes_, *roles)

    def check_drift(self) -> None:
        """Warn of drift in rows from the whole test set, since one chunk may hold one class."""
        test = self.dataset.test
        sample = test.take(np.arange(0, len(test), len(test) // MAX_DRIFT_ROWS + 1))
        self.detector.predict_proba(sample.features)

    def _combine_rows(
        self, real: Flows, rows: TrainingRows, synthetic: TrainingRows, validation: Flows
    ) -> TrainingRows:
        """Return the detector's rows: `rows`, which is `real` as a matrix, then `synthetic`."""
        synthetic_labels = synthetic.classes[synthetic.labels]
        labels = np.append(real.labels, synthetic_labels)
        validation = self.dataset.to_detector_classes(validation)
        return TrainingRows.from_matrix(
            rows.schema,
            np.concatenate([rows.cells, synthetic.cells]) if len(synthetic) else rows.cells,
            binarize_labels(labels, self.dataset.normal) if self.dataset.is_binary else labels,
            groups=np.append(real.types, synthetic_labels),
            synthetic=np.arange(len(labels)) >= len(real),
            suggested=np.pad(real.is_suggested, (0, len(synthetic))),
            validation=(validation.features, validation.labels) if len(validation) else None,
        )

    def _downsample_large_types(self, flows: Flows, seed: int) -> Flows:
        """Return the rows that the recommended detector would keep, without reading them."""
        types = pd.factorize(flows.types)[0]
        is_large = np.bincount(types).max() > sampling.MAX_ROWS_PER_TYPE
        if not (is_large and isinstance(self.detector, RecommendedDetector)):
            return flows
        is_normal = pd.Index(flows.labels).isin(self.dataset.normal)
        indices, is_unbiased = sampling.downsample_large_types(
            types, ~flows.is_suggested, is_normal, np.random.default_rng([seed, 3])
        )
        notes.info(f"At most {sampling.MAX_ROWS_PER_TYPE:,} rows of a type are trained on.")
        # Like suggested rows, normal rows outside the unbiased sample must not set a threshold.
        flows = flows.take(indices)
        biased = flows.table.index[is_normal[indices] & ~is_unbiased]
        return replace(flows, suggested=flows.suggested.union(biased))


def _remove_calibration(detector: RecommendedDetector) -> None:
    """Disable budgets, since the dropped normal rows are those that would raise alarms."""
    assert detector.rule_
    if detector.rule_.max_rank is not None:
        raise InputError(
            "This augmenter drops normal rows, so no false-alarm budget would hold, got "
            f"detector.false_alarm_budget={detector.false_alarm_budget}. Use another augmenter."
        )
    detector.rule_ = AlarmRule(detector.rule_.normal, detector.rule_.odds_threshold)
