"""LightningDataModules: from files to batches of encoded rows."""

from nidaug.datamodules.batches import Batch, Batches
from nidaug.datamodules.flows import FlowDataModule
from nidaug.datamodules.preprocessor import DataShape

__all__ = ["Batch", "Batches", "DataShape", "FlowDataModule"]
