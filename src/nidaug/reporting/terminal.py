"""The terminal output of the command line."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.logging import RichHandler
from rich.table import Column, Table
from rich.text import Text

BOLD = {"style": "bold"}  # the `extra` of a log record that is a result
# Without markup, a class named [bold] is printed as it is.
_PLAIN_TEXT: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False}
_LEVEL_STYLES = {logging.WARNING: "yellow", logging.ERROR: "red"}
_UNLIMITED_WIDTH = 10_000
console = Console(soft_wrap=True, **_PLAIN_TEXT)


class _MessageHandler(RichHandler):
    """Prints the message alone, unwrapped, so that its paths and commands can be copied."""

    def render(self, *, record: logging.LogRecord, **_: Any) -> Text:
        style = getattr(record, "style", _LEVEL_STYLES.get(record.levelno, ""))
        return Text(record.getMessage(), style)


@contextmanager
def log_to_terminal() -> Iterator[None]:
    """Print what nidaug logs inside the block, and keep it from the root logger's handlers."""
    logger, handler = logging.getLogger("nidaug"), _MessageHandler(console=console)
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


@contextmanager
def redirect_messages_to_stderr(is_enabled: bool) -> Iterator[None]:
    """Print messages to standard error inside the block, while standard output carries data."""
    console.stderr = is_enabled
    try:
        yield
    finally:
        console.stderr = False


def print_table(frame: pd.DataFrame) -> None:
    """Print `frame` with right-aligned values. Only a terminal's width limits the lines."""
    columns = (
        Column(str(name), justify="right" if index else "left", overflow="fold")
        for index, name in enumerate(frame)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in frame.astype(str).to_numpy():
        table.add_row(*row)
    width = None if console.is_terminal else _UNLIMITED_WIDTH
    Console(width=width, stderr=console.stderr, **_PLAIN_TEXT).print(table)
