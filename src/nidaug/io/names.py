"""Normalization and matching of column names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any


def deduplicate_column_names(header: Iterable[str]) -> list[str]:
    """Collapse whitespace in `header`, and rename blank and duplicate names as pandas does."""
    names: dict[str, None] = {}
    duplicate_counts: Counter[str] = Counter()
    for index, raw_name in enumerate(header):
        name = base_name = " ".join(str(raw_name).split()) or f"Unnamed: {index}"
        while name in names:
            duplicate_counts[base_name] += 1
            name = f"{base_name}.{duplicate_counts[base_name]}"
        names[name] = None
    return list(names)


def match_columns(requested: Sequence[str], available: Sequence[str]) -> dict[str, str]:
    """Map `requested` names to `available` ones, exactly or by a unique `make_column_key`."""
    exact = set(requested) & set(available)
    candidates: dict[str, list[str]] = defaultdict(list)
    for name in available:
        if name not in exact:
            candidates[make_column_key(name)].append(name)
    key_counts = Counter(make_column_key(name) for name in requested if name not in exact)
    return {
        name: name if name in exact else candidates[key][0]
        for name, key in zip(requested, map(make_column_key, requested), strict=True)
        if name in exact or len(candidates[key]) == key_counts[key] == 1
    }


def make_column_key(name: Any) -> str:
    """Return `name` without case or punctuation, so that `Dst Port` matches `dst_port`."""
    return re.sub(r"[\W_]", "", str(name).casefold())
