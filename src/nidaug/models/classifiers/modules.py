"""Classifiers trained on class-weighted cross-entropy."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchmetrics import MetricCollection

from nidaug.datamodules import Batch, DataShape
from nidaug.datasets.sampling import ClassWeight, compute_class_weights
from nidaug.defaults import get_default
from nidaug.models.base import FlowModule
from nidaug.models.classifiers.metrics import create_detection_metrics
from nidaug.models.cuda_graphs import Losses
from nidaug.models.nodes import DEFAULT_NODE, Node

_CONFIG = "detector/cnn"
_MLP_NODE = {"_target_": "nidaug.models.classifiers.networks.MLP", "input_noise": 0.05}


class ClassifierModule(FlowModule):
    """Trains a network that maps rows shaped [batch, width] to logits shaped [batch, classes].

    Args:
        shape: The sizes and classes of the data.
        net: The network, or its node. The defaults of all nodes are in conf/detector/cnn.yaml.
        class_weight: `"balanced"`, or a weight per class name. Unlisted classes weigh 1.
        learning_rate: The optimizer's rate.
        anneal: Lower the learning rate to zero along a cosine.
        optimizer: The optimizer's node.
        scheduler: The scheduler's node.
    """

    config_name = _CONFIG
    class_weights: Tensor

    def __init__(
        self,
        shape: DataShape,
        net: nn.Module | Node = DEFAULT_NODE,
        *,
        class_weight: ClassWeight = None,
        learning_rate: float = get_default(_CONFIG, "learning_rate"),
        anneal: bool = get_default(_CONFIG, "anneal"),
        optimizer: Node = DEFAULT_NODE,
        scheduler: Node | None = DEFAULT_NODE,
    ) -> None:
        super().__init__(shape, learning_rate=learning_rate)
        self.save_hyperparameters(ignore="net" if isinstance(net, nn.Module) else None)
        references = {"learning_rate": learning_rate}
        self.resolve_nodes(references, optimizer=optimizer, scheduler=scheduler)
        if not isinstance(net, nn.Module):
            self.resolve_nodes(references, net=net)
        self.net = net if isinstance(net, nn.Module) else self.build_network("net")
        self.anneal = anneal
        self.row_counts = dict(zip(shape["classes"], shape["counts"], strict=True))
        weights = torch.tensor(
            compute_class_weights(class_weight, self.row_counts), dtype=torch.float32
        )
        self.register_buffer("class_weights", weights, persistent=False)
        self.metrics = nn.ModuleDict(
            {split: create_detection_metrics(shape, f"{split}/") for split in ("val", "test")}
        )

    def forward(self, rows: Tensor) -> Tensor:
        return self.net(rows).float()

    def compute_losses(self, rows: Tensor, labels: Tensor) -> Losses:
        losses = F.cross_entropy(self(rows), labels, reduction="none")
        return {"loss": (losses * self.class_weights[labels]).mean()}

    def log_evaluation(self, split: str, rows: Tensor, labels: Tensor) -> None:
        super().log_evaluation(split, rows, labels)
        metrics = cast(MetricCollection, self.metrics[split])
        metrics.update(self(rows).argmax(dim=1), labels)
        self.log_dict(metrics, batch_size=len(labels))

    def on_validation_epoch_start(self) -> None:
        # `Trainer.validate` leaves inference-mode counts, which `fit` cannot add to.
        cast(MetricCollection, self.metrics["val"]).reset()

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Return probabilities, shaped [batch, classes]."""
        return self(batch[0]).softmax(dim=1)


class CNNModule(ClassifierModule):
    """The detector of the M2M-VAEGAN paper (§4.4.3), with the arguments of `ClassifierModule`."""


class MLPModule(ClassifierModule):
    """Dense layers, trained under input noise.

    Args:
        shape: The sizes and classes of the data.
        hidden: The size of each hidden layer.
        **options: Those of `ClassifierModule`.
    """

    def __init__(
        self, shape: DataShape, *, hidden: Sequence[int] = (256, 128), **options: Any
    ) -> None:
        options.setdefault("net", _MLP_NODE | {"hidden_dims": list(hidden), "dropout": 0})
        super().__init__(shape, **options)
