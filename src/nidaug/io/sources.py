"""Resolution of paths, directories, globs and zip archives to readable input files."""

import codecs
import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import infer_compression

from nidaug.errors import InputError
from nidaug.io.limits import validate_compression_ratio, validate_line_length

PathPattern = str | os.PathLike[str]
STDIO_PATH = "-"
PARQUET_SUFFIXES = (".parquet", ".pq")
_READ_BYTES = 1 << 20
_TABLE_EXTENSIONS = (
    "csv|tsv|txt|log|labeled|jsonl?|ndjson|arff|binetflow|parquet|pq|feather|arrow|zip|gz"
)
_COMPRESSION_EXTENSIONS = "gz|bz2|xz|zst"
# No extension or a table's, then an optional log-rotation suffix and compression extension.
_TABLE_FILE_NAME = re.compile(
    rf"([^.]*|.*\.({_TABLE_EXTENSIONS}))([.-][\d._-]+)?(\.({_COMPRESSION_EXTENSIONS}))?"
)
_IGNORED_PREFIXES = (".", "~$", "readme", "license", "thumbs.db", "desktop.ini")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods")


@dataclass(frozen=True)
class Source:
    """One input file.

    Attributes:
        path: The path of the file, or of the zip archive that contains it.
        member: The file's name within the zip archive.
        is_table: False for a directory or archive entry whose extension is not a table's.
    """

    path: Path
    member: str | None = None
    is_table: bool = field(default=True, compare=False)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

    @property
    def stem(self) -> str:
        """The name without its extensions and log-rotation suffix. Other dots are kept."""
        extension = rf"\.({_TABLE_EXTENSIONS}|{_COMPRESSION_EXTENSIONS}|pcap(ng)?)([.-][\d._-]+)?"
        return re.sub(rf"(?i)({extension})+$", "", self.name)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the file or zip member, without decompressing it by its own extension."""
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
            if self.member:
                archive = stack.enter_context(ZipFile(stream))
                entry = archive.getinfo(self.member)
                validate_compression_ratio(self.name, entry.file_size, entry.compress_size)
                stream = stack.enter_context(archive.open(entry))
            yield stream

    def iter_blocks(self, block_bytes: int = _READ_BYTES) -> Iterator[bytes]:
        """Yield decompressed blocks, enforcing the compression-ratio and line-length limits."""
        with self.open() as raw_stream:
            stream = _open_decompressor(raw_stream, self.name.lower())
            total_bytes = line_bytes = 0
            while block := stream.read(block_bytes):
                end = block.rfind(b"\n") if b"\n" in block else block.rfind(b"\r")
                line_bytes = line_bytes + len(block) if end < 0 else len(block) - end
                total_bytes += len(block)
                validate_line_length(self.name, line_bytes)
                validate_compression_ratio(self.name, total_bytes, raw_stream.tell())
                yield block

    def iter_line_blocks(self, encoding: str, block_bytes: int = _READ_BYTES) -> Iterator[bytes]:
        """Yield blocks of complete lines as UTF-8. Only the last line may lack a line break."""
        blocks = self.iter_blocks(block_bytes)
        if codecs.lookup(encoding).name != "utf-8":
            blocks = map(str.encode, codecs.iterdecode(blocks, encoding))
        remainder = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
        for block in blocks:
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if end:
                yield remainder + block[:end]
            remainder = block[end:] if end else remainder + block
        if remainder:
            yield remainder


def find_sources(patterns: PathPattern | Sequence[PathPattern]) -> list[Source]:
    """Return the unique files that `patterns` match, in pattern order and then sorted by path."""
    pattern_list = patterns if isinstance(patterns, list | tuple) else [patterns]
    if not pattern_list:
        raise InputError(f"The list of input files must not be empty, got {patterns!r}.")
    sources = (source for pattern in pattern_list for source in _expand_pattern(pattern))
    return list(dict.fromkeys(sources))


def _open_decompressor(stream: IO[bytes], file_name: str) -> Any:
    if file_name.endswith((".zst", ".zstd")):  # fsspec's codec depends on the Python version
        return pa.CompressedInputStream(stream, "zstd")
    compression = infer_compression(file_name)
    # fsspec would silently read only the first member of a nested zip archive.
    return stream if compression == "zip" else compr[compression](stream, mode="rb")


def _expand_pattern(pattern: Any) -> list[Source]:
    path = Path(str(pattern)).expanduser()
    if path.is_dir():
        sources = _classify_entries([Source(file) for file in path.iterdir() if file.is_file()])
    elif path.exists():
        sources = [Source(path)]
    else:
        # Unlike the globs of pathlib and fsspec, this one excludes hidden files such as `._a.csv`.
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207
        if not (sources := [Source(Path(name)) for name in matches if Path(name).is_file()]):
            raise InputError(f"There is no file at {path}.")
    sources.sort(key=lambda source: str(source.path))
    sources = [member for source in sources for member in _expand_archive(source)]
    if not any(source.is_table for source in sources):
        raise InputError(
            f"{path} contains no .csv, .tsv, .log, .json, .arff, .parquet or .feather file."
        )
    return sources


def _classify_entries(sources: list[Source]) -> list[Source]:
    """Drop hidden and documentation files, and set `is_table` on the others by file name."""
    return [
        replace(source, is_table=_TABLE_FILE_NAME.fullmatch(source.name.lower()) is not None)
        for source in sources
        if not source.name.lower().startswith(_IGNORED_PREFIXES)
    ]


def _expand_archive(source: Source) -> list[Source]:
    path = source.path
    if source.is_table and path.suffix.lower() in _SPREADSHEET_SUFFIXES:
        raise InputError(f"{path} is a spreadsheet, which is not supported. Save it as CSV.")
    if path.suffix.lower() != ".zip":
        return [source]
    try:
        with ZipFile(path) as archive:
            members = sorted(name for name in archive.namelist() if not name.endswith("/"))
    except BadZipFile as error:
        raise InputError(f"{path} is not a valid zip archive: {error}.") from error
    return _classify_entries([Source(path, member) for member in members])
