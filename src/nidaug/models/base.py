"""The base class of every LightningModule: losses, logging and optimizers from config nodes."""

from collections.abc import Iterable
from inspect import signature
from math import inf
from typing import Any, ClassVar, Self

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CosineAnnealingLR, LRScheduler, ReduceLROnPlateau

from nidaug.datamodules import Batch, DataShape, FlowDataModule
from nidaug.defaults import get_default
from nidaug.errors import InputError, validate_positive
from nidaug.models.cuda_graphs import Losses
from nidaug.models.graphed_module import GraphedModule
from nidaug.models.nodes import Node, instantiate_node, merge_nodes, resolve_references
from nidaug.models.seeding import fork_rng
from nidaug.models.targets import load_target_class

# The names under which torch's schedulers take the length of training.
_STEP_COUNT_OPTIONS = ("T_max", "total_steps", "total_iters")


class FlowModule(GraphedModule):
    """Minimises `compute_losses`, and logs each as `train/NAME`, `val/NAME` and `test/NAME`.

    A subclass takes `shape` first, calls `save_hyperparameters`, and builds its networks from the
    nodes that `resolve_nodes` completes.

    Args:
        shape: The sizes and classes of the data, from `FlowDataModule.shape`.
        learning_rate: The rate of each optimizer node that sets no `lr` of its own.
    """

    config_name: ClassVar[str]  # the file in conf/ whose `module` key holds the default nodes

    def __init__(self, shape: DataShape, *, learning_rate: float) -> None:
        super().__init__()
        validate_positive(learning_rate=learning_rate)
        self.shape = shape
        self.width, self.class_count = shape["width"], len(shape["classes"])
        self.nodes: dict[str, Any] = {}
        self.anneal = True  # False switches the cosine scheduler off
        # The Trainer's `gradient_clip_*` arguments, which it refuses under manual optimisation.
        self.clip_options: dict[str, Any] = {}

    @classmethod
    def from_datamodule(cls, data: FlowDataModule, **options: Any) -> Self:
        """Return a new module with the sizes of `data` and the constructor's other `options`."""
        return cls(data.shape, **options)

    def resolve_nodes(self, references: dict[str, Any], **overrides: Node | None) -> None:
        """Merge each of `overrides` into its default node, and store the result in `nodes`.

        Checkpoints record the result, so that a later change of a default leaves them intact.

        Args:
            references: The values that the default nodes interpolate, such as `learning_rate`.
            **overrides: Partial nodes by name.
        """
        defaults = get_default(self.config_name, "module")
        for name, override in overrides.items():
            default = resolve_references(defaults[name], references)
            self.nodes[name] = merge_nodes(default, override)
            if name in self.hparams:
                self.hparams[name] = self.nodes[name]

    def build_network(self, name: str) -> Any:
        """Instantiate the node `name` as `CLASS(width, class_count, **options)`."""
        return instantiate_node(self.nodes[name], self.width, self.class_count)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.log_evaluation("val", *batch)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.log_evaluation("test", *batch)

    def log_evaluation(self, split: str, rows: Tensor, labels: Tensor) -> None:
        """Log the losses of the rows of training classes, with the same noise in every epoch."""
        is_known = labels < self.class_count
        if known_count := int(is_known.sum()):
            if known_count < len(labels):
                rows, labels = rows[is_known], labels[is_known]
            with fork_rng(0, self.device):
                losses = self.compute_losses(rows, labels)
            self.log_dict({f"{split}/{k}": v for k, v in losses.items()}, batch_size=known_count)

    def log_training(self, losses: Losses) -> None:
        """Log `losses` on the steps that loggers write, and on the last step of an epoch."""
        trainer: Any = self.trainer
        step = (trainer.fit_loop.total_batch_idx + 1) // trainer.accumulate_grad_batches
        if step % max(trainer.log_every_n_steps, 1) == 0 or trainer.is_last_batch:
            self.log_dict({f"train/{name}": loss for name, loss in losses.items()})

    def configure_optimizers(self) -> Any:
        optimizer = self.build_optimizer(self.nodes["optimizer"], self.parameters())
        return [optimizer], self.build_schedulers([optimizer])

    def build_optimizer(self, node: Node, parameters: Iterable[nn.Parameter]) -> Optimizer:
        """Instantiate `node` over `parameters`, fused if the class and the Trainer allow it."""
        # Under mixed precision, Lightning cannot clip the gradients of a fused optimizer.
        is_clipped = self.trainer.gradient_clip_val or self.clip_options
        return instantiate_node(node, parameters, fused=not is_clipped)

    def build_schedulers(self, optimizers: list[Optimizer]) -> list[dict[str, Any]]:
        """Instantiate the `scheduler` node for each optimizer. It steps once per batch."""
        if not (node := self.nodes["scheduler"]):
            return []
        scheduler_class = load_target_class(node.get("_target_"))
        if scheduler_class is CosineAnnealingLR and not self.anneal:
            return []
        if scheduler_class is ReduceLROnPlateau or not issubclass(scheduler_class, LRScheduler):
            raise InputError(
                f"scheduler must step per batch with no metric, got {node['_target_']}."
            )
        parameters = signature(scheduler_class).parameters
        lengths = {
            key: self._count_steps()
            for key in _STEP_COUNT_OPTIONS
            if key in parameters and key not in node
        }
        schedulers = (instantiate_node(node, optimizer, **lengths) for optimizer in optimizers)
        return [{"scheduler": scheduler, "interval": "step"} for scheduler in schedulers]

    def _count_steps(self) -> int:
        step_count = self.trainer.estimated_stepping_batches
        if not 0 <= step_count < inf:
            raise InputError(
                f"The scheduler needs a finite schedule, got max_epochs={self.trainer.max_epochs}. "
                "Set max_epochs, or anneal=False."
            )
        return max(int(step_count), 1)

    def _validate_encoder(self) -> None:
        """Refuse another encoder's rows, which may have the same width and a different meaning."""
        data, expected = getattr(self.trainer, "datamodule", None), self.shape["checksum"]
        if isinstance(data, FlowDataModule) and data.preprocessor.checksum != expected:
            raise InputError(
                f"Encoder checksum mismatch: the model expects {expected}, but the data module "
                f"has {data.preprocessor.checksum}. Load the matching data module with "
                "FlowDataModule.load_from_checkpoint."
            )

    on_fit_start = on_validation_start = on_test_start = on_predict_start = _validate_encoder
