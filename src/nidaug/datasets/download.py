"""Locating and downloading the official files of a benchmark dataset."""

import os
import shutil
import sys
from pathlib import Path

import pooch

from nidaug.datasets.spec import OfficialSet
from nidaug.errors import InputError
from nidaug.files import write_atomically

_TIMEOUT_SECONDS = 10
_RETRY_COUNT = 2


def get_data_directory() -> Path:
    """Return `$NIDAUG_DATA`, or else the user's cache directory."""
    return Path(os.environ.get("NIDAUG_DATA") or pooch.os_cache("nidaug")).expanduser()


def fetch_official_files(official: OfficialSet) -> list[Path]:
    """Download the missing files of `official`, and return the paths to read.

    An existing file is never verified or replaced.
    """
    directory = get_data_directory() / official.folder
    home = next((file["home"] for file in official.files.values() if "url" not in file), None)
    if (home or official.any_copy) and any(directory.glob("[!.]*")):
        return [directory]
    if home:
        raise InputError(
            f"Download this dataset from {home}. Put it in {directory}, or set data.path to it."
        )
    for name, file in official.files.items():
        if not (directory / name).exists():
            _download_file(file["url"], file["sha256"], directory / name)
    return [directory / name for name in official.files]


def _download_file(url: str, sha256: str, path: Path) -> None:
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=_TIMEOUT_SECONDS)
    try:
        with write_atomically(path) as temporary_path:
            cache = pooch.create(
                temporary_path.parent / "pooch",
                "",
                registry={path.name: sha256},
                urls={path.name: url},
                retry_if_failed=_RETRY_COUNT,
            )
            # A copy gets the default permissions, whereas pooch's file has mode 0600.
            shutil.copyfile(cache.fetch(path.name, downloader=downloader), temporary_path)
    except (OSError, ValueError) as error:
        reason = type(error).__name__ if isinstance(error, OSError) else "checksum mismatch"
        raise InputError(
            f"Could not download {path.name} ({reason}). Get it from {url} and put it at {path}, "
            "or set data.path to your own copy."
        ) from error
