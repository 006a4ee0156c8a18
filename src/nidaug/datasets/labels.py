"""Normalizing class labels, and mapping them to classes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nidaug.io.escaping import unescape_formula
from nidaug.storage import stored

_ATTACK_LABEL, _NORMAL_LABEL = "Attack", "Normal"
# A dash, or its mojibake after one or two wrong decodings.
_DASH = re.compile(r"\s*(?:[\ufffd\x96–—]|ï¿½|Ã¯Â¿Â½|â€“|â\x80\x93|Â\x96|Â–)+\s*|\s\?+\s")
_INVISIBLE = re.compile("[\\u00ad\\u200b\\u200e\\u200f\\u2060\\ufeff]")
_INTEGER_AS_FLOAT = re.compile(r"(-?\d+)[.,]0+")


@stored(
    "labelling",
    "column",
    "blank",
    "classes",
    "binary",
    "normal",
    "rare",
    "headerless_columns",
    "suggested",
)
@dataclass
class Labelling:
    """The label settings of a detector's training data, which also apply to the files it scores."""

    column: str | None = None
    blank: str | None = None  # the label of rows whose label column is blank
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    binary: bool = False
    normal: Sequence[str] = ()
    rare: Sequence[str] = ()
    headerless_columns: Sequence[str] | None = None
    suggested: np.ndarray | None = None  # hashes of the suggested rows that were trained on


def resolve_label(label: Any, classes: Iterable[Any]) -> Any:
    """Return the member of `classes` that is equivalent to `label`, or else `label` normalized."""
    key = _make_label_key(label)
    return next((name for name in classes if _make_label_key(name) == key), _normalize_label(label))


def normalize_labels(
    labels: pd.Series, classes: Iterable[Any] = ()
) -> tuple[np.ndarray, dict[str, Any]]:
    """Replace equivalent labels with one canonical form.

    Args:
        labels: Raw labels. A missing one becomes None.
        classes: Canonical forms. For other classes, it is the most frequent form, normalized.

    Returns:
        The labels, and the canonical form of each raw label that changed.
    """
    codes, uniques = pd.factorize(labels)
    counts = np.bincount(codes[codes >= 0], minlength=len(uniques))
    canonical_forms = {_make_label_key(name): name for name in classes}
    for label in uniques[np.argsort(-counts, kind="stable")]:
        canonical_forms.setdefault(_make_label_key(label), _normalize_label(label))
    normalized = [canonical_forms[_make_label_key(label)] for label in uniques]
    changes = {old: new for old, new in zip(uniques, normalized, strict=True) if old != str(new)}
    return np.array([*normalized, None], dtype=object)[codes], changes


def map_labels_to_classes(labels: np.ndarray, classes: Mapping[str, Sequence[str]]) -> np.ndarray:
    """Return, for each of `labels`, the key of `classes` that equals or lists it, or else None."""
    class_by_key = {
        _make_label_key(label): name
        for name, members in classes.items()
        for label in (name, *members)
    }
    codes, uniques = pd.factorize(labels)
    names = [class_by_key.get(_make_label_key(label)) for label in uniques]
    return np.array([*names, None], dtype=object)[codes]


def match_labels(labels: np.ndarray, names: Iterable[str]) -> np.ndarray:
    """Return a mask of the `labels` that are equivalent to one of `names`."""
    return pd.notna(map_labels_to_classes(labels, dict.fromkeys(names, ())))


def binarize_labels(labels: np.ndarray, normal: Sequence[Any]) -> np.ndarray:
    """Replace the `labels` that are in `normal` with one normal label, and the rest with Attack."""
    is_normal = pd.Index(labels).isin(normal)
    return np.where(is_normal, get_binary_normal_label(normal), _ATTACK_LABEL).astype(object)


def get_binary_normal_label(normal: Sequence[Any]) -> Any:
    """Return the label that `binarize_labels` gives to the classes `normal`."""
    return normal[0] if len(normal) == 1 else _NORMAL_LABEL


def _normalize_label(label: Any) -> str:
    """Return `label` as NFC text, with uniform dashes and whitespace, and `1` for `1.0`."""
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", unescape_formula(str(label))))
    text = " ".join(_DASH.sub(" - ", text).split())
    return match[1] if (match := _INTEGER_AS_FLOAT.fullmatch(text)) else text


def _make_label_key(label: Any) -> str:
    """Return a key that is equal for equivalent labels. It also ignores case and spaced dashes."""
    return unicodedata.normalize("NFKC", _normalize_label(label)).casefold().replace(" - ", " ")
