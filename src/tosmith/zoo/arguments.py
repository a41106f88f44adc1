"""Checks that the zoo's functions share."""

import numpy as np

from tosmith.errors import InputError


def whole_number(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, and is {value!r}")
    return int(value)


def dimension(name: str, value: object) -> int | str:
    """A size, or a name for one that is left open."""
    return value if isinstance(value, str) else whole_number(name, value)
