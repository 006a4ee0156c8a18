"""Table output that preserves the input's raw values and dialect."""

import csv
import gzip
import io
import json
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from math import isnan
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from nidaug.errors import InputError
from nidaug.files import write_atomically
from nidaug.io.escaping import escape_formula_column
from nidaug.io.limits import MAX_LINE_BYTES
from nidaug.io.metadata import FileMetadata
from nidaug.io.output_types import cast_column, infer_output_types
from nidaug.io.scanner import TableScanner
from nidaug.io.sources import PARQUET_SUFFIXES, STDIO_PATH

BatchWriter = Callable[[dict[str, pa.Array]], None]
_ROWS_PER_WRITE = 65_536
_ZEEK_PREAMBLE = "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n"
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_TEXT_SUFFIXES: tuple[str, ...] = (".csv", ".tsv", ".txt", *_JSON_SUFFIXES)
_BINARY_SUFFIXES = (*(f"{suffix}.gz" for suffix in _TEXT_SUFFIXES), ".zip", *PARQUET_SUFFIXES)


def validate_output(output: Path, scanner: TableScanner) -> None:
    """Raise if the table of `scanner` cannot be written to `output`."""
    suffixes, formats = _TEXT_SUFFIXES, ".csv, .tsv or .jsonl"
    if not scanner.is_streaming:
        suffixes, formats = suffixes + _BINARY_SUFFIXES, ".csv, .tsv, .jsonl, .gz, .zip or .parquet"
    is_supported = not output.is_dir() and output.name.lower().endswith(suffixes)
    if not is_supported and str(output) != STDIO_PATH:
        raise InputError(f"output must be a {formats} file, got {output}.")
    _resolve_decimal_separator(scanner)


@contextmanager
def open_table_writer(
    output: Path,
    scanner: TableScanner,
    numeric: Collection[str],
    source_names: Mapping[str, str] = {},
    *,
    escape_formulas: bool = False,
) -> Iterator[BatchWriter]:
    """Yield a function that writes one batch, given as a mapping from column name to values.

    A file is replaced atomically on exit. With a streaming input or standard output, each batch
    is flushed immediately instead. A stream appends to an existing file with the same columns.

    Args:
        output: A path whose extension selects the format, or `-` to write the input's format to
            standard output.
        scanner: The input table, which determines the dialect and the column types.
        numeric: The numeric columns, for Parquet and JSON output.
        source_names: The output name of each renamed column.
        escape_formulas: Whether to escape spreadsheet formulas in a CSV or TSV file.
    """
    file_name, is_stdout = output.name.lower(), str(output) == STDIO_PATH
    has_json_suffix = file_name.removesuffix(".gz").endswith(_JSON_SUFFIXES)
    is_json = scanner.metadata.is_sparse if is_stdout else has_json_suffix
    is_parquet = file_name.endswith(PARQUET_SUFFIXES)
    initial_types = infer_output_types(scanner, numeric) if is_json or is_parquet else {}
    delimiter = _choose_delimiter(file_name, scanner)
    is_appending = scanner.is_streaming and output.is_file() and output.stat().st_size > 0
    header = (
        _read_header(output, None if is_json else delimiter)
        if is_appending and not is_stdout
        else []
    )
    with ExitStack() as stack:
        if is_stdout:
            stream = sys.stdout.buffer
        elif scanner.is_streaming:
            output.parent.mkdir(parents=True, exist_ok=True)
            stream = stack.enter_context(output.open("ab"))
        else:
            stream = _open_stream(stack.enter_context(write_atomically(output)), stack)
        if is_parquet:
            write_batch = _make_parquet_writer(stream, stack)
        elif is_json:
            write_batch = _make_json_writer(stream)
        elif is_stdout and scanner.metadata.zeek_types is not None:
            write_batch = _make_zeek_writer(stream, scanner.metadata)
        else:
            write_batch = _make_csv_writer(
                stream, delimiter, list(header), scanner, escape_formulas and not is_stdout
            )

        def cast_and_write(columns: dict[str, pa.Array]) -> None:
            if header:  # the first batch to append
                # JSON lines differ in their keys, other than the features and the added columns.
                required = [
                    source_names.get(name, name)
                    for name in columns
                    if not scanner.metadata.is_sparse
                    or name in numeric
                    or name not in scanner.names
                ]
                _validate_header(output, header, required, scanner.metadata.is_sparse)
                stream.write(_get_missing_terminator(output))
                header.clear()
            if initial_types:
                types = (
                    infer_output_types(scanner, numeric) if scanner.is_streaming else initial_types
                )
                decimal, nulls = (
                    _resolve_decimal_separator(scanner),
                    scanner.metadata.sensor.missing,
                )
                columns = {
                    name: cast_column(values, types.get(name, values.type), decimal, nulls)
                    for name, values in columns.items()
                }
            write_batch({source_names.get(name, name): values for name, values in columns.items()})
            if is_stdout or scanner.is_streaming:
                stream.flush()

        yield cast_and_write
        _resolve_decimal_separator(scanner)  # a conflict may appear only in a file's last rows


