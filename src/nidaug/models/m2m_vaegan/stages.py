"""The data of the two stages: majority attacks first, then rare ones with a replay of those."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nidaug.datamodules import FlowDataModule
from nidaug.datamodules.batches import IndexSampler, create_weighted_sampler
from nidaug.datasets.sampling import compute_type_weights, subsample_per_group
from nidaug.defaults import get_default
from nidaug.errors import InputError, validate_positive

_CONFIG = "augmenter/m2m_vaegan"
_MAX_VALIDATION_ROWS_PER_CLASS = 256


def stages(
    data: FlowDataModule,
    *,
    rare: list[Any] | None = None,
    majority: list[Any] | None = None,
    pretrain_rows: int = get_default(_CONFIG, "pretrain_rows"),
    pretrain_batch_size: int | None = None,
    finetune_rows: int | None = get_default(_CONFIG, "finetune_rows"),
    finetune_batch_size: int | None = None,
    by_type: bool = False,
    seed: int = 0,
) -> dict[str, FlowDataModule]:
    """Return a data module for `pretrain`, if there are majority attacks, and one for `finetune`.

    Args:
        data: The data module whose encoder and rows both stages share.
        rare: The classes to fine-tune on, by default the dataset's.
        majority: The classes to pre-train on and replay: by default the dataset's, or else every
            other attack class.
        pretrain_rows: The maximum number of majority rows.
        pretrain_batch_size: By default that of `data`.
        finetune_rows: Rows per fine-tuning epoch, with the rare classes sampled equally often.
            `None` is the paper's epoch: every rare row once, and as many replayed rows.
        finetune_batch_size: By default that of `data`.
        by_type: Also sample the attack types of each rare class equally often.
        seed: Selects the majority rows and the validation rows.
    """
    validate_positive(pretrain_rows=pretrain_rows)
    rows, validation = data.rows, data.splits["val"]
    rare = data.rare if rare is None else rare
    if not (rare_classes := data.preprocessor.get_class_indices(rare)):
        raise InputError(f"rare must name at least one training class to fine-tune on, got {rare}.")
    majority = data.majority if majority is None else majority
    if majority is None:
        majority = [name for name in data.classes.tolist() if name not in data.normal]
    majority_classes = [
        index
        for index in data.preprocessor.get_class_indices(majority)
        if index not in rare_classes
    ]

    rng = np.random.default_rng(seed)
    rare_indices = np.flatnonzero(np.isin(rows.labels, rare_classes))
    replay_indices = np.flatnonzero(np.isin(rows.labels, majority_classes))
    replay_indices = rng.permutation(replay_indices)[:pretrain_rows]
    validation = validation.take(
        subsample_per_group(validation.labels, _MAX_VALIDATION_ROWS_PER_CLASS, rng)
    )

    types = rows.groups if by_type else rows.labels
    weights = compute_type_weights(rows.labels[rare_indices], types[rare_indices])
    sample_rare = create_weighted_sampler(weights) if finetune_rows else torch.randperm
    finetuning = data.copy_with_splits(
        rows.take(np.append(rare_indices, replay_indices)),
        validation.select_classes(rare_classes) or validation.select_classes(majority_classes),
        batch_size=finetune_batch_size,
        epoch_rows=finetune_rows or len(rare_indices) * (2 if len(replay_indices) else 1),
        sample_indices=partial(
            _sample_with_replay, sample_rare, len(rare_indices), len(replay_indices)
        ),
    )
    if not len(replay_indices):
        return {"finetune": finetuning}
    pretraining = data.copy_with_splits(
        rows.take(replay_indices),
        validation.select_classes(majority_classes),
        batch_size=pretrain_batch_size,
    )
    return {"pretrain": pretraining, "finetune": finetuning}


def _sample_with_replay(
    sample_rare: IndexSampler, rare_count: int, replay_count: int, size: int
) -> Tensor:
    """Return `size` shuffled indices: half of rare rows, half of the replayed rows after them."""
    indices = sample_rare(size // 2 if replay_count else size)
    if replay_count:
        replayed = rare_count + torch.randint(replay_count, (size - len(indices),))
        indices = torch.cat([indices, replayed])
    return indices[torch.randperm(size)]
