"""The metrics that a classifier logs on validation and test rows."""

import torch
from torch import Tensor
from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassConfusionMatrix

from nidaug.datamodules import DataShape
from nidaug.models.classifiers.confusion_metrics import compute_overall_metrics


class ConfusionMetric(MulticlassConfusionMatrix):
    """The metric `name` of a run's metrics.json. A collection shares one confusion matrix."""

    def __init__(self, name: str, shape: DataShape) -> None:
        # The extra class stands for those that training lacks.
        super().__init__(len(shape["classes"]) + 1, validate_args=False)
        self.name, self.normal, self.rare = name, shape["normal"], shape["rare"]

    def compute(self) -> Tensor:
        value = compute_overall_metrics(self.confmat.cpu().numpy(), self.normal, self.rare)[
            self.name
        ]
        return torch.tensor(torch.nan if value is None else value, device=self.device)


def create_detection_metrics(shape: DataShape, prefix: str) -> MetricCollection:
    """Return the metrics that the classes of `shape` define, with `prefix` before each key."""
    names = ["accuracy", "macro_f1", "macro_precision", "macro_recall", "mcc"]
    names += ["rare_recall"] * bool(shape["rare"])
    names += ["false_alarm_rate", "detection_rate"] * bool(shape["normal"])
    metrics: dict = {name: ConfusionMetric(name, shape) for name in names}
    return MetricCollection(metrics, prefix=prefix, compute_groups=[names])
