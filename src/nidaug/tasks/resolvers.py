"""The OmegaConf resolvers that the files in conf/ use."""

import hashlib
import re
import sys
from typing import Any, cast

from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from nidaug.errors import USER_ERRORS

# Keys that change how a job is run and shown, but not its result.
NON_RESULT_KEYS = ("logger", "launcher", "baseline", "cache", "objective")
_MAX_NAME_LENGTH = 60
_KEYWORDS = ("null", "true", "false", "inf", "nan")  # of Hydra's override grammar, in any case


def register_resolvers() -> None:
    OmegaConf.register_new_resolver("directory_name", make_directory_name, replace=True)
    OmegaConf.register_new_resolver("attack_classes", list_attack_classes, replace=True)


def make_directory_name(overrides: list[str]) -> str:
    """Return a readable name that depends only on the set of `overrides` that affect the result."""
    overrides = sorted(
        item for item in overrides if not item.lstrip("+~").startswith(NON_RESULT_KEYS)
    )
    words = [
        f"seed{value}" if key == "seed" else value
        for key, _, value in (override.partition("=") for override in overrides)
        if key in ("task", "experiment", "variant", "augmenter", "detector", "seed")
    ]
    prefix = re.sub(r"\W+", "", "_".join(words))[:_MAX_NAME_LENGTH] or "run"
    return f"{prefix}_{hashlib.sha256(repr(overrides).encode()).hexdigest()[:6]}"


def list_attack_classes(*, _root_: DictConfig) -> str:
    """Return the attack classes of the config's dataset, as the values of a sweep."""
    from nidaug.datasets.preparation import prepare_dataset
    from nidaug.datasets.spec import DataSpec

    data = cast(dict[str, Any], OmegaConf.to_container(_root_.data, resolve=True))
    try:
        dataset = prepare_dataset(DataSpec.from_config(data | {"hold_out": None}))
    except USER_ERRORS as error:
        sys.exit(f"Error: {error}")
    attacks = (name for name in dataset.train.counts if name not in dataset.normal)
    return ",".join(map(_quote_label, attacks))


def _quote_label(label: str) -> str:
    """Return an override value that `resolve_label` maps to `label`."""
    if re.fullmatch(r"[A-Z]\w+", label, re.A) and label.lower() not in _KEYWORDS:
        return label
    # Hydra interpolates a sweep's values several times, so no escape of `${` survives. Labels
    # are matched under NFKC, where this character equals `$`.
    return QuotedString(
        label.replace("${", "\N{FULLWIDTH DOLLAR SIGN}{"), Quote.single
    ).with_quotes()
