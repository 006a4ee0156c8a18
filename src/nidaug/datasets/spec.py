"""The schema of the `data` config group."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast, get_type_hints
from urllib.parse import unquote

import numpy as np
from omegaconf import OmegaConf, read_write
from omegaconf.errors import OmegaConfBaseException
from pandas.api.types import is_list_like

from nidaug.datasets.timestamps import validate_time_options
from nidaug.defaults import read_yaml
from nidaug.errors import InputError, validate_choice, validate_positive
from nidaug.files import CONFIG_DIRECTORY

_ROW_COUNT_KEYS = ("cap", "most_per_class", "fill_to", "simulated_rows")
# OmegaConf would read the column name `${x}` as an interpolation, and `???` as a missing value.
_PERCENT_ESCAPES = str.maketrans({"%": "%25", "$": "%24", "?": "%3F"})


@dataclass(frozen=True, kw_only=True)
class OfficialSet:
    """The published files of a benchmark dataset.

    Attributes:
        folder: The dataset's subdirectory of the data directory.
        files: Each file's `url` and `sha256`, or the `home` page to download it from manually.
            Of two files, the larger is the training set.
        rows: The total row count, which identifies a complete copy.
        sample: The fraction of a complete copy's rows to use.
        cap_if_partial: The default of `data.cap` on an incomplete copy.
        any_copy: Use whichever files `folder` contains, and download only if it is empty.
    """

    folder: str
    files: dict[str, dict[str, str]]
    rows: int
    sample: float = 1.0
    cap_if_partial: int | None = None
    any_copy: bool = False


@dataclass(frozen=True, kw_only=True)
class DataSpec:
    """A validated `data` config. `docs/data.md` describes each key.

    A field without a default here has its default in `conf/data/_common.yaml`. OmegaConf has no
    unions of containers, so the fields that need one are typed `Any`.
    """

    name: str = "table"
    path: list[str] | None
    test_path: list[str] | None
    official: OfficialSet | None = None
    simulated_rows: int | None = None

    columns: Any  # the column names, or the path of a table that lists them
    encoding: str | None
    delimiter: str | None
    decimal: str | None
    quote: str | None
    rename: dict[str, str] | None
    timezone: str | None
    time_format: str | None

    label: str | None
    labels: str | None
    label_from: str | None
    blank_label: str | None
    types: str | None
    find_roles: bool = False
    giveaways: list[str] = field(default_factory=list)
    drop: list[str]
    keep: list[str]
    categorical: list[str]
    numeric: list[str]
    drop_non_finite: bool
    drop_duplicates: bool

    classes: dict[str, list[str]] = field(default_factory=dict)
    all_classes: bool
    binary: bool
    normal: list[str] | None
    majority: list[str] | None
    rare: list[str] | None
    add: Any  # a row count, a list of them, or a dict of them by class
    fill_to: int | None
    cap: int | None
    most_per_class: int | None

    test_size: float
    hold_out: list[str] | None
    time: str | None
    split_seed: int
    validation: str | None
    val_size: bool | int | float | str

    def __post_init__(self) -> None:
        validate_choice("data.validation", [self.validation], [None, "rows", "types"])
        validate_choice("data.label_from", [self.label_from], [None, "filename"])
        validate_time_options(self.timezone, self.time_format)
        if self.label_from and self.labels:
            raise InputError(
                "data.label_from and data.labels both give the labels, so set only one. Got "
                f"data.label_from={self.label_from} and data.labels={self.labels}."
            )
        if not 0 < self.test_size < 1:
            raise InputError(f"data.test_size must be between 0 and 1, got {self.test_size!r}.")
        if self.split_seed < 0:
            raise InputError(f"data.split_seed must be auto or at least 0, got {self.split_seed}.")
        if self.time and self.test_path:
            raise InputError(
                "data.time and data.test_path both select the test rows, so set only one. Got "
                f"data.time={self.time!r} and data.test_path={self.test_path}."
            )
        is_fraction = not isinstance(self.val_size, str) and 0 <= self.val_size < 1
        if not is_fraction and self.val_size != "auto":
            raise InputError(f"data.val_size must be auto or in [0, 1), got {self.val_size!r}.")
        for key in _ROW_COUNT_KEYS:
            if (row_count := getattr(self, key)) is not None:
                validate_positive(**{f"data.{key}": row_count})

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> DataSpec:
        """Validate the resolved values of `config`, and convert them to the fields' types.

        A key that is absent or None gets its default. Strings are never interpolated.
        """
        field_types = get_type_hints(cls)
        validate_choice("data option", config, field_types)
        overrides = {key: value for key, value in config.items() if value is not None}
        typed_config = OmegaConf.structured(cls)
        with read_write(typed_config):
            for key, value in (_load_config("_common") | overrides).items():
                escaped = _map_strings(value, lambda text: text.translate(_PERCENT_ESCAPES))
                try:
                    typed_config[key] = _expand_shorthand(key, escaped, field_types[key])
                except OmegaConfBaseException as error:
                    reason = unquote(str(error).splitlines()[0]).rstrip(".")
                    raise InputError(f"Invalid data.{key}={value!r}: {reason}.") from error
        values = _map_strings(OmegaConf.to_container(typed_config), unquote)
        official = values.pop("official")
        return cls(**values, official=official and OfficialSet(**official))

    @classmethod
    def from_name(cls, name: str, **overrides: Any) -> DataSpec:
        """Load `conf/data/<name>.yaml` outside a Hydra job, and replace the keys in `overrides`."""
        dataset_names = [path.stem for path in sorted(CONFIG_DIRECTORY.glob("data/[!_]*.yaml"))]
        validate_choice("dataset", [name], dataset_names)
        return cls.from_config(_load_config(name) | overrides)


def _expand_shorthand(key: str, value: Any, field_type: Any) -> Any:
    """Convert the forms that OmegaConf does not, such as `a` for `[a]` and `1e3` for 1000."""
    if field_type in (list[str], list[str] | None) and isinstance(value, str | int | float):
        return [] if value == "" else [value]
    if key in _ROW_COUNT_KEYS and isinstance(value, float) and value.is_integer():
        return int(value)
    if key in ("official", "rename") and not value:
        return None
    if key == "official" and isinstance(value, dict):
        return OmegaConf.to_object(OmegaConf.merge(OfficialSet, value))
    return 0 if (key, value) == ("split_seed", "auto") else value


def _map_strings(value: Any, convert: Callable[[str], str]) -> Any:
    """Copy `value` as built-in types, with `convert` applied to each string or path in it."""
    if isinstance(value, Mapping):
        return {str(key): _map_strings(item, convert) for key, item in value.items()}
    if is_list_like(value):
        return [_map_strings(item, convert) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, int | float) else convert(str(value))


def _load_config(name: str) -> dict[str, Any]:
    """Load `conf/data/<name>.yaml`, merged over the files in its defaults list.

    Hydra's composer has global state, which would conflict with a caller's Hydra application.
    """
    config = read_yaml(CONFIG_DIRECTORY / "data" / f"{name}.yaml")
    parents = [_load_config(parent) for parent in config.pop("defaults", []) if parent != "_self_"]
    if not parents:
        return config
    return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.merge(*parents, config)))
