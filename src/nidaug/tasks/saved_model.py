"""What `task=predict` and `task=suggest` share: a saved detector, and new flows for it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from nidaug.datasets.label_column import find_label_column
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.table_loader import open_table
from nidaug.detectors.base import Detector
from nidaug.detectors.loading import load_detector
from nidaug.errors import InputError
from nidaug.io.names import match_columns
from nidaug.io.reader import TableReader
from nidaug.io.scanner import TableScanner, validate_renamed_columns
from nidaug.io.sources import find_sources
from nidaug.tasks.job import Job
from nidaug.training.threads import limit_threads


@dataclass(frozen=True)
class SavedModel:
    """A loaded `detector`, and the `spec` by which to read the job's input."""

    detector: Detector
    spec: DataSpec

    @classmethod
    def from_job(cls, job: Job) -> Self:
        if not job.config["model"] or not job.config["input"]:
            raise InputError(
                f"task={job.config['task']} needs model=RUN_DIRECTORY/model and input=FILE."
            )
        detector = load_detector(Path(str(job.config["model"])).expanduser())
        limit_threads(job.config["trainer"]["threads"])
        spec = DataSpec.from_config(job.config["data"])
        if not spec.columns:  # the training columns apply only if this file has no header either
            spec = replace(spec, columns=detector.labelling_.headerless_columns, find_roles=False)
        return cls(detector, spec)

    @property
    def label_column(self) -> str:
        return self.spec.label or self.detector.labelling_.column or "label"

    def open_input(self, job: Job) -> TableScanner:
        scanner = open_table(find_sources(job.config["input"]), self.spec)
        validate_renamed_columns(scanner)
        return scanner

    def find_label_columns(self, scanner: TableScanner) -> list[str]:
        """Return the input's label column in a list, which is empty if it has none."""
        if self.spec.label or self.spec.labels or self.spec.label_from:
            return [find_label_column(scanner, self.spec)]
        return list(match_columns([self.detector.labelling_.column or ""], scanner.names).values())


def validate_new_columns(names: list[str], scanner: TableScanner) -> None:
    if conflicts := [name for name in names if name in scanner.names]:
        raise InputError(
            f"{scanner.display_name} already has the columns {conflicts}. Rename them, or use "
            "the original."
        )


def validate_no_labels(output: Path, label_column: str, exempt_column: str | None = None) -> None:
    """Raise if the file `output` holds labels, unless it also has the column `exempt_column`."""
    has_labels = False
    if output.is_file():
        with suppress(InputError):  # a file that is no table has no labels
            scanner = TableScanner(find_sources(output))
            columns = list(match_columns([label_column], scanner.names).values())
            if columns and exempt_column not in scanner.names:
                labels = TableReader(scanner, columns, text=columns).read_frame()
                has_labels = labels.notna().to_numpy().any()
    if has_labels:
        raise InputError(
            f"output={output} holds labels in {label_column!r}, and is not replaced. Choose "
            "another."
        )
