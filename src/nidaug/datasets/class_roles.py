"""Which classes are normal, rare or majority classes, and how many new rows the rare ones get."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nidaug.datasets.categories import parse_category_value
from nidaug.datasets.column_names import split_tokens
from nidaug.datasets.labels import resolve_label
from nidaug.errors import InputError, validate_choice

if TYPE_CHECKING:
    from nidaug.datasets.flows import Dataset
    from nidaug.datasets.spec import DataSpec

_NORMAL_WORDS = {"normal", "benign", "benigntraffic", "background", "legitimate", "legit"}
_NEGATIONS = {"not", "non", "no", "ab"}
_ATTACK_WORDS = {"attack", "botnet", "malicious", "malware", "anomaly", "scan", "flood", "dos"}
# Words that cannot turn a normal class's name into an attack's.
_NEUTRAL_WORDS = {
    "traffic",
    "flow",
    "flows",
    "data",
    "activity",
    "behavior",
    "behaviour",
    "network",
}
_NEUTRAL_WORDS |= {
    "class",
    "label",
    "user",
    "b",
    "tcp",
    "udp",
    "icmp",
    "http",
    "https",
    "dns",
    "web",
}
_CTU_NORMAL_LABEL = re.compile(r"(flow=(From-|To-)?|From-|To-)(Background|Normal)\b")
_RARE_FRACTION = 0.1  # of the largest class's row count
_MAX_NEW_ROWS = 10_000


def find_normal_classes(classes: Collection[Any], normal: Any = None) -> list[Any]:
    """Return the classes that are normal traffic.

    Args:
        classes: All class labels.
        normal: One or several of `classes`. None infers them from the labels' text.

    Raises:
        InputError: `normal` is None, and a label could denote normal traffic or an attack.
    """
    if normal is not None:
        names = list(normal) if isinstance(normal, list | tuple | set | np.ndarray) else [normal]
        validate_choice("class", names, classes)
        return names
    if ambiguous := [name for name in classes if _is_ambiguous_name(name)]:
        raise InputError(
            f"Cannot infer whether the classes {ambiguous} are normal traffic or attacks. List all "
            f'normal classes: "data.normal=[A,B]", or normal= in Python. The classes are '
            f"{list(classes)[:20]}."
        )
    return infer_normal_classes(classes)


def infer_normal_classes(classes: Collection[Any]) -> list[Any]:
    """Return the `classes` whose name denotes normal traffic, or else the code 0 or false."""
    matches = [name for name in classes if is_normal_name(name)]
    return matches or [name for name in classes if str(name).casefold() in ("0", "0.0", "false")]


def is_normal_name(name: Any) -> bool:
    """Return whether `name` is certainly normal traffic, as `BenignTraffic` or `Normal_2` is."""
    words = {token for token in split_tokens(name) if not token.isdigit()} - _NEUTRAL_WORDS
    return bool(words and words <= _NORMAL_WORDS) or bool(_CTU_NORMAL_LABEL.match(str(name)))


def validate_normal_code(labels: np.ndarray, label_columns: Iterable[pd.Series]) -> None:
    """Raise if the code 0 or false would be inferred as normal, and the table casts doubt on it.

    Args:
        labels: Each row's class.
        label_columns: The raw label column and the auxiliary ones. They are read only if needed.
    """
    counts = pd.Series(labels).value_counts()
    normal = infer_normal_classes(counts.index)
    if not normal or is_normal_name(normal[0]):
        return
    # An encoder numbers the classes alphabetically, so 0 is often a small attack class.
    is_uncertain = len(counts) > 2 and 2 * counts[normal[0]] < counts.max()
    reason = f"it has {counts[normal[0]]:,} rows and class {counts.idxmax()} has {counts.max():,}"
    for column in label_columns:
        normal_values = _find_normal_values(column)
        normal_labels = pd.Series(labels[column.isin(normal_values)]).mode().tolist()
        if normal_labels and normal_labels != normal:
            is_uncertain = True
            reason = (
                f"column {column.name!r} marks class {normal_labels[0]} as normal, with the value "
                f"{normal_values[0]!r}"
            )
            break
        is_uncertain &= not normal_labels
    if is_uncertain:
        raise InputError(
            f"Cannot infer that class {normal[0]} is normal traffic: {reason}. Set "
            f"data.normal=CLASS. The classes are {_format_class_sizes(counts.to_dict())}."
        )


def find_class_indices(classes: Sequence[Any], names: Collection[Any]) -> list[int]:
    """Return the indices of the `classes` that are in `names`."""
    return [index for index, name in enumerate(classes) if name in names]


def find_rare_classes(counts: Mapping[Any, int], normal: Collection[Any]) -> list[Any]:
    """Return the classes outside `normal` whose row count is under 10% of the largest `counts`."""
    threshold = max(counts.values()) * _RARE_FRACTION
    return [name for name, count in counts.items() if name not in normal and count < threshold]


def compute_default_new_rows(counts: Mapping[Any, int], name: Any) -> int:
    """Return how many new rows bring class `name` to 10% of the largest `counts`, up to a limit."""
    deficit = int(max(counts.values()) * _RARE_FRACTION) - counts[name]
    return min(max(deficit, 0), _MAX_NEW_ROWS)


def assign_class_roles(dataset: Dataset, spec: DataSpec) -> None:
    """Set the `normal`, `rare`, `majority` and `is_binary` attributes of `dataset` from `spec`."""
    counts = dataset.train.counts
    valid_classes = [*counts, *dataset.test.counts, *spec.classes, *dataset.held_out]

    def resolve_classes(names: Iterable[Any]) -> list[str]:
        """Reject an unknown class, and skip a valid one that has no training rows."""
        classes = [resolve_label(name, valid_classes) for name in names]
        validate_choice("class", classes, valid_classes)
        return [name for name in classes if name in counts]

    if len(counts) < 2:
        raise InputError(f"The training rows must have at least two classes, got {list(counts)}.")
    dataset.is_binary = spec.binary
    dataset.normal = find_normal_classes(counts, spec.normal and resolve_classes(spec.normal))
    if not dataset.normal:
        raise InputError(
            "Cannot infer the normal class from the class names. Set data.normal=CLASS, or "
            f'"data.normal=[A,B]" for several. The classes are {_format_class_sizes(counts)}.'
        )
    if len(dataset.normal) == len(counts):
        raise InputError(f"data.normal must leave at least one attack class, got {dataset.normal}.")
    if spec.rare is not None and not spec.all_classes:
        dataset.rare = resolve_classes(spec.rare)
    else:
        dataset.rare = find_rare_classes(counts, dataset.normal)
    if isinstance(spec.add, Mapping):
        dataset.rare = list(dict.fromkeys([*dataset.rare, *resolve_classes(spec.add)]))
    if overlap := [name for name in dataset.rare if name in dataset.normal]:
        raise InputError(f"data.rare and data.add must not name a normal class, got {overlap}.")
    if spec.majority is not None and not spec.all_classes:
        dataset.majority = resolve_classes(spec.majority)


def plan_new_rows(counts: Mapping[str, int], rare: list[str], spec: DataSpec) -> dict[str, int]:
    """Return the number of rows to generate for each rare class.

    Args:
        counts: The training row count of each class.
        rare: The classes to generate rows for.
        spec: Has `fill_to`, or `add` as one count, counts by class, or counts from the rarest up.
    """
    plan = {name: compute_default_new_rows(counts, name) for name in rare}
    if spec.fill_to is not None:
        plan = {name: max(spec.fill_to - counts[name], 0) for name in rare}
    elif isinstance(spec.add, Mapping):
        requested = {resolve_label(name, counts): count for name, count in spec.add.items()}
        plan = {name: requested.get(name, count) for name, count in plan.items()}
    elif isinstance(spec.add, list) and spec.add:
        ranked_classes = enumerate(sorted(rare, key=counts.__getitem__))
        plan = {name: spec.add[min(rank, len(spec.add) - 1)] for rank, name in ranked_classes}
    elif spec.add is not None:
        plan = dict.fromkeys(rare, spec.add)
    if not all(isinstance(count, int) and count >= 0 for count in plan.values()):
        raise InputError(f"data.add and new_rows must be integers of 0 or more, got {spec.add!r}.")
    return plan


def _is_ambiguous_name(name: Any) -> bool:
    """Return whether `name` has a normal word among unknown ones, as `Normal-rate Exfil` has."""
    # Splitting only at punctuation keeps `DoS` as one token.
    words = {*split_tokens(name), *split_tokens(str(name).lower())}
    is_attack = bool(words & (_NEGATIONS | _ATTACK_WORDS))
    return bool(words & _NORMAL_WORDS) and not is_attack and not is_normal_name(name)


def _find_normal_values(column: pd.Series) -> list[Any]:
    """Return the values of a label `column` that mean normal, by their text or by its name."""
    values, words = column.dropna().unique().tolist(), set(split_tokens(column.name))
    flags = [parse_category_value(value) for value in values[:3]]
    if set(flags) != {0, 1}:
        return list(filter(is_normal_name, values))
    has_normal_word, has_attack_word = bool(words & _NORMAL_WORDS), bool(words & _ATTACK_WORDS)
    if has_normal_word == has_attack_word:
        return []
    return [values[flags.index(has_normal_word != bool(words & _NEGATIONS))]]


def _format_class_sizes(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in Counter(counts).most_common(20))
