"""Active learning, simulated on a labelled table whose labels are the oracle."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from nidaug.datasets.flows import Dataset, Flows
from nidaug.datasets.sampling import subsample_per_group
from nidaug.errors import InputError, validate_choice, validate_positive
from nidaug.reporting.run_log import notes
from nidaug.tasks.pipeline import TrainingPipeline
from nidaug.tasks.run_context import RunContext

_MAX_POOL_ROWS_PER_RARE_CLASS = 150


@dataclass(frozen=True, kw_only=True)
class ActiveLearningSimulation:
    """The pool is half of the common classes' training rows, and rare rows that `data.cap` removed.

    Args:
        picks: `"suggested"` by the detector, or `"random"`.
        rounds: The number of labelling rounds.
        labels: The labels of each round, per rare class.
        rare_share: The rare rows' fraction of the pool. None takes up to 150 of each rare class.
    """

    picks: str
    rounds: int
    labels: int
    rare_share: float | None

    def __post_init__(self) -> None:
        validate_choice("replay.picks", [self.picks], ["suggested", "random"])
        validate_positive(**{"replay.rounds": self.rounds, "replay.labels": self.labels})
        if self.rare_share is not None and not 0 < self.rare_share < 1:
            raise InputError(f"replay.rare_share must be between 0 and 1, got {self.rare_share!r}.")

    def run(self, pipeline: TrainingPipeline, run: RunContext) -> dict[str, list[Any]]:
        """Label rows round by round, and make them the training set of the pipeline's dataset.

        Returns:
            The label count before each fit, and the recall of each fit but the run's final one.
        """
        dataset, rng = pipeline.dataset, np.random.default_rng([run.job.seed, 2])
        train, pool = self._split_pool(dataset, rng)
        label_counts, recalls, batch_size = [0], [], self.labels * len(dataset.rare)
        for index in range(self.rounds):
            detector = clone(pipeline.detector)
            round_pipeline = replace(
                pipeline, augmenter=clone(pipeline.augmenter), detector=detector
            )
            round_pipeline.fit(train, run.create_sub_run(f"round-{index}"))
            metrics = pipeline.predict_test_rows(detector).compute_metrics()
            recalls.append(metrics["rare_recall_at_budget"])
            if self.picks == "random":
                labelled = pool.take(indices := rng.permutation(len(pool))[:batch_size])
            else:
                labelled = pool.take(indices := detector.suggest(pool.features, batch_size))
                labelled = replace(labelled, suggested=labelled.table.index)
            train, pool = (
                train.concat(labelled),
                pool.take(np.delete(np.arange(len(pool)), indices)),
            )
            label_counts.append(label_counts[-1] + len(labelled))
        dataset.train = train
        notes.info(f"Labels spent on {self.picks} flows: {label_counts[-1]:,}.")
        return {"labels": label_counts, "rare_recall_at_budget": recalls}

    def _split_pool(self, dataset: Dataset, rng: np.random.Generator) -> tuple[Flows, Flows]:
        train, surplus = dataset.train, dataset.surplus
        if not surplus:
            raise InputError("replay needs rare rows in its pool, got none. Set a lower data.cap.")
        is_pooled = np.zeros(len(train), dtype=bool)
        codes = pd.factorize(train.labels)[0]
        is_pooled[subsample_per_group(codes, np.bincount(codes)[codes] // 2, rng)] = True
        is_pooled &= ~np.isin(train.labels, dataset.rare)
        rare_indices = subsample_per_group(surplus.labels, _MAX_POOL_ROWS_PER_RARE_CLASS, rng)
        if self.rare_share:
            rare_count = round(is_pooled.sum() * self.rare_share / (1 - self.rare_share))
            rare_indices = rng.permutation(rare_indices)[:rare_count]
        train, pool = train.partition(is_pooled)
        return train, pool.concat(surplus.take(rare_indices))