def write_csv(path: Path, columns: Mapping[str, Any]) -> None:
    """Atomically write `columns` to `path` as standard CSV, with formulas escaped."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        stream.write(_format_header(columns, ","))
        for start in range(0, len(next(iter(columns.values()))), _ROWS_PER_WRITE):
            rows = slice(start, start + _ROWS_PER_WRITE)
            batch = pa.record_batch({name: values[rows] for name, values in columns.items()})
            stream.write(_format_rows(batch, ",", escape_formulas=True))


def _resolve_decimal_separator(scanner: TableScanner) -> str:
    """Return the files' decimal separator. They must agree, since raw values are copied as is."""
    file_names = {
        metadata.decimal: metadata.source.name
        for metadata in scanner.files
        if metadata.decimal and metadata.location_unit == "line"
    }
    if len(file_names) > 1:
        raise InputError(
            f"{file_names['.']} has decimal points and {file_names[',']} has decimal commas, but "
            "an output needs one decimal separator. Convert one file, or process them separately."
        )
    return next(iter(file_names), ".")


def _open_stream(path: Path, stack: ExitStack) -> Any:
    stream = stack.enter_context(path.open("wb"))
    if path.suffix.lower() == ".gz":
        return stack.enter_context(gzip.GzipFile(fileobj=stream, mode="wb", compresslevel=3))
    if path.suffix.lower() == ".zip":  # fsspec's zip codec cannot write a member over 2 GiB
        archive = stack.enter_context(ZipFile(stream, "w", ZIP_DEFLATED))
        member = path.stem if path.stem.lower().endswith((".csv", ".tsv")) else f"{path.stem}.csv"
        return stack.enter_context(archive.open(member, "w", force_zip64=True))
    return stream


def _choose_delimiter(file_name: str, scanner: TableScanner) -> str:
    """Return the input's delimiter, unless the last extension of `file_name` contradicts it."""
    suffix, delimiter = (
        Path(file_name.removesuffix(".gz").removesuffix(".zip")).suffix,
        scanner.metadata.delimiter,
    )
    if suffix == ".tsv":
        return "\t"
    return "," if suffix == ".csv" and delimiter.isspace() else delimiter


def _read_header(path: Path, delimiter: str | None) -> list[str]:
    """Return the column names in the first line of `path`, which is JSON if `delimiter` is None."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
        line = stream.readline(MAX_LINE_BYTES)
    with suppress(ValueError, TypeError, csv.Error):
        names = next(csv.reader([line], delimiter=delimiter)) if delimiter else json.loads(line)
        return list(names) or [line]
    return [line]


def _validate_header(
    output: Path, header: list[str], required: list[str], allow_extra: bool
) -> None:
    missing = [name for name in required if name not in header]
    extra = [] if allow_extra else [name[:60] for name in header if name not in required]
    if missing or extra:
        raise InputError(
            f"A stream appends to output={output}, but that file has other columns: it lacks "
            f"{missing[:20]}, and also has {extra[:20]}. Move it, or choose another output."
        )


def _get_missing_terminator(path: Path) -> bytes:
    with path.open("rb") as stream:
        stream.seek(-1, io.SEEK_END)
        return b"" if stream.read() == b"\n" else b"\n"


def _make_csv_writer(
    stream: IO[bytes],
    delimiter: str,
    header: list[str],
    scanner: TableScanner,
    escape_formulas: bool,
) -> BatchWriter:
    """Return a writer in the input's dialect. `header` is the one that `stream` has, if any."""

    def write_batch(columns: dict[str, pa.Array]) -> None:
        if not header:
            stream.write(_format_header(columns, delimiter))
            header.extend(columns)
        if list(columns) != header:  # the keys of a JSON stream can vary between batches
            if new_keys := [key for key in columns if key not in header]:
                warnings.warn(
                    f"Dropped the keys {new_keys}, which first appeared after the header was "
                    "written. A .jsonl output keeps them.",
                    stacklevel=2,
                )
            null_column = pa.nulls(len(next(iter(columns.values()))), pa.string())
            columns = {key: columns.get(key, null_column) for key in header}
        if _resolve_decimal_separator(scanner) == ",":
            columns = {name: _to_decimal_commas(values) for name, values in columns.items()}
        stream.write(_format_rows(pa.record_batch(columns), delimiter, escape_formulas))

    return write_batch


