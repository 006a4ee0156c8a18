"""Errors that the user can fix, and the checks of option values that raise them."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

_MAX_LISTED_VALUES = 20


class InputError(ValueError):
    """Invalid input or options. The command line prints the message without a traceback."""


# The errors that the command line prints without a traceback.
USER_ERRORS = (InputError, OSError, FloatingPointError)


def validate_choice(parameter: str, values: Iterable[Any], valid_values: Iterable[Any]) -> None:
    """Raise for the first of `values` that is not in `valid_values`, and suggest the closest."""
    valid_values = list(valid_values)
    for value in values:
        if value in valid_values:
            continue
        by_key = {str(valid).casefold(): valid for valid in valid_values}
        if matches := get_close_matches(str(value).casefold(), by_key, n=1):
            hint = f"Did you mean {by_key[matches[0]]!r}?"
        else:
            ellipsis = ", ..." if len(valid_values) > _MAX_LISTED_VALUES else ""
            hint = (
                f"Choose from {', '.join(map(repr, valid_values[:_MAX_LISTED_VALUES]))}{ellipsis}."
            )
        raise InputError(f"There is no {parameter} {value!r}. {hint}")


def validate_positive(**values: float) -> None:
    """Raise unless each keyword's value is a number above 0."""
    for parameter, value in values.items():
        if not isinstance(value, int | float) or not value > 0:
            raise InputError(f"{parameter} must be a number above 0, got {value!r}.")
