"""M2M-VAEGAN as a sampler. The method is in `models/m2m_vaegan`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nidaug.augmenters.base import FallbackWarning
from nidaug.augmenters.neural import ComposedGenerator
from nidaug.defaults import get_default
from nidaug.encoding.rows import TrainingRows
from nidaug.errors import InputError
from nidaug.models.m2m_vaegan.stages import stages
from nidaug.models.nodes import get_estimator_node
from nidaug.storage import stored
from nidaug.training.runtime import Runtime

_CONFIG = "augmenter/m2m_vaegan"


@stored("m2m_vaegan")
@dataclass(kw_only=True, eq=False, repr=False)
class M2MVAEGAN(ComposedGenerator):
    """A conditional VAE-GAN, pre-trained on majority attacks and fine-tuned with replay.

    Args:
        majority: The classes to pre-train on and replay. By default, every attack class that
            gets no new rows.
        encoding: `"vgm"` as in the paper, `"vgm_mixed"` for VGM with exact point masses and
            compressed tails, or `"minmax"` to switch VGM off.
        backbone, auxiliary_classifier, critic_steps, learning_rate: See `VAEGANModule`.
        pretrain: If false, only the fine-tuning stage runs.
        pretrain_epochs, finetune_epochs: The length of each stage.
        pretrain_rows, pretrain_batch_size, finetune_rows, finetune_batch_size: See `stages`.
        finetune_by_type: Also sample the attack types of each minority class equally often.
    """

    config_name = _CONFIG
    sampling_network = "decoder"

    majority: Sequence[Any] | None = None
    encoding: str = get_default(_CONFIG, "encoding")
    backbone: str = get_default(_CONFIG, "backbone")
    auxiliary_classifier: bool = get_default(_CONFIG, "auxiliary_classifier")
    pretrain: bool = get_default(_CONFIG, "pretrain")
    pretrain_rows: int = get_default(_CONFIG, "pretrain_rows")
    pretrain_epochs: int = get_default(_CONFIG, "pretrain_epochs")
    pretrain_batch_size: int = get_default(_CONFIG, "pretrain_batch_size")
    finetune_rows: int | None = get_default(_CONFIG, "finetune_rows")
    finetune_epochs: int = get_default(_CONFIG, "finetune_epochs")
    finetune_batch_size: int = get_default(_CONFIG, "finetune_batch_size")
    finetune_by_type: bool = get_default(_CONFIG, "finetune_by_type")
    critic_steps: int = get_default(_CONFIG, "critic_steps")
    learning_rate: float = get_default(_CONFIG, "learning_rate")

    def _learn(self, rows: TrainingRows, runtime: Runtime) -> None:
        rows = rows.select_classes([*self._list_majority_classes(), *self.target_indices_])
        data = self._create_datamodule(rows, **get_estimator_node(self, "datamodule"))
        stage_data = stages(
            data,
            rare=self.classes_[self.target_indices_].tolist(),
            pretrain_rows=self.pretrain_rows,
            pretrain_batch_size=self.pretrain_batch_size,
            finetune_rows=self.finetune_rows,
            finetune_batch_size=self.finetune_batch_size,
            by_type=self.finetune_by_type,
            seed=self.seed_,
        )
        if not self.pretrain:
            stage_data.pop("pretrain", None)
        elif "pretrain" not in stage_data:
            message = "Pre-training was skipped: there is no majority attack class."
            warnings.warn(message, FallbackWarning, stacklevel=2)
        epochs = {"pretrain": self.pretrain_epochs, "finetune": self.finetune_epochs}
        self._fit_module(
            data.shape, {name: (stage_data[name], epochs[name]) for name in stage_data}, runtime
        )

    def _list_majority_classes(self) -> list[int]:
        if normal := [name for name in self.majority or () if name in self.normal_classes_]:
            raise InputError(f"majority must list attack classes, but {normal[0]!r} is normal.")
        indices = (
            self._list_attack_classes()
            if self.majority is None
            else map(self._get_class_index, self.majority)
        )
        return [index for index in indices if index not in self.target_indices_]
