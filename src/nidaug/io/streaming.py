"""Incremental scanning of standard input."""

import codecs
import os
import re
import signal
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from io import BytesIO
from itertools import chain
from pathlib import Path
from queue import Empty, Queue
from threading import Thread
from typing import IO

import pandas as pd

from nidaug.errors import InputError
from nidaug.io import limits
from nidaug.io.formats import json_lines, zeek
from nidaug.io.metadata import (
    NON_FLOW_RECORDS,
    TITLE_LINES,
    TRUNCATED_LINES,
    Chunk,
    EmptyFileError,
    ReadOptions,
    describe_unterminated_line,
)
from nidaug.io.names import match_columns
from nidaug.io.reader import TableReader
from nidaug.io.scanner import TableScanner, validate_renamed_columns
from nidaug.io.sources import Source

INVALID_LINES = "invalid lines"
_READ_BYTES = 1 << 16
_MAX_QUEUED_BLOCKS = 32
_POLL_SECONDS = 0.1
_RECENT_LINE_COUNT = 10_000


@dataclass
class StdinReader:
    """Iterates over standard input, yielding the complete lines available so far as UTF-8.

    Attributes:
        encoding: The encoding of standard input.
        signal: The number of the signal that stopped the iteration, or 0.
        is_truncated: Whether a signal caused an incomplete last line to be discarded.
        is_unterminated: Whether the latest line is the last one, and has no line terminator.
    """

    encoding: str = "utf-8"
    signal: int = 0
    is_truncated: bool = False
    is_unterminated: bool = False

    @contextmanager
    def handle_signals(self) -> Iterator[None]:
        """Treat SIGINT and SIGTERM as end of input, so that no output row is partly written."""
        with ExitStack() as stack:
            for signum in (signal.SIGINT, signal.SIGTERM):
                previous = signal.signal(signum, lambda signum, _: setattr(self, "signal", signum))
                stack.callback(signal.signal, signum, previous)
            yield

    def is_same_file(self, path: Path) -> bool:
        """Return whether standard input is redirected from the file at `path`."""
        with suppress(OSError):
            return os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat())
        return False

    def __iter__(self) -> Iterator[list[bytes]]:
        blocks, remainder = self._iter_blocks(), b""
        if codecs.lookup(self.encoding).name != "utf-8":
            blocks = map(str.encode, codecs.iterdecode(blocks, self.encoding, "replace"))
        for block in blocks:
            *lines, remainder = (remainder + block).split(b"\n")
            remainder = remainder[: limits.MAX_LINE_BYTES + 1]  # still fails the length check
            if lines:
                yield lines
        self.is_truncated = bool(remainder and self.signal)
        if remainder and not self.signal:
            self.is_unterminated = bool(remainder.strip()) and not remainder.endswith(b"\r")
            yield [remainder]

    def _iter_blocks(self) -> Iterator[bytes]:
        # Unbuffered: a daemon thread blocked in a buffered read crashes interpreter shutdown.
        stream = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        queue: Queue[bytes | OSError] = Queue(_MAX_QUEUED_BLOCKS)
        Thread(target=_enqueue_blocks, args=(queue, stream), daemon=True).start()
        while not self.signal:
            try:
                blocks = [queue.get(timeout=_POLL_SECONDS)]
            except Empty:
                continue
            blocks += [queue.get() for _ in range(queue.qsize())]
            yield b"".join(block for block in blocks if isinstance(block, bytes))
            if isinstance(blocks[-1], OSError):
                raise blocks[-1]
            if not blocks[-1]:
                return


def _enqueue_blocks(queue: Queue[bytes | OSError], stream: IO[bytes]) -> None:
    try:
        while block := stream.read(_READ_BYTES):
            queue.put(block)
        queue.put(b"")
    except OSError as error:
        queue.put(error)


@dataclass(frozen=True)
class _InMemorySource(Source):
    lines: list[bytes] = field(default_factory=list, compare=False)

    def open(self) -> AbstractContextManager[IO[bytes]]:  # type: ignore[override]
        return BytesIO(b"\n".join([*self.lines, b""]))