def _make_zeek_writer(stream: IO[bytes], metadata: FileMetadata) -> BatchWriter:
    """Return a writer of Zeek's log format, which has no quoting and writes null as a dash."""
    has_header = False

    def write_batch(columns: dict[str, pa.Array]) -> None:
        nonlocal has_header
        if not has_header:
            is_float = (pa.types.is_floating(values.type) for values in columns.values())
            types = ["double" if flag else "string" for flag in is_float]
            types[: len(metadata.zeek_types or ())] = metadata.zeek_types or ()
            header = "\t".join(["#fields", *columns]), "\t".join(["#types", *types]), ""
            stream.write((_ZEEK_PREAMBLE + "\n".join(header)).encode())
            has_header = True
        fields = (
            pc.replace_substring_regex(values.cast(pa.string()), "[\t\r\n]", " ").fill_null("-")
            for values in columns.values()
        )
        lines = pc.binary_join_element_wise(*fields, "\t").to_pylist()
        stream.write("".join(f"{line}\n" for line in lines).encode())

    return write_batch


def _make_parquet_writer(stream: IO[bytes], stack: ExitStack) -> BatchWriter:
    writer = None

    def write_batch(columns: dict[str, pa.Array]) -> None:
        nonlocal writer
        batch = pa.record_batch(columns)
        writer = writer or stack.enter_context(pyarrow.parquet.ParquetWriter(stream, batch.schema))
        writer.write_batch(batch)

    return write_batch


def _make_json_writer(stream: IO[bytes]) -> BatchWriter:
    """Return a writer of flat JSON lines, with NaN as null and infinities as strings."""

    def write_batch(columns: dict[str, pa.Array]) -> None:
        value_lists = [array.to_pylist() for array in columns.values()]
        for array, values in zip(columns.values(), value_lists, strict=True):
            if pa.types.is_floating(array.type):
                for index in pc.indices_nonzero(pc.invert(pc.is_finite(array))).to_pylist():
                    values[index] = None if isnan(values[index]) else json.dumps(values[index])
        encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
        records = (dict(zip(columns, row, strict=True)) for row in zip(*value_lists, strict=True))
        stream.write("".join(f"{encode(record)}\n" for record in records).encode())

    return write_batch


def _format_header(names: Iterable[str], delimiter: str) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator="\n").writerow(names)
    return buffer.getvalue().encode()


def _format_rows(batch: pa.RecordBatch, delimiter: str, escape_formulas: bool) -> pa.Buffer:
    """Serialize `batch` unquoted if possible. Arrow quotes either all strings or none."""
    if escape_formulas:
        batch = pa.record_batch(list(map(escape_formula_column, batch.columns)), batch.schema.names)

    def serialize_batch(quoting_style: str) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=delimiter, quoting_style=quoting_style
        )
        pyarrow.csv.write_csv(batch, sink, options)
        return sink.getvalue()

    try:
        return serialize_batch("none")
    except pa.ArrowInvalid:
        return serialize_batch("needed")


def _to_decimal_commas(values: pa.Array) -> pa.Array:
    is_float = pa.types.is_floating(values.type)
    return pc.replace_substring(values.cast(pa.string()), ".", ",") if is_float else values
