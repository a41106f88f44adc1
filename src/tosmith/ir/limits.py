"""How large a tensor may be, and how much memory a file can make its conversion use."""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from tosmith.errors import ConversionError, InputError
from tosmith.ir.types import Array, TensorType

LARGEST_RANK = 64  # NumPy's own limit
_FACTOR = "TOSMITH_LIMIT_FACTOR"
_WAY_OUT = f"set {_FACTOR} to 2 or more to multiply this limit"
_BASE_BYTES = 256 << 20  # for one constant
_BASES_IN_MEMORY = 4
_BASES_COMPUTED = 16  # which bounds the time
# Unpacking 4-bit weights to float32 takes several steps, each of which makes eight times their bytes.
_BYTES_PER_STORED_BYTE = 64


class Level:
    """The limits of TOSA's level 8K."""

    RANK = 6
    KERNEL = 8192
    STRIDE = 8192
    SCALE = 256
    BYTES = 2**31 - 1
    NESTING = 6
    LIST = 64


def check_size(what: str, type: TensorType, itemsize: int = 1) -> None:
    """Refuse a tensor that no later pass could make legal. `what` leads up to its type: "it gives"."""
    if type.rank > LARGEST_RANK:
        raise ConversionError(f"{what} a tensor of rank {type.rank}, and the most is {LARGEST_RANK}")
    if math.prod(filter(None, type.shape)) * itemsize > Level.BYTES:
        raise ConversionError(f"{what} {type}, and TOSA's tensors end at 2 GiB")


def check_count(what: str, count: float, limit: int) -> None:
    """Refuse more than a limit of tosmith's own, which users can raise. `what` states the count."""
    if count > limit and count > (most := limit * _factor()):
        raise ConversionError(f"{what}, and the limit is {most:,}; {_WAY_OUT}")


def _factor() -> int:
    text = os.environ.get(_FACTOR, "").strip() or "1"
    if not (text.isdecimal() and int(text)):
        raise InputError(f"{_FACTOR} must be a whole number from 1 up, and is {text!r}")
    return int(text)


class Allowance:
    """The bytes of constants that one conversion may compute. Those that the model stores add to it."""

    def __init__(self) -> None:
        self._base = _BASE_BYTES * _factor()
        self._earned = 0
        self._freed = 0
        self.spent = 0

    def earn(self, stored_bytes: int) -> None:
        self._earned += _BYTES_PER_STORED_BYTE * stored_bytes

    def spend(self, what: str, nbytes: int) -> None:
        for others, bases, limited in (
            (0, 1, "a constant computed for a model of this size ends"),
            (self.spent - self._freed, _BASES_IN_MEMORY, "the constants held for a model of this size end"),
            (self.spent, _BASES_COMPUTED, "all constants computed for a model of this size end"),
        ):
            if others + nbytes > (most := bases * self._base + self._earned):
                after = f" after {_amount(others)} of others" if others else ""
                raise ConversionError(
                    f"{what} would take {_amount(nbytes)}{after}, "
                    f"and {limited} at {_amount(most)}; {_WAY_OUT}"
                )
        self.spent += max(nbytes, 0)

    def refund_when_freed(self, array: Array) -> None:
        """Most results of folding only lead to the next one."""
        owner = array.base if isinstance(array.base, np.ndarray) else array
        weakref.finalize(owner, self._refund, array.nbytes)

    def _refund(self, nbytes: int) -> None:
        self._freed += nbytes

    @contextmanager
    def in_force(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


def allowance_in_force() -> Allowance | None:
    return _current.get()


def reserve(what: str, nbytes: int, stored_bytes: int = 0) -> None:
    """Call this before making an array whose size a file only declares, such as a range or an index table.

    `stored_bytes` is what the file holds of it, as for a sparse constant.
    """
    allowance = _current.get() or Allowance()
    allowance.earn(stored_bytes)
    allowance.spend(what, int(nbytes))


def _amount(nbytes: int) -> str:
    if nbytes > Level.BYTES:
        return "above 2 GiB" if nbytes >> 50 else f"{nbytes >> 30:,} GiB"
    return f"{nbytes >> 20:,} MiB" if nbytes >> 20 else f"{nbytes:,} bytes"
