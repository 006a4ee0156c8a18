"""A saved model: a directory of JSON and safetensors. Loading it runs no stored code."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from nidaug.errors import InputError
from nidaug.files import read_json, write_atomically, write_json
from nidaug.storage.migrations import MIGRATIONS
from nidaug.storage.serialization import (
    Arrays,
    compute_checksum,
    deserialize,
    register_class,
    serialize,
)

FORMAT_VERSION = 3
MANIFEST_FILE = "model.json"
ARRAYS_FILE = "arrays.safetensors"


class Storable:
    """Base class of objects that consist of plain values, arrays and other storable objects."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        register_class(cls, cls.__name__)

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write this object to `directory`, which must be new, empty or a saved model."""
        directory = Path(directory)
        if directory.is_file() or (any(directory.glob("[!.]*")) and not _has_model(directory)):
            raise InputError(
                f"{directory} contains something other than a model. Choose a new directory."
            )
        arrays: Arrays = {}
        record = serialize(self, arrays)
        header = {"format_version": FORMAT_VERSION, "sha256": compute_checksum(record, arrays)}
        with (
            write_atomically(directory / MANIFEST_FILE) as manifest_path,
            write_atomically(directory / ARRAYS_FILE) as arrays_path,
        ):
            write_json(manifest_path, header | {"model": record})
            arrays_path.write_bytes(save(arrays))

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> Self:
        """Read an instance of this class from `directory`, in any released format version."""
        directory = Path(directory)
        if not (directory / MANIFEST_FILE).is_file():
            raise InputError(f"{directory} is not a saved model: it has no {MANIFEST_FILE}.")
        try:
            model = deserialize(*_read_record(directory))
        except InputError:
            raise
        except (OSError, LookupError, TypeError, ValueError, SafetensorError) as error:
            raise InputError(f"The model in {directory} is corrupt: {error!r}.") from error
        if not isinstance(model, cls):
            raise InputError(
                f"{directory} contains a {type(model).__name__}, expected a {cls.__name__}."
            )
        return model


def remove_model(directory: Path) -> None:
    """Delete the model files in `directory`, and `directory` itself if it is then empty."""
    for name in (MANIFEST_FILE, ARRAYS_FILE):
        (directory / name).unlink(missing_ok=True)
    with suppress(OSError):
        directory.rmdir()


def _has_model(directory: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return {"format_version", "model"} <= set(read_json(directory / MANIFEST_FILE))
    return False


def _read_record(directory: Path) -> tuple[Any, Arrays]:
    """Read the record and arrays, verify their checksum, and migrate to `FORMAT_VERSION`."""
    manifest = read_json(directory / MANIFEST_FILE)
    version = manifest["format_version"]
    if version not in (*MIGRATIONS, FORMAT_VERSION):
        raise InputError(
            f"{directory} has format version {version}, but this nidaug reads up to version "
            f"{FORMAT_VERSION}. Upgrade nidaug."
        )
    record, arrays = manifest["model"], load_file(directory / ARRAYS_FILE)
    has_checksum = version > 1 or "sha256" in manifest
    if has_checksum and manifest["sha256"] != (checksum := compute_checksum(record, arrays)):
        raise InputError(
            f"The model in {directory} is corrupt: its checksum is {checksum}, but "
            f"{MANIFEST_FILE} has sha256={manifest['sha256']}."
        )
    for source_version in range(version, FORMAT_VERSION):
        record = MIGRATIONS[source_version](record, arrays)
    return record, arrays
