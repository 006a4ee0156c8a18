"""Identifying rows that `task=suggest` selected: a biased sample, and so never test rows."""

import numpy as np

from nidaug.datasets.column_roles import GUESS_COLUMNS
from nidaug.io.metadata import FileMetadata
from nidaug.io.names import match_columns
from nidaug.io.scanner import TableScanner
from nidaug.io.spill import LazyFrame


def find_guess_columns(names: list[str]) -> list[str]:
    """Return those of the column `names` that only `task=suggest` writes."""
    return list(match_columns(GUESS_COLUMNS, names).values())


def get_primary_files(scan: TableScanner) -> list[FileMetadata]:
    """Return the files that define the columns of `scan`. Suggestion files may have extra ones."""
    return [file for file in scan.files if not find_guess_columns(file.names)] or scan.files


def find_suggested_rows(frame: LazyFrame) -> np.ndarray:
    """Return a mask of the rows of `frame` that have a value in a guess column."""
    masks = (frame[name].notna() for name in find_guess_columns(list(frame.columns)))
    return np.any([np.zeros(len(frame), dtype=bool), *masks], axis=0)
