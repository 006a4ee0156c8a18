"""One `Trainer.fit` of a run, resumed from the last checkpoint of an interrupted one."""

import logging
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import Any, cast

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint, ProgressBar, TQDMProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from nidaug.datamodules import FlowDataModule
from nidaug.errors import InputError
from nidaug.models.generative import AdversarialModule
from nidaug.training.callbacks import AtomicCheckpointIO, TimedCheckpoint

_PROGRESS_REFRESH_RATE = 16  # at the default of 1, short steps take a sixth longer
_VERBOSE_LOGGERS = (
    "lightning.pytorch.utilities.rank_zero",
    "lightning.fabric.utilities.rank_zero",
    "lightning.pytorch.accelerators.cuda",
    "lightning.pytorch.trainer.connectors",
)


def fit_stage(
    module: LightningModule,
    data: FlowDataModule,
    options: dict[str, Any],
    callbacks: list[Callback],
    create_loggers: Callable[[float], list[Logger]],
    checkpoint_path: Path | None,
    checkpoint_minutes: float,
) -> None:
    """Train `module` on `data`, or load its weights if an earlier attempt finished.

    Args:
        module: The module to train.
        data: Its data module.
        options: The arguments of the Trainer.
        callbacks: Added to those in `options`.
        create_loggers: Returns the loggers, given the number of epochs that are already done.
        checkpoint_path: Holds the whole state during training, and only the weights afterwards.
        checkpoint_minutes: The maximum interval between checkpoints.
    """
    if not options.get("enable_checkpointing", True):
        checkpoint_path = None
    if checkpoint_path:
        callbacks = [*callbacks, TimedCheckpoint(checkpoint_path, checkpoint_minutes)]
    resume_path = checkpoint_path if checkpoint_path and checkpoint_path.exists() else None
    checkpoint = torch.load(resume_path, "cpu", weights_only=True) if resume_path else {}
    if checkpoint and "optimizer_states" not in checkpoint:
        module.load_state_dict(checkpoint["state_dict"])
        create_loggers(inf)
        return
    with _silence_lightning():
        try:
            loggers = create_loggers(checkpoint.get("epoch", -1) + 1)
            trainer = _build_trainer(module, options, callbacks, loggers)
            trainer.fit(module.train(), datamodule=data, ckpt_path=resume_path, weights_only=True)
            if trainer.received_sigterm:
                raise SIGTERMException
        except SIGTERMException:  # its exit code would be 0
            raise SystemExit(128 + signal.SIGTERM) from None
        except MisconfigurationException as error:
            raise InputError(f"Invalid Trainer options: {error}") from error
        _load_best_weights(trainer, module)
        if checkpoint_path:
            trainer.save_checkpoint(checkpoint_path, weights_only=True)


def _build_trainer(
    module: LightningModule,
    options: dict[str, Any],
    callbacks: list[Callback],
    loggers: list[Logger],
) -> Trainer:
    plugins = [LightningEnvironment(), AtomicCheckpointIO()]  # one process, under Slurm too
    for key, defaults in {"callbacks": callbacks, "logger": loggers, "plugins": plugins}.items():
        extras = options.get(key) or []
        options[key] = [*cast(list, defaults), *(extras if isinstance(extras, list) else [extras])]
    has_checkpoint = any(isinstance(callback, Checkpoint) for callback in options["callbacks"])
    options.setdefault("enable_checkpointing", has_checkpoint)
    has_bar = any(isinstance(callback, ProgressBar) for callback in options["callbacks"])
    options["enable_progress_bar"] |= has_bar
    if options["enable_progress_bar"] and not has_bar:
        options["callbacks"].append(TQDMProgressBar(refresh_rate=_PROGRESS_REFRESH_RATE))
    if isinstance(module, AdversarialModule):
        clip_keys = [key for key in options if key.startswith("gradient_clip")]
        module.clip_options = {key: options.pop(key) for key in clip_keys}
    try:
        trainer = Trainer(**options)
    except (TypeError, ValueError) as error:
        raise InputError(f"Invalid Trainer options: {error}") from error
    if trainer.strategy.launcher is not None:
        raise InputError(
            f"trainer.strategy must use one process, got {type(trainer.strategy).__name__}: each "
            "process would run the whole job again. Spread a sweep's jobs instead, with "
            "launcher=gpu or launcher=slurm."
        )
    return trainer


def _load_best_weights(trainer: Trainer, module: LightningModule) -> None:
    """Load the weights that a ModelCheckpoint with a monitor selected, if there is one."""
    for callback in trainer.checkpoint_callbacks:
        if isinstance(callback, ModelCheckpoint) and callback.monitor and callback.best_model_path:
            checkpoint = torch.load(callback.best_model_path, "cpu", weights_only=True)
            module.load_state_dict(checkpoint["state_dict"])
            return


@contextmanager
def _silence_lightning() -> Iterator[None]:
    """Hide Lightning's tips and device reports, which every stage would repeat."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _VERBOSE_LOGGERS)}
    try:
        for logger in levels:
            logger.setLevel(logging.WARNING)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
