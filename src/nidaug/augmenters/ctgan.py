"""The CTGAN baseline, from the optional `ctgan` package."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from nidaug.augmenters.generator import Generator
from nidaug.encoding.rows import TrainingRows
from nidaug.errors import InputError
from nidaug.models.inference import measure_complexity
from nidaug.storage import stored
from nidaug.training.runtime import Runtime

_MAX_BATCHES = 20
_MIN_TRAINING_ROWS = 10  # ctgan fits 10 modes per column, and its critic packs 10 rows


@stored("ctgan", reserves="sample_pools_")
@dataclass(kw_only=True, eq=False, repr=False)
class CTGAN(Generator):
    """CTGAN with the defaults of the `ctgan` package, trained on the minority classes.

    Args:
        epochs: The number of training epochs.
        reserve: The number of rows per class that `fit` generates, and from which `sample` selects.
            These rows are saved instead of the model, which ctgan can save only as a pickle.
    """

    epochs: int = 300
    reserve: int = 30_000

    def _learn(self, rows: TrainingRows, runtime: Runtime) -> None:
        try:
            import ctgan
        except ImportError as error:
            raise InputError(
                "augmenter=ctgan requires the ctgan extra, which requires Python 3.14: "
                'pip install ".[ctgan]".'
            ) from error
        rows = rows.select_classes(self.target_indices_)
        table = pd.DataFrame(rows.cells).rename(columns=str)
        table = table.where(np.isfinite(table))  # ctgan accepts only finite values
        table = table.fillna(table.median()).fillna(0).assign(label=rows.labels)
        discrete_columns = [*table.columns[:-1][rows.schema.nominal], "label"]
        if len(table) < _MIN_TRAINING_ROWS:
            table = pd.concat([table] * _MIN_TRAINING_ROWS, ignore_index=True)

        model = ctgan.CTGAN(epochs=runtime.scale_by_schedule(self.epochs))
        model.set_device(runtime.device)
        model.set_random_state(self.seed_)
        with (
            runtime.fork_rng(self.seed_),  # ctgan seeds only the CPU
            runtime.logging("ctgan") as log,
            warnings.catch_warnings(action="ignore"),
        ):
            model.fit(table, discrete_columns)
            self.sample_pools_ = self._generate_sample_pools(model)
            for epoch, generator_loss, critic_loss in model.loss_values.to_numpy(float):
                if log:
                    losses = {"train/generator": generator_loss, "train/critic": critic_loss}
                    log(losses, int(epoch))
        generator = model._generator.cpu()
        noise = torch.zeros(1, generator.seq[0].fc.in_features)
        self.complexity_ = measure_complexity(generator, lambda: generator(noise))

    def _generate_sample_pools(self, model: Any) -> dict[int, np.ndarray]:
        """Sample `model` unconditionally, and group the rows by class.

        ctgan's conditional sampling is unusable. It applies the condition to the first discrete
        column, whichever is named, and batch normalization removes a condition shared by a batch.
        """
        batches: list[pd.DataFrame] = []
        counts = pd.Series(0, self.target_indices_)
        while counts.min() < self.reserve and len(batches) < _MAX_BATCHES:
            batches.append(model.sample(self.reserve))
            counts = counts.add(batches[-1]["label"].value_counts(), fill_value=0)
        rows = pd.concat(batches).to_numpy(float)
        return {
            index: rows[rows[:, -1] == index, :-1][: self.reserve] for index in self.target_indices_
        }

    def _draw(self, class_index: int, row_count: int, rng: np.random.Generator) -> np.ndarray:
        pool = self.sample_pools_[class_index]
        return pool[rng.permutation(len(pool))[:row_count]]

    def _format_shortfall(self, class_index: int, requested: int, generated: int) -> str:
        message = super()._format_shortfall(class_index, requested, generated)
        return f"{message} Try a larger reserve than {self.reserve:,}."
