"""Reading any supported table as a DataFrame."""

import os
from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from nidaug.datasets.column_roles import infer_role_from_name
from nidaug.errors import validate_choice
from nidaug.io.metadata import ReadOptions
from nidaug.io.reader import TableReader
from nidaug.io.scanner import TableScanner
from nidaug.io.sources import find_sources


def read_flows(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    categorical: Collection[str] = (),
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    quote: str | None = None,
    rename: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read a table or a sensor's log, plain or compressed. Dialect options are inferred if None.

    Args:
        path: A file, a directory or a glob pattern.
        columns: The column names of a file without a header.
        categorical: The columns to read as text.
        encoding: The text encoding.
        delimiter: The field separator.
        decimal: The decimal separator.
        quote: The quote character, or `"none"`.
        rename: The new name of each column to rename.

    Returns:
        The rows. `attrs["notes"]` lists what was inferred or removed.
    """
    options = ReadOptions(
        columns=columns,
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        quote=quote,
        rename=rename or {},
    )
    scan = TableScanner(find_sources(path), options)
    validate_choice("column", categorical, scan.names)
    scan.validate_required_columns(name for name in scan.names if not infer_role_from_name(name))
    frame = TableReader(scan, scan.names, text=categorical).read_frame()
    frame.attrs["notes"] = scan.get_diagnostics()
    return frame
