"""DA-CVAE, the generator (§3.2)."""

from torch import Tensor

from nidaug.datamodules import DataShape
from nidaug.defaults import get_default
from nidaug.errors import validate_positive
from nidaug.models.cscvae.networks import ConditionalVAE
from nidaug.models.cuda_graphs import Losses
from nidaug.models.generative import GeneratorModule
from nidaug.models.losses import compute_kl
from nidaug.models.nodes import DEFAULT_NODE, Node

_CONFIG = "augmenter/da_cvae"


class DACVAEModule(GeneratorModule):
    """A conditional VAE with a trainable Gaussian prototype for each class.

    Args:
        shape: The sizes and classes of the data.
        scalar_weight: The weight of the squared error. At 1, an error across a column's whole
            range costs less than its KL, and the posterior collapses.
        kl_weight: The weight of the KL term.
        learning_rate: The optimizer's rate.
        anneal: Lower the learning rate to zero along a cosine.
        net: The network's node. The defaults of all nodes are in conf/augmenter/da_cvae.yaml.
        optimizer: The optimizer's node.
        scheduler: The scheduler's node.
    """

    config_name = _CONFIG

    def __init__(
        self,
        shape: DataShape,
        *,
        scalar_weight: float = get_default(_CONFIG, "scalar_weight"),
        kl_weight: float = get_default(_CONFIG, "module")["kl_weight"],
        learning_rate: float = get_default(_CONFIG, "learning_rate"),
        anneal: bool = get_default(_CONFIG, "module")["anneal"],
        net: Node = DEFAULT_NODE,
        optimizer: Node = DEFAULT_NODE,
        scheduler: Node | None = DEFAULT_NODE,
    ) -> None:
        super().__init__(shape, learning_rate=learning_rate)
        self.save_hyperparameters()
        validate_positive(scalar_weight=scalar_weight)
        references = {"learning_rate": learning_rate}
        self.resolve_nodes(references, net=net, optimizer=optimizer, scheduler=scheduler)
        self.net: ConditionalVAE = self.build_network("net")
        self.scalar_weight, self.kl_weight, self.anneal = scalar_weight, kl_weight, anneal

    def forward(self, rows: Tensor, labels: Tensor) -> Tensor:
        return self.output(self.generate_logits(labels, rows))

    def compute_losses(self, rows: Tensor, labels: Tensor) -> Losses:
        posterior = self.net.content(rows)
        logits = self.net.decode(posterior.sample(), labels)
        reconstruction = self.output.compute_loss(logits, rows, self.scalar_weight)
        kl = compute_kl(posterior, self.net.prototypes(labels)).mean()
        loss = reconstruction + self.kl_weight * kl
        return {"loss": loss, "reconstruction": reconstruction, "kl": kl}

    def generate_logits(self, labels: Tensor, rows: Tensor | None = None) -> Tensor:
        return self.net.generate_logits(labels, rows)
