"""Where and how models train. Importing torch takes seconds, so each method does that itself."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import signature
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nidaug.errors import validate_choice, validate_positive

if TYPE_CHECKING:
    import torch
    from lightning import Callback, LightningModule
    from lightning.pytorch.loggers import Logger

    from nidaug.datamodules import FlowDataModule

Log = Callable[[dict[str, float], int], None]
_LOG_RECORDS_PER_STAGE = 50


def _create_no_loggers(stage: str, finished_epochs: float = 0) -> "list[Logger]":
    return []


def _open_no_log(stage: str) -> AbstractContextManager[Log | None]:
    return nullcontext()


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """Builds the Trainer of each stage. The default writes nothing and prints nothing.

    Args:
        accelerator: `"auto"`, `"cpu"` or `"gpu"`.
        precision: `"auto"`, `"bf16-mixed"` or `"32-true"`.
        cuda_graphs: `"auto"`, `True` or `False`: see `GraphedModule`.
        schedule: Multiplies the length of every model's training.
        trainer: Any other arguments of Lightning's Trainer.
        callbacks: Every network trains under its own copy of them.
        loggers: Returns a stage's loggers, given the number of epochs that it resumes after.
        logging: For a stage that Lightning does not train: yields a function that logs metrics
            at a step, or None.
        progress_bar: Show a progress bar for each stage.
        folder: The Trainer's root directory.
        checkpoints: The directory from which an interrupted fit resumes.
        checkpoint_minutes: The maximum interval between checkpoints, which wait for an epoch's end.
        job: The index in a sweep, whose jobs are assigned to the GPUs round-robin.
    """

    accelerator: str = "auto"
    precision: str = "auto"
    cuda_graphs: bool | str = "auto"
    schedule: float = 1.0
    trainer: Mapping[str, Any] = field(default_factory=dict)
    callbacks: "Sequence[Callback]" = ()
    loggers: "Callable[[str, float], list[Logger]]" = _create_no_loggers
    logging: Callable[[str], AbstractContextManager[Log | None]] = _open_no_log
    progress_bar: bool = False
    folder: Path | None = None
    checkpoints: Path | None = None
    checkpoint_minutes: float = 10
    job: int = 0

    def __post_init__(self) -> None:
        validate_positive(schedule=self.schedule, checkpoint_minutes=self.checkpoint_minutes)
        validate_choice("accelerator", [self.accelerator], ["auto", "cpu", "gpu"])
        validate_choice("precision", [self.precision], ["auto", "bf16-mixed", "32-true"])
        validate_choice("cuda_graphs", [self.cuda_graphs], ["auto", True, False])
        if self.trainer:
            from lightning import Trainer

            validate_choice("Trainer argument", self.trainer, signature(Trainer).parameters)

    @property
    def device(self) -> "torch.device":
        from nidaug.training.device import select_device

        return select_device(self.accelerator, self.job)

    @property
    def selected_precision(self) -> Any:
        from nidaug.training.device import select_precision

        return select_precision(self.precision, self.device)

    def scale_by_schedule(self, length: float) -> int:
        """Return a number of epochs, steps or trees, multiplied by `schedule`."""
        return ceil(length * self.schedule)

    def disable_logging(self) -> "Runtime":
        """Return a copy that logs nothing."""
        return replace(self, loggers=_create_no_loggers, logging=_open_no_log)

    def fork_rng(self, seed: int) -> AbstractContextManager[None]:
        """Make torch deterministic on this runtime's device inside the block."""
        from nidaug.models.seeding import fork_rng

        return fork_rng(seed, self.device)

    @contextmanager
    def use_device(self) -> Iterator[None]:
        """Make networks sample and predict on this runtime's device inside the block."""
        from nidaug.models.inference import inference_device

        token = inference_device.set(self.device)
        try:
            yield
        finally:
            inference_device.reset(token)

    def fit(
        self,
        module: "LightningModule",
        data: "FlowDataModule",
        *,
        stage: str,
        epochs: int,
        seed: int,
    ) -> None:
        """Train `module` on `data` for `epochs` as one `stage` of a run. It ends on the CPU."""
        from nidaug.training.batch_replay import CudaGraphs
        from nidaug.training.callbacks import DivergenceCheck, EpochSeeding
        from nidaug.training.trainer import fit_stage

        validate_positive(epochs=epochs, batch_size=data.batch_size)
        callbacks = [
            EpochSeeding(seed, stage),
            DivergenceCheck(stage),
            CudaGraphs(self.cuda_graphs),
        ]
        with self.fork_rng(seed):
            fit_stage(
                module,
                data,
                self._get_trainer_options(epochs, data.batch_count),
                [*callbacks, *deepcopy(self.callbacks)],
                partial(self.loggers, stage),
                self.checkpoints and self.checkpoints / f"{stage}.ckpt",
                self.checkpoint_minutes,
            )

    def _get_trainer_options(self, epochs: int, batches_per_epoch: int) -> dict[str, Any]:
        epoch_count, device = self.scale_by_schedule(epochs), self.device
        batch_count = ceil(self.scale_by_schedule(epochs * batches_per_epoch) / epoch_count)
        step_count = min(epoch_count, self.trainer.get("max_epochs") or epoch_count) * batch_count
        return {
            "accelerator": device.type,
            "devices": [device.index] if device.type == "cuda" else 1,
            "precision": self.selected_precision,
            "max_epochs": epoch_count,
            "limit_train_batches": batch_count,
            "log_every_n_steps": max(step_count // _LOG_RECORDS_PER_STAGE, 1),
            "num_sanity_val_steps": 0,
            "default_root_dir": self.folder,
            "enable_progress_bar": self.progress_bar,
            "enable_model_summary": False,
            "enable_autolog_hparams": False,  # those of one stage would replace another's
            **self.trainer,
        }
