"""Callbacks for seeding, divergence checks and checkpoints."""

from pathlib import Path
from time import monotonic
from typing import Any
from zlib import crc32

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from nidaug.files import write_atomically
from nidaug.models.seeding import seed_torch


class EpochSeeding(Callback):
    """Seeds torch from the epoch's index, so that a resumed run equals an unbroken one."""

    def __init__(self, seed: int, stage: str) -> None:
        self.key = f"{seed} {stage}"

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        seed_torch(crc32(f"{self.key} {trainer.current_epoch}".encode()), pl_module.device)


class DivergenceCheck(Callback):
    """Raises at the end of an epoch if a training loss is not finite."""

    def __init__(self, stage: str) -> None:
        self.stage = stage

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for name, value in trainer.callback_metrics.items():
            if name.startswith("train/") and not value.isfinite():
                raise FloatingPointError(
                    f"Stage {self.stage} diverged: {name} is {value:g} in "
                    f"epoch {trainer.current_epoch}."
                )


class TimedCheckpoint(ModelCheckpoint):
    """Saves between epochs, each time the training time has doubled, or `minutes` have passed.

    Lightning's `train_time_interval` saves within an epoch, where resuming samples other batches,
    and never saves under manual optimisation.
    """

    def __init__(self, path: Path, minutes: float) -> None:
        super().__init__(
            path.parent, path.stem, enable_version_counter=False, save_on_train_epoch_end=True
        )
        self.max_interval_seconds = 60 * minutes
        self.start_time = self.next_save_time = monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if monotonic() >= self.next_save_time and not is_last:
            super().on_train_epoch_end(trainer, pl_module)
            now = monotonic()
            self.next_save_time = now + min(now - self.start_time, self.max_interval_seconds)


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes beside the target. Lightning's temporary file may be on another file system."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        with write_atomically(Path(path)) as temporary_path:
            torch.save(checkpoint, temporary_path)
