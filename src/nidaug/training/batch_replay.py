"""Several optimizer steps per iteration of Lightning's loop, which costs more than a replay."""

from functools import partial
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar

from nidaug.models import cuda_graphs
from nidaug.models.capture_rules import EMPTY_HOOK_MODULES, list_overrides
from nidaug.models.graphed_module import GraphedModule, report_eager_step

_BATCH_HOOKS = ("on_train_batch_start", "on_train_batch_end")
_TRANSFER_HOOKS = ("on_before_batch_transfer", "on_after_batch_transfer")
# Lightning runs at least every such batch, to redraw the progress bar and to handle signals.
_MAX_BATCHES_PER_ITERATION = 64


class CudaGraphs(Callback):
    """Sets a module's `cuda_graphs`, and replays unobserved batches outside Lightning's loop.

    A batch is unobserved if no logger, callback or limit acts on it. Lightning's counters advance
    as if it had run those, so batch indices, `global_step`, schedulers and checkpoints equal
    those of an eager run.
    """

    def __init__(self, mode: bool | str) -> None:
        self.mode = mode

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if isinstance(pl_module, GraphedModule):
            pl_module.cuda_graphs = self.mode
            if cuda_graphs.supports_graphs(pl_module.device) and not _observes_every_batch(trainer):
                loop: Any = trainer.fit_loop.epoch_loop
                loop.advance = partial(_advance, loop, pl_module)
        elif self.mode is True or (self.mode and cuda_graphs.supports_graphs(pl_module.device)):
            report_eager_step(pl_module, self.mode, "it is not a subclass of FlowModule")

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        vars(trainer.fit_loop.epoch_loop).pop("advance", None)


def _observes_every_batch(trainer: Any) -> bool:
    owners = [
        owner
        for owner in (trainer.lightning_module, *trainer.callbacks)
        if not isinstance(owner, ProgressBar) and not _saves_by_epoch(owner)
    ]
    return (
        trainer.max_steps != -1
        or (trainer.enable_validation and trainer.val_check_batch != trainer.num_training_batches)
        or trainer.check_val_every_n_epoch is None
        or bool(list_overrides(trainer.lightning_module, _TRANSFER_HOOKS, EMPTY_HOOK_MODULES))
        or any(list_overrides(owner, _BATCH_HOOKS, EMPTY_HOOK_MODULES) for owner in owners)
    )


def _saves_by_epoch(callback: object) -> bool:
    return isinstance(callback, ModelCheckpoint) and not (
        callback._every_n_train_steps
        or callback._train_time_interval
        or list_overrides(callback, _BATCH_HOOKS, ["lightning"])
    )


def _advance(loop: Any, module: GraphedModule, fetcher: Any) -> None:
    """Replay the unobserved batches, then let Lightning run the next one."""
    graphs = module.step_graphs
    if graphs and loop.trainer.train_dataloader.batch_shape in graphs.graphs:
        for _ in range(_count_unobserved_batches(loop)):
            graphs.replay(next(fetcher)[0])
            loop.batch_progress.increment_by(1)
            loop._batches_that_stepped += 1
            module.step_schedulers()
            if module.automatic_optimization:
                progress = loop.automatic_optimization.optim_progress.optimizer
                progress.step.increment_by(1)
                progress.zero_grad.increment_by(1)
                loop.update_lr_schedulers("step", update_plateau_schedulers=False)
    type(loop).advance(loop, fetcher)


def _count_unobserved_batches(loop: Any) -> int:
    """Return the number of batches before the next one that is logged or ends the epoch."""
    trainer, finished_count = loop.trainer, loop.batch_idx + 1
    if not finished_count or loop.restarting:  # epoch hooks may have changed the module
        return 0
    return min(
        trainer.num_training_batches - finished_count - 1,
        -(finished_count + 1) % _MAX_BATCHES_PER_ITERATION,
        -(loop._batches_that_stepped + 1) % max(trainer.log_every_n_steps, 1),
    )
