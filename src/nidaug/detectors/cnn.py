"""The detector of the M2M-VAEGAN paper (§4.4.3)."""

from dataclasses import dataclass

from nidaug.defaults import get_default
from nidaug.detectors.neural import NeuralDetector
from nidaug.storage import stored


@stored("cnn")
@dataclass(kw_only=True, eq=False, repr=False)
class CNNDetector(NeuralDetector):
    """Two convolutions along the encoded row, then four dense layers.

    It takes the arguments of `NeuralDetector`.
    """

    epochs: int = get_default("detector/cnn", "epochs")
