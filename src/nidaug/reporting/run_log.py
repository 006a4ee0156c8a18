"""A run's notes, which record what it decided, and the duration of its steps."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

notes = logging.getLogger("nidaug.notes")


@contextmanager
def record_notes(path: Path) -> Iterator[list[str]]:
    """Write the block's `notes` and logged warnings to `path`, and to the yielded list."""
    messages: list[str] = []

    def collect_note(record: logging.LogRecord) -> bool:
        if is_note := record.name == notes.name or record.levelno >= logging.WARNING:
            messages.append(record.getMessage())
        return is_note

    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)  # a backup may be a hard link to it
    with closing(logging.FileHandler(path, encoding="utf-8")) as handler:
        handler.addFilter(collect_note)
        logging.getLogger("nidaug").addHandler(handler)
        try:
            yield messages
        finally:
            logging.getLogger("nidaug").removeHandler(handler)


@contextmanager
def capture_warnings(category: type[Warning]) -> Iterator[list[str]]:
    """Yield a list that has the block's warnings of `category` once it ends. Others are shown."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=category) as records:
        yield messages
    for record in records or ():
        if issubclass(record.category, category):
            messages.append(str(record.message))
        else:
            warnings.showwarning(record.message, record.category, record.filename, record.lineno)


@contextmanager
def note_warnings(category: type[Warning]) -> Iterator[list[str]]:
    """Capture the block's warnings of `category`, and add them to `notes`."""
    with capture_warnings(category) as messages:
        yield messages
    for message in messages:
        notes.info(message)


@dataclass
class Timer:
    """The `seconds` that each step of a run took."""

    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def measure(self, step: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self.seconds[step] = round(time.perf_counter() - start_time, 2)
