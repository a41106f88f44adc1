"""Refusals that many lowerings share."""

from collections.abc import Collection

from tosmith.errors import require
from tosmith.ir import Value, check_count

__all__ = ["check_choice", "check_float", "check_parts"]

_MOST_PARTS = 20_000


def check_choice(what: str, choice: str, choices: Collection[str]) -> None:
    require(choice in choices, f"{what} must be one of {', '.join(filter(None, choices))}, and is {choice!r}")


def check_float(x: Value) -> None:
    require(x.dtype.is_float, f"the input must be a float, and is {x.type}")


def check_parts(count: int, parts: str, most: int = _MOST_PARTS) -> None:
    """Call this before making nodes in a number that a file only declares."""
    check_count(f"each of its {count:,} {parts} takes nodes of its own", count, most)
