"""One training iteration: the discriminator, the classifier, then the generator."""

from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional as F

from nidaug.datamodules import Batches, DataShape
from nidaug.defaults import get_default
from nidaug.models.cuda_graphs import Losses
from nidaug.models.generative import AdversarialModule
from nidaug.models.nodes import DEFAULT_NODE, Node

_CONFIG = "augmenter/ctabgan"
_DEFAULTS = get_default(_CONFIG, "module")


class CTABGANModule(AdversarialModule):
    """A GAN conditioned on a class, and on one mode or category that the row must have.

    The defaults of all nodes are in conf/augmenter/ctabgan.yaml.

    Args:
        shape: The sizes and classes of the data.
        learning_rate: The optimizers' rate.
        information_weight: The weight of the distance between real and fake features.
        condition_weight: The weight of the cross-entropy of the conditioned category.
        classification_weight: The weight of the classifier's cross-entropy on fakes.
        gumbel_temperature: The softness of the one-hot blocks that the discriminator sees.
        generator: The generator's node.
        discriminator: The discriminator's node.
        classifier: The classifier's node.
        optimizer: The node of each network's optimizer.
        scheduler: A scheduler node for every optimizer.

    Attributes:
        choice_counts: The training rows of each mode or category, shaped [classes, width].
    """

    config_name = _CONFIG
    choice_counts: Tensor

    def __init__(
        self,
        shape: DataShape,
        *,
        learning_rate: float = get_default(_CONFIG, "learning_rate"),
        information_weight: float = _DEFAULTS["information_weight"],
        condition_weight: float = _DEFAULTS["condition_weight"],
        classification_weight: float = _DEFAULTS["classification_weight"],
        gumbel_temperature: float = _DEFAULTS["gumbel_temperature"],
        generator: Node = DEFAULT_NODE,
        discriminator: Node = DEFAULT_NODE,
        classifier: Node = DEFAULT_NODE,
        optimizer: Node = DEFAULT_NODE,
        scheduler: Node | None = DEFAULT_NODE,
    ) -> None:
        super().__init__(shape, learning_rate=learning_rate, gumbel_temperature=gumbel_temperature)
        self.save_hyperparameters()
        references = {"learning_rate": learning_rate}
        networks = {
            "generator": generator,
            "discriminator": discriminator,
            "classifier": classifier,
        }
        self.resolve_nodes(references, **networks, optimizer=optimizer, scheduler=scheduler)
        self.generator, self.discriminator, self.classifier = map(self.build_network, networks)
        self.information_weight, self.condition_weight = information_weight, condition_weight
        self.classification_weight = classification_weight
        self.register_buffer("choice_counts", torch.zeros(self.class_count, self.width))

    def configure_optimizers(self) -> Any:
        names = "discriminator", "classifier", "generator"
        return self.build_optimizers(**{name: {name: self.nodes["optimizer"]} for name in names})

    def on_train_start(self) -> None:
        super().on_train_start()
        batches = cast(Batches, self.trainer.train_dataloader)
        self.categories = batches.rows * ~self.output.is_scalar
        self.choice_counts.zero_().index_add_(0, batches.labels, self.categories)
        self.class_weights = F.one_hot(batches.labels, self.class_count).sum(dim=0).log1p()
        self.category_weights = compute_category_weights(self.choice_counts, self.shape["blocks"])

    def update_weights(self, rows: Tensor, labels: Tensor) -> Losses:
        """Ignore the batch, and train on rows that are sampled to match their conditions."""
        rows, labels, categories = self.sample_by_log_frequency()
        conditions = torch.cat([categories, F.one_hot(labels, self.class_count)], dim=1)
        logits = self.generator(conditions)
        fakes = self.output(logits)

        real_scores, _ = self.discriminator(rows, conditions)
        fake_scores, _ = self.discriminator(fakes.detach(), conditions)
        discriminator = F.softplus(-real_scores).mean() + F.softplus(fake_scores).mean()
        self.step_optimizer("discriminator", discriminator)

        classifier = F.cross_entropy(self.classifier(rows).float(), labels)
        self.step_optimizer("classifier", classifier)

        with torch.no_grad():  # again, since the discriminator has just been updated
            _, real_features = self.discriminator(rows, conditions)
        fake_scores, fake_features = self.discriminator(fakes, conditions)
        information = compute_information_loss(real_features, fake_features)
        condition = -(categories * self.output.log_softmax(logits.float())).sum(dim=1).mean()
        classification = F.cross_entropy(self.classifier(fakes).float(), labels)
        generator = (
            F.softplus(-fake_scores).mean()
            + self.information_weight * information
            + self.condition_weight * condition
            + self.classification_weight * classification
        )
        self.step_optimizer("generator", generator)
        losses = {"discriminator": discriminator, "classifier": classifier, "generator": generator}
        return losses | {"information": information}

    def compute_losses(self, rows: Tensor, labels: Tensor) -> Losses:
        """Return the distance between the mean real and fake row, which no network learns."""
        return {"loss": (rows - self.output(self.generate_logits(labels))).mean(dim=0).norm()}

    def generate_logits(self, labels: Tensor, counts: Tensor | None = None) -> Tensor:
        counts = self.choice_counts[labels] if counts is None else counts
        return self.generator.generate_logits(labels, counts)

    def forward(self, rows: Tensor, labels: Tensor) -> Tensor:
        """Run the generator and the discriminator once."""
        conditions = rows.new_zeros(len(rows), self.width + self.class_count)
        return self.discriminator(self.generator(conditions), conditions)[0]

    def sample_by_log_frequency(self) -> tuple[Tensor, Tensor, Tensor]:
        """Sample classes, a mode or category of each, then a real row that has both."""
        batches = cast(Batches, self.trainer.train_dataloader)
        size = max(batches.batch_size, 2)  # batch norm needs two rows
        labels = torch.multinomial(self.class_weights, size, replacement=True)
        offsets = torch.multinomial(self.category_weights[labels], 1).squeeze(1)
        # The epsilon lets a table with no one-hot block sample any row of the class.
        row_weights = (self.categories.T[offsets] + 1e-12) * (batches.labels == labels[:, None])
        indices = torch.multinomial(row_weights, 1).squeeze(1)
        categories = F.one_hot(offsets, self.width) * self.categories[indices]
        return batches.rows[indices], labels, categories


def compute_category_weights(counts: Tensor, blocks: list[list[int]]) -> Tensor:
    """Return weights under which a class's columns are equally likely, and within a column each
    category is proportional to the logarithm of its count."""
    weights = counts.log1p() + 1e-12
    for start, stop in blocks:
        weights[:, start:stop] /= weights[:, start:stop].sum(dim=1, keepdim=True)
    return weights


def compute_information_loss(real: Tensor, fake: Tensor) -> Tensor:
    """Return the distance between real and fake features, in mean and standard deviation."""
    return (real.mean(0) - fake.mean(0)).norm() + (real.std(0) - fake.std(0)).norm()
