"""One training iteration (§4.2.4). Both stages run it, each on its own rows."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from nidaug.datamodules import DataShape
from nidaug.defaults import get_default
from nidaug.errors import validate_choice, validate_positive
from nidaug.models.cuda_graphs import Losses
from nidaug.models.generative import AdversarialModule
from nidaug.models.losses import Gaussian, compute_kl
from nidaug.models.m2m_vaegan.gradient_penalty import compute_gradient_penalty
from nidaug.models.nodes import DEFAULT_NODE, Node

_CONFIG = "augmenter/m2m_vaegan"
_DEFAULTS = get_default(_CONFIG, "module")


class VAEGANModule(AdversarialModule):
    """A conditional VAE whose reconstructions and prior samples are scored by a WGAN-GP critic.

    The defaults of all nodes are in conf/augmenter/m2m_vaegan.yaml.

    Args:
        shape: The sizes and classes of the data.
        backbone: `"conv"` as in the paper, or `"mlp"`, for all three networks.
        auxiliary_classifier: Train the critic's class head, and the decoder against it.
        critic_steps: Critic updates per update of the encoder and the decoder.
        learning_rate: The rate of each optimizer that sets none of its own.
        latent_dim: The size of the latent vector.
        kl_weight: The weight of the KL term.
        adversarial_weight: The weight of the critic's score in the decoder's loss.
        classification_weight: The weight of the auxiliary classifier's cross-entropy.
        gradient_penalty_weight: The weight of the gradient penalty.
        gumbel_temperature: The softness of the one-hot blocks that the critic sees.
        encoder: The node of a network from `(rows, labels)` to `(mean, log_variance)`.
        decoder: The node of a network from `(latent, labels)` to logits, with `generate_logits`.
        critic: The node of a network from rows to `(scores, class logits)`.
        optimizers: The optimizer node of `encoder`, `decoder` and `critic`.
        scheduler: A scheduler node for every optimizer.
    """

    config_name = _CONFIG

    def __init__(
        self,
        shape: DataShape,
        *,
        backbone: str = get_default(_CONFIG, "backbone"),
        auxiliary_classifier: bool = get_default(_CONFIG, "auxiliary_classifier"),
        critic_steps: int = get_default(_CONFIG, "critic_steps"),
        learning_rate: float = get_default(_CONFIG, "learning_rate"),
        latent_dim: int = _DEFAULTS["latent_dim"],
        kl_weight: float = _DEFAULTS["kl_weight"],
        adversarial_weight: float = _DEFAULTS["adversarial_weight"],
        classification_weight: float = _DEFAULTS["classification_weight"],
        gradient_penalty_weight: float = _DEFAULTS["gradient_penalty_weight"],
        gumbel_temperature: float = _DEFAULTS["gumbel_temperature"],
        encoder: Node = DEFAULT_NODE,
        decoder: Node = DEFAULT_NODE,
        critic: Node = DEFAULT_NODE,
        optimizers: Node = DEFAULT_NODE,
        scheduler: Node | None = DEFAULT_NODE,
    ) -> None:
        super().__init__(shape, learning_rate=learning_rate, gumbel_temperature=gumbel_temperature)
        self.save_hyperparameters()
        validate_positive(critic_steps=critic_steps, latent_dim=latent_dim)
        references = {
            "backbone": backbone,
            "latent_dim": latent_dim,
            "learning_rate": learning_rate,
        }
        networks = {"encoder": encoder, "decoder": decoder, "critic": critic}
        self.resolve_nodes(references, **networks, optimizers=optimizers, scheduler=scheduler)
        validate_choice("key of optimizers", self.nodes["optimizers"], networks)
        self.encoder, self.decoder, self.critic = map(self.build_network, networks)
        self.critic_steps = critic_steps
        self.kl_weight, self.adversarial_weight = kl_weight, adversarial_weight
        self.classification_weight = classification_weight if auxiliary_classifier else 0
        self.gradient_penalty_weight = gradient_penalty_weight

    def configure_optimizers(self) -> Any:
        nodes = self.nodes["optimizers"]
        return self.build_optimizers(
            critic={"critic": nodes["critic"]},
            autoencoder={"encoder": nodes["encoder"], "decoder": nodes["decoder"]},
        )

    def update_weights(self, rows: Tensor, labels: Tensor) -> Losses:
        # Critic steps change neither the encoder nor the decoder, so they share one posterior,
        # and the last of them shares its fakes with the autoencoder's step.
        posterior = self.encode(rows, labels)
        for _ in range(self.critic_steps - 1):
            with torch.no_grad():
                fakes = self.output(self.decoder(self.mix_with_prior(posterior.sample()), labels))
            self.step_optimizer("critic", self.compute_critic_losses(rows, fakes, labels)["critic"])
        logits, fakes = self.generate_fakes(posterior, labels)
        losses = self.compute_critic_losses(rows, fakes.detach(), labels)
        self.step_optimizer("critic", losses["critic"])
        losses |= self.compute_autoencoder_losses(rows, labels, posterior, logits, fakes)
        self.step_optimizer("autoencoder", losses["generator"])
        return losses

    def compute_losses(self, rows: Tensor, labels: Tensor) -> Losses:
        """Return the VAE's terms alone. The critic's drift as it learns, so none is monitored."""
        posterior = self.encode(rows, labels)
        return self.compute_vae_losses(rows, posterior, self.decoder(posterior.sample(), labels))

    def encode(self, rows: Tensor, labels: Tensor) -> Gaussian:
        return Gaussian(*self.encoder(rows, labels))

    def generate_logits(self, labels: Tensor) -> Tensor:
        return self.decoder.generate_logits(labels)

    def mix_with_prior(self, latent: Tensor) -> Tensor:
        """Replace the second half of the batch `latent` with samples of the prior."""
        half = len(latent) // 2
        return torch.cat([latent[:half], torch.randn_like(latent[half:])])

    def generate_fakes(self, posterior: Gaussian, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return every row's reconstruction logits and a batch of fakes, from one decoder pass."""
        size, half = len(labels), len(labels) // 2
        latent = posterior.sample()
        noise = torch.randn_like(latent[half:])
        logits = self.decoder(torch.cat([latent, noise]), torch.cat([labels, labels[half:]]))
        return logits[:size], self.output(torch.cat([logits[:half], logits[size:]]))

    def compute_critic_losses(self, rows: Tensor, fakes: Tensor, labels: Tensor) -> Losses:
        """Return the terms of Eq. 8, with the sign of Eq. 3."""
        scores, logits = self.critic(torch.cat([rows, fakes]))
        real_scores, fake_scores = scores.chunk(2)
        distance = real_scores.mean() - fake_scores.mean()
        interpolates = torch.lerp(fakes, rows, torch.rand_like(rows[:, :1]))
        penalty = compute_gradient_penalty(self.critic, interpolates)
        classification = sum(self.compute_class_loss(half, labels) for half in logits.chunk(2))
        total = self.gradient_penalty_weight * penalty - distance + classification
        return {"critic": total, "wasserstein": distance, "penalty": penalty}

    def compute_autoencoder_losses(
        self, rows: Tensor, labels: Tensor, posterior: Gaussian, logits: Tensor, fakes: Tensor
    ) -> Losses:
        """Return the terms of Eq. 6 and 7."""
        scores, class_logits = self.critic(fakes)
        losses = self.compute_vae_losses(rows, posterior, logits)
        classification = self.compute_class_loss(class_logits, labels)
        total = losses["loss"] + classification - self.adversarial_weight * scores.mean()
        return {"generator": total, **losses}

    def compute_vae_losses(self, rows: Tensor, posterior: Gaussian, logits: Tensor) -> Losses:
        reconstruction = self.output.compute_loss(logits, rows)
        kl = compute_kl(posterior).mean()
        loss = reconstruction + self.kl_weight * kl
        return {"reconstruction": reconstruction, "kl": kl, "loss": loss}

    def compute_class_loss(self, logits: Tensor, labels: Tensor) -> Tensor | int:
        weight = self.classification_weight
        return weight * F.cross_entropy(logits, labels) if weight else 0

    def forward(self, rows: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Run all three networks once."""
        return self.critic(self.output(self.decoder(self.encode(rows, labels).mean, labels)))
