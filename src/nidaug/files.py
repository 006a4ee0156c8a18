"""The config directory, and atomic file writes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

# The wheel carries conf/ inside the package, and a checkout has it at its root.
_PACKAGE_DIRECTORY = Path(__file__).parent
CONFIG_DIRECTORY = (
    _PACKAGE_DIRECTORY / "conf"
    if (_PACKAGE_DIRECTORY / "conf").is_dir()
    else _PACKAGE_DIRECTORY.parents[1] / "conf"
)


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file; it becomes `target` only on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent, prefix=".writing-") as temporary_directory:
        temporary_path = Path(temporary_directory, target.name)
        try:
            yield temporary_path
        except OSError as error:
            if error.filename or isinstance(error, BrokenPipeError):
                raise
            raise OSError(f"Cannot write {target}: {error}") from error
        temporary_path.replace(target)


def write_text(target: Path, text: str) -> None:
    with write_atomically(target) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