class StreamScanner(TableScanner):
    """A scanner whose passes yield only the latest lines of standard input.

    The constructor blocks until the header and the first row are available.

    Args:
        stdin: The source of the lines.
        options: Dialect overrides. The encoding is taken from `stdin`.
        warn: Called with a message for each skipped line and each absent JSON key.
    """

    is_streaming = True

    def __init__(
        self, stdin: StdinReader, options: ReadOptions, warn: Callable[[str], None]
    ) -> None:
        self.stdin, self.line_groups, self.warn = stdin, iter(stdin), warn
        self.buffer = _InMemorySource(Path("standard input"))
        self.first_lines = self._read_first_lines()
        self.is_json = json_lines.recognises(b"\n".join(self.first_lines).lstrip())
        self.total_removed: Counter[str] = Counter()
        self.reported_keys: set[str] = set()
        self.options = replace(options, encoding="utf-8")
        self.notes: list[str] = []
        self.files = []
        self.header_lines: list[bytes] = []
        if not self.is_json:
            self.buffer.lines[:] = [
                line.decode(errors="replace").encode() for line in self.first_lines
            ]
            try:
                super().__init__([self.buffer], self.options)
            except InputError as error:
                raise InputError(f"{error} `tail -n +1 -F` includes a log's header.") from error
            self.header_lines = self.first_lines[: self.metadata.header_line_count]

    def iter_frames(
        self, create_reader: Callable[[], TableReader]
    ) -> Iterator[tuple[Chunk, pd.DataFrame]]:
        """Parse each group of lines with `create_reader()`. Report and skip invalid lines."""
        if not self.is_json:
            validate_renamed_columns(self)
            create_reader()  # a feature absent from the header is fatal, not a per-line error
        line_number = len(self.header_lines) + 1
        recent_lines: deque[bytes] = deque(maxlen=_RECENT_LINE_COUNT)
        for lines in chain([self.first_lines[len(self.header_lines) :]], self.line_groups):
            recent_lines.extend(lines)
            if lines and self.stdin.is_unterminated:
                if self._is_truncated(recent_lines.pop(), list(recent_lines)):
                    self.total_removed[TRUNCATED_LINES] += 1
                    lines = lines[:-1]
                elif not self.is_json and self.metadata.is_delimited:
                    location = f"standard input, line {line_number + len(lines) - 1}"
                    self.warn(describe_unterminated_line(location))
            yield from self._parse_valid_lines(lines, line_number, create_reader)
            line_number += len(lines)

    def get_diagnostics(self) -> list[str]:
        """Return the notes and the removed-row counts of the entire stream."""
        self.removed_counts = self.total_removed + Counter(
            {TRUNCATED_LINES: self.stdin.is_truncated}
        )
        return super().get_diagnostics()

    def _report_absent_key(self, name: str) -> None:
        if name not in self.reported_keys:
            self.reported_keys.add(name)
            self.warn(f"Some lines lack the feature {name!r}, which is read as missing.")

    def _is_truncated(self, line: bytes, previous_lines: list[bytes]) -> bool:
        """Apply the format's test for files to `line`, the unterminated last line."""
        if self.is_json:
            return json_lines.is_truncated(line)
        return self.metadata.zeek_types is not None and zeek.is_truncated(
            line, previous_lines, self.metadata.delimiter.encode()
        )

    def _read_first_lines(self) -> list[bytes]:
        lines: list[bytes] = []
        for group in self.line_groups:
            lines += group
            lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
            non_blank = [line for line in lines if line.strip()]
            has_row = len(non_blank) > 1 and not non_blank[-1].startswith((b"#", b"//"))
            if has_row or (non_blank and json_lines.recognises(non_blank[0])):
                break
        if lines and lines[0].startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InputError("Standard input has a UTF-16 BOM. Set data.encoding=utf-16.")
        if not any(map(bytes.strip, lines)):
            raise EmptyFileError("Standard input ended before its first line.")
        return lines

    def _parse_valid_lines(
        self, lines: list[bytes], line_number: int, create_reader: Callable[[], TableReader]
    ) -> Iterator[tuple[Chunk, pd.DataFrame]]:
        """Parse `lines`. On an `InputError`, bisect them to isolate and skip the invalid lines."""
        self.buffer.lines[:] = [*self.header_lines, *lines]
        try:
            chunks = self._parse_buffer(create_reader)
        except InputError as error:
            if middle := len(lines) // 2:
                for half, offset in ((lines[:middle], 0), (lines[middle:], middle)):
                    yield from self._parse_valid_lines(half, line_number + offset, create_reader)
            else:
                self._skip_line(lines[0], line_number, error)
            return
        self.removed_counts.pop(TITLE_LINES, 0)
        self.total_removed += self.removed_counts
        yield from chunks

    def _parse_buffer(
        self, create_reader: Callable[[], TableReader]
    ) -> list[tuple[Chunk, pd.DataFrame]]:
        self.removed_counts = Counter()
        try:
            b"".join(self.buffer.lines[len(self.header_lines) :]).decode()
        except UnicodeDecodeError as error:
            raise InputError("It is not valid UTF-8. Set data.encoding.") from error
        try:
            if self.is_json:
                self._refresh_json_metadata()
            return list(create_reader())
        except EmptyFileError:
            if self.is_json and not self.removed_counts:
                self.removed_counts[NON_FLOW_RECORDS] = len(self.buffer.lines)
            return []

    def _refresh_json_metadata(self) -> None:
        """Detect the buffer's columns again, since each group of lines can have different keys."""
        if not all(map(json_lines.recognises, filter(None, map(bytes.strip, self.buffer.lines)))):
            raise InputError("It is not a JSON object.")
        previous_notes = self.notes
        super().__init__([self.buffer], self.options)
        self.notes = list(dict.fromkeys([*previous_notes, *self.notes]))

    def _skip_line(self, line: bytes, line_number: int, error: InputError) -> None:
        if not self.is_json and self._is_header(line):
            raise InputError(
                f"Line {line_number} is a header with different columns. Restart from that line."
            )
        self.total_removed[INVALID_LINES] += 1
        # The error's line number is relative to the buffer, so remove the location prefix.
        reason = re.sub(
            r"^standard input(, line \d+)?(: )?", lambda match: "" if match[2] else "it", str(error)
        )
        self.warn(f"Skipped line {line_number}: {reason}")

    def _is_header(self, line: bytes) -> bool:
        fields = line.decode(errors="replace").split(self.metadata.delimiter)
        return 2 * len(match_columns(self.names, fields)) > len(self.names)
