"""Reads the tables of a FlatBuffer that cannot be trusted. The `flatbuffers` package checks nothing."""

from __future__ import annotations

import struct

from tosmith.errors import FileError

# Offsets may point at shared data, so a damaged file could ask for far more work than its size suggests.
_MOST_READS_OF_EACH_BYTE = 16


class _Buffer:
    def __init__(self, data: bytes | memoryview) -> None:
        self.data = memoryview(data)
        self.allowance = _MOST_READS_OF_EACH_BYTE * len(data)
        self.strings: dict[int, str] = {}

    def span(self, start: int, size: int) -> memoryview:
        if start < 0 or start + size > len(self.data):
            raise FileError("it is truncated or damaged: it points outside itself")
        self.allowance -= size
        if self.allowance < 0:
            raise FileError("it is damaged: it refers to the same bytes over and over")
        return self.data[start : start + size]

    def integer(self, at: int, code: str) -> int:
        return int(struct.unpack("<" + code, self.span(at, struct.calcsize("<" + code)))[0])

    def follow(self, at: int) -> int:
        return at + self.integer(at, "I")

    def vector(self, at: int, width: int) -> memoryview:
        return self.span(at + 4, self.integer(at, "I") * width)

    def string(self, at: int) -> str:
        if at not in self.strings:
            try:
                self.strings[at] = str(self.vector(at, 1), "utf-8")
            except UnicodeDecodeError:
                raise FileError("it is damaged: a name is not UTF-8") from None
        return self.strings[at]


class Table:
    """Fields are numbered in the schema's order. One that is absent reads as its default, or as empty."""

    def __init__(self, buffer: _Buffer, at: int) -> None:
        self._buffer = buffer
        self._at = at
        layout = at - buffer.integer(at, "i")
        count = max(buffer.integer(layout, "H") // 2 - 2, 0)
        self._offsets = struct.unpack(f"<{count}H", buffer.span(layout + 4, 2 * count))

    @staticmethod
    def root(data: bytes | memoryview) -> Table:
        buffer = _Buffer(data)
        return Table(buffer, buffer.follow(0))

    @property
    def field_count(self) -> int:
        return len(self._offsets)

    def integer(self, field: int, code: str, default: int = 0) -> int:
        """`code` is the field's type, as `struct` spells it."""
        at = self._position(field)
        return self._buffer.integer(at, code) if at else default

    def table(self, field: int) -> Table | None:
        at = self._target(field)
        return Table(self._buffer, at) if at else None

    def string(self, field: int) -> str:
        at = self._target(field)
        return self._buffer.string(at) if at else ""

    def raw(self, field: int, width: int = 1) -> memoryview:
        at = self._target(field)
        return self._buffer.vector(at, width) if at else memoryview(b"")

    def span(self, start: int, size: int) -> memoryview:
        """Bytes counted from the start of the file."""
        return self._buffer.span(start, size)

    def int32s(self, field: int) -> tuple[int, ...]:
        raw = self.raw(field, 4)
        return struct.unpack(f"<{len(raw) // 4}i", raw)

    def tables(self, field: int) -> list[Table]:
        return [Table(self._buffer, at) for at in self._targets(field)]

    def strings(self, field: int) -> list[str]:
        return [self._buffer.string(at) for at in self._targets(field)]

    def _position(self, field: int) -> int:
        offset = self._offsets[field] if field < len(self._offsets) else 0
        return offset and self._at + offset

    def _target(self, field: int) -> int:
        at = self._position(field)
        return at and self._buffer.follow(at)

    def _targets(self, field: int) -> list[int]:
        first = self._target(field) + 4
        return [first + 4 * k + offset for k, offset in enumerate(self.int32s(field))]
