"""The two forms of a custom operator's options: a FlexBuffers map, and the bytes of a C struct."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from flatbuffers import flexbuffers

from tosmith.errors import ConversionError, require

Item = TypeVar("Item")

# What FlexBuffers raises for a wrong type, or an offset that leads outside the bytes.
_DAMAGE = (struct.error, ArithmeticError, AssertionError, LookupError, TypeError, ValueError)


def struct_ints(data: bytes, count: int) -> tuple[int, ...]:
    """The first fields of a struct, all of them `int` or enums."""
    require(
        len(data) >= 4 * count, f"its options are damaged: they need {4 * count} bytes, and have {len(data)}"
    )
    return struct.unpack_from(f"<{count}i", data)


@dataclass(frozen=True)
class FlexOptions:
    """Only what is asked for is decoded, because a damaged map can hold itself."""

    data: bytes

    def integer(self, key: str, default: int | None = None) -> int:
        return self._read(key, lambda item: int(item.AsInt), default)

    def number(self, key: str, default: float | None = None) -> float:
        number = self._read(key, lambda item: float(item.AsFloat), default)
        require(math.isfinite(number), f"its option {key!r} must be finite, and is {number}")
        return number

    def text(self, key: str, default: str | None = None) -> str:
        return self._read(key, lambda item: str(item.AsString), default)

    def integers(self, key: str) -> list[int]:
        def listed(item: Any) -> list[int]:
            vector = item.AsTypedVector
            return [vector[k].AsInt for k in range(min(len(vector), len(self.data)))]

        return self._read(key, listed, None)

    def _read(self, key: str, decode: Callable[[Any], Item], default: Item | None) -> Item:
        try:
            entries = flexbuffers.GetRoot(self.data).AsMap
            try:
                item = entries[key]
            except KeyError:
                if default is None:
                    raise ConversionError(f"it lacks the option {key!r}") from None
                return default
            return decode(item)
        except _DAMAGE:
            raise ConversionError(f"its options are damaged: {key!r} cannot be read") from None
