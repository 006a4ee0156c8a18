"""The metrics of `task=predict`, on those of its rows that have a label."""

import logging
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nidaug.datasets.class_roles import is_normal_name
from nidaug.datasets.labels import (
    Labelling,
    binarize_labels,
    map_labels_to_classes,
    normalize_labels,
)
from nidaug.detectors.base import Detector
from nidaug.files import write_json
from nidaug.models.classifiers.confusion_metrics import ConfusionCounter
from nidaug.reporting.metric_tables import build_class_table, format_headline
from nidaug.reporting.run_directory import METRICS_FILE
from nidaug.reporting.terminal import BOLD, print_table
from nidaug.tasks.job import Job
from nidaug.tasks.output_directory import uses_training_directory

_logger = logging.getLogger(__name__)


@dataclass
class PredictionScorer:
    """Accumulates a confusion matrix, and the counts of labels that the detector lacks."""

    detector: Detector
    labelling: Labelling
    confusion: ConfusionCounter = field(default_factory=ConfusionCounter)
    unknown_labels: Counter[str] = field(default_factory=Counter)

    def update(self, raw_labels: pd.Series, predicted: np.ndarray) -> None:
        labels = _resolve_labels(raw_labels, self.labelling, self.detector)
        is_known = pd.Index(labels).isin(self.detector.classes_)
        self.confusion.update(labels[is_known], predicted[is_known])
        self.unknown_labels.update(labels[pd.notna(labels) & ~is_known])

    def report_metrics(self, job: Job) -> None:
        if self.unknown_labels:
            summary = ", ".join(
                f"{name} ({n:,} rows)" for name, n in self.unknown_labels.most_common(20)
            )
            _logger.warning(f"Labels that the model lacks, excluded from the metrics: {summary}.")
        if pairs := self.confusion.pair_counts:
            metrics = self.confusion.compute_metrics(
                self.detector.normal_classes_, self.labelling.rare
            )
            print_table(build_class_table(metrics))
            _logger.info(
                f"On the {pairs.total():,} rows with a label: {format_headline(metrics)}",
                extra=BOLD,
            )
            if not uses_training_directory(job):
                metadata = {"data": str(job.config["input"]), "unknown_labels": self.unknown_labels}
                write_json(job.directory / METRICS_FILE, metrics | metadata)


def _resolve_labels(raw_labels: pd.Series, labelling: Labelling, detector: Detector) -> np.ndarray:
    """Return each row's label as one of the detector's classes, or None if it has none."""
    raw_labels = raw_labels.astype(object)
    class_names = [*labelling.normal, *detector.classes_.tolist()]
    labels = normalize_labels(raw_labels.where(raw_labels.notna(), labelling.blank), class_names)[0]
    has_label = pd.notna(labels)
    classes = map_labels_to_classes(labels[has_label], labelling.classes)
    classes = np.where(pd.notna(classes), classes, labels[has_label])
    if labelling.binary:  # a normal class under another name must not count as an attack
        is_other_normal = pd.Series(classes).map(
            {c: is_normal_name(c) and c not in labelling.normal for c in pd.unique(classes)}
        )
        classes = np.where(
            is_other_normal.to_numpy(bool), classes, binarize_labels(classes, labelling.normal)
        )
    labels[has_label] = classes
    return labels
