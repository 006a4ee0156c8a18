"""A trained network as a member of a detector."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from nidaug.encoding.encoder import RowEncoder
from nidaug.models.inference import Weights, inference_device, instantiate_network, load_network
from nidaug.models.nodes import Node
from nidaug.storage import stored

_BATCH_SIZES = {"cpu": 512, "cuda": 4096}


@stored("network", "encoder", "class_count", "node", "weights")
@dataclass
class Network:
    """An encoder and the weights of a classifier.

    Attributes:
        node: The classifier's config node, or None if a `NeuralDetector._net` builds it.
    """

    encoder: RowEncoder
    class_count: int
    node: Node | None = None
    weights: Weights = field(default_factory=dict)

    def build_network(self) -> nn.Module:
        """Return the untrained classifier."""
        if self.node is None:
            raise NotImplementedError("A subclass of NeuralDetector must define _net.")
        return instantiate_network(self.node, self.encoder.width, self.class_count)

    def predict_proba(
        self, feature_matrix: np.ndarray, build_network: Callable[[], nn.Module] | None = None
    ) -> np.ndarray:
        """Return class probabilities, shaped [rows, classes]."""
        device, rows = inference_device.get(), torch.from_numpy(self.encoder.encode(feature_matrix))
        with load_network(build_network or self.build_network, self.weights, device) as network:
            logits = [network(batch.to(device)) for batch in rows.split(_BATCH_SIZES[device.type])]
        return torch.cat(logits).cpu().double().softmax(dim=1).numpy()
