"""The data module of every network."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from pathlib import PurePath
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import torch
from lightning import LightningDataModule
from torch import Tensor

from nidaug.datamodules.batches import Batches, IndexSampler
from nidaug.datamodules.preprocessor import DataShape, Preprocessor, get_row_spec
from nidaug.datasets.download import fetch_official_files
from nidaug.datasets.preparation import prepare_dataset
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.splits import split_validation
from nidaug.datasets.table_loader import build_read_options
from nidaug.encoding.encoder import RowEncoder
from nidaug.encoding.rows import TrainingRows
from nidaug.errors import InputError, validate_positive
from nidaug.io.scanner import TableScanner
from nidaug.io.sources import PathPattern, find_sources

_EVALUATION_BATCH_SIZE = 512
_AUTO_VALIDATION_FRACTION = 0.2


class FlowDataModule(LightningDataModule):
    """Reads a table, splits it, fits an encoder on the training rows, and yields batches.

    A batch is encoded rows, shaped [batch, width], and their indices into `classes`.

    Args:
        path: Your flows, or your copy of a benchmark.
        label: The column that holds the classes.
        dataset: The name of a file in `conf/data`.
        encoding: `"minmax"`, `"log"`, `"quantile"`, `"vgm"` or `"vgm_mixed"`.
        generative: One-hot encode ports, and weight classes equally so that rare ones keep their
            modes. A classifier needs neither.
        batch_size: Rows per training batch.
        val_size: The fraction of the training rows to validate on. `"auto"` is 0.2.
        predict_path: The flows for `Trainer.predict`, by default the test rows.
        seed: Selects the validation rows.
        file_encoding: The key `data.encoding`.
        max_modes: The maximum number of VGM modes per column. By default the encoding's own.
        max_quantiles: The maximum number of quantiles per column under `"quantile"`.
        options: Any other key of `data`, such as `normal` or `test_path`.
    """

    def __init__(
        self,
        path: PathPattern | Sequence[PathPattern] | None = None,
        label: str | None = None,
        *,
        dataset: str = "table",
        encoding: str = "minmax",
        generative: bool = True,
        batch_size: int = 128,
        val_size: float | str = "auto",
        predict_path: str | os.PathLike[str] | None = None,
        seed: int = 0,
        file_encoding: str | None = None,
        max_modes: int | None = None,
        max_quantiles: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        validate_positive(batch_size=batch_size)
        path, predict_path = _to_plain_value(path), _to_plain_value(predict_path)
        options = {key: _to_plain_value(value) for key, value in options.items()}
        self.save_hyperparameters()
        arguments = {"path": path, "label": label, "encoding": file_encoding, "val_size": val_size}
        self.options = {
            key: value for key, value in arguments.items() if value is not None
        } | options
        self.batch_size = batch_size
        self.epoch_rows: int | None = None
        self.sample_indices: IndexSampler = torch.randperm
        self.splits: dict[str, TrainingRows] = {}
        self.normal: list[Any] = []
        self.rare: list[Any] = []
        self.majority: list[Any] | None = None
        self._preprocessor: Preprocessor | None = None

    @classmethod
    def from_rows(
        cls,
        rows: TrainingRows,
        *,
        normal: Sequence[Any] = (),
        rare: Sequence[Any] = (),
        **options: Any,
    ) -> Self:
        """Return a data module of `rows` and their validation rows, arguments their class roles."""
        data = cls(**options)
        data.normal, data.rare = list(normal), list(rare)
        data._fit_preprocessor(rows)
        return data.copy_with_splits(rows, rows.validation)

    def prepare_data(self) -> None:
        if self._preprocessor is None and (spec := self._spec).official and not spec.path:
            fetch_official_files(spec.official)

    def setup(self, stage: str = "fit") -> None:
        if self.splits or (
            stage == "predict" and self._preprocessor and self.hparams["predict_path"]
        ):
            return
        spec, seed = self._spec, self.hparams["seed"]
        dataset = prepare_dataset(spec, seed)
        self.normal, self.rare, self.majority = (
            dataset.detector_normal,
            dataset.rare,
            dataset.majority,
        )
        # A Trainer's callbacks are unknown here, so "auto" assumes that one monitors the rows.
        fraction = _AUTO_VALIDATION_FRACTION if spec.val_size == "auto" else float(spec.val_size)
        splits = *split_validation(dataset.train, fraction, seed), dataset.test
        train, validation, test = map(dataset.to_detector_classes, splits)
        if self._preprocessor is None:
            self._fit_preprocessor(
                TrainingRows.from_table(train.features, train.labels, nominal=train.ports)
            )
        self.splits = {
            name: self.preprocessor.convert_rows(flows.features, flows.labels)
            for name, flows in {"train": train, "val": validation, "test": test}.items()
        }
        self.splits["train"] = replace(self.splits["train"], groups=pd.factorize(train.types)[0])

    def train_dataloader(self) -> Batches:
        if (self.rows.labels == len(self.classes)).any():
            raise InputError(
                f"The training rows must have only the encoder's classes {self.classes.tolist()}."
            )
        return self._create_batches(
            self.rows, self.batch_size, self.epoch_rows, self.sample_indices
        )

    def val_dataloader(self) -> Batches | list[Batches]:
        return self._create_batches(self.splits["val"]) if len(self.splits["val"]) else []

    def test_dataloader(self) -> Batches:
        return self._create_batches(self.splits["test"])

    def predict_dataloader(self) -> Batches:
        if not (path := self.hparams["predict_path"]):
            return self.test_dataloader()
        scanner = TableScanner(find_sources(path), build_read_options(self._spec))
        return self._create_batches(
            self.preprocessor.convert_rows(
                self.preprocessor.schema.create_reader(scanner).read_frame()
            )
        )

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch  # it is already on the device

    def state_dict(self) -> dict[str, Any]:
        return self.preprocessor.to_state()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the preprocessor. This follows `setup`, so the rows may be converted again."""
        previous, self._preprocessor = self._preprocessor, Preprocessor.from_state(state_dict)
        if previous and previous.checksum != self._preprocessor.checksum:
            self.splits = {}
            self.setup()

    def copy_with_splits(
        self,
        train: TrainingRows,
        val: TrainingRows | None,
        *,
        batch_size: int | None = None,
        epoch_rows: int | None = None,
        sample_indices: IndexSampler = torch.randperm,
    ) -> Self:
        """Return a copy with the same encoder and other rows, and epochs of `epoch_rows`."""
        datamodule = copy.copy(self)
        datamodule.splits = self.splits | {"train": train, "val": val or train.take(np.arange(0))}
        datamodule.batch_size = self.batch_size if batch_size is None else batch_size
        datamodule.epoch_rows, datamodule.sample_indices = epoch_rows, sample_indices
        return datamodule

    def decode(self, encoded: Tensor) -> pd.DataFrame:
        """Return `encoded` rows in the table's own columns and units."""
        rng, schema = np.random.default_rng(self.hparams["seed"]), self.preprocessor.schema
        feature_matrix = self.encoder.decode(encoded.detach().float().cpu().numpy(), rng)
        return schema.to_frame(schema.clip_and_round(feature_matrix))

    @property
    def rows(self) -> TrainingRows:
        """The training rows. Like `preprocessor`, this sets the data module up if nothing has."""
        self.setup()
        return self.splits["train"]

    @property
    def preprocessor(self) -> Preprocessor:
        if self._preprocessor is None:
            self.setup()
        return cast(Preprocessor, self._preprocessor)

    @property
    def encoder(self) -> RowEncoder:
        return self.preprocessor.encoder

    @property
    def classes(self) -> np.ndarray:
        return self.preprocessor.classes

    @property
    def batch_count(self) -> int:
        return ceil((self.epoch_rows or len(self.rows)) / self.batch_size)

    @property
    def shape(self) -> DataShape:
        counts = self.rows.counts
        return {
            **get_row_spec(self.encoder),
            "classes": list(counts),
            "counts": list(counts.values()),
            "normal": self.preprocessor.get_class_indices(self.normal),
            "rare": self.preprocessor.get_class_indices(self.rare),
            "checksum": self.preprocessor.checksum,
        }

    @property
    def _spec(self) -> DataSpec:
        return DataSpec.from_name(self.hparams["dataset"], **self.options)

    def _fit_preprocessor(self, rows: TrainingRows) -> None:
        names = "encoding", "generative", "max_modes", "max_quantiles"
        self._preprocessor = Preprocessor.fit(rows, **{name: self.hparams[name] for name in names})

    def _create_batches(
        self,
        rows: TrainingRows,
        batch_size: int = _EVALUATION_BATCH_SIZE,
        epoch_rows: int | None = None,
        sample_indices: IndexSampler = torch.arange,
    ) -> Batches:
        device = self.trainer.strategy.root_device if self.trainer else None
        encoded = torch.as_tensor(self.encoder.encode(rows.cells), device=device)
        labels = torch.tensor(rows.labels, dtype=torch.long, device=device)
        return Batches(encoded, labels, batch_size, epoch_rows or len(rows), sample_indices)


def _to_plain_value(value: Any) -> Any:
    """Convert paths to strings, since a checkpoint that holds a Path does not load safely."""
    if isinstance(value, list | tuple):
        return list(map(_to_plain_value, value))
    return str(value) if isinstance(value, PurePath) else value
