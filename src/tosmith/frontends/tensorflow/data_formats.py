"""Where an operator's `data_format` puts the channels, in its tensors and in its attributes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.spatial import Padding
from tosmith.ir import Value

Item = TypeVar("Item")

_CHANNELS_LAST = ("NHWC", "NDHWC", "CHANNELS_LAST")
_CHANNELS_FIRST = ("NCHW", "NCDHW", "CHANNELS_FIRST")


@dataclass(frozen=True)
class DataFormat:
    rank: int
    channels: int  # the axis

    @classmethod
    def of(cls, x: Value, name: str = "NHWC", rank: int | None = None) -> "DataFormat":
        known = (*_CHANNELS_LAST, *_CHANNELS_FIRST)
        require(name in known, f"the data format must be one of {', '.join(known)}, and is {name}")
        require(rank in (None, x.rank), f"the input must have rank {rank}, and is {x.type}")
        require(x.rank >= 2, f"the input must have a batch and channels, and is {x.type}")
        return cls(x.rank, 1 if name in _CHANNELS_FIRST else x.rank - 1)

    def channels_last(self, x: Value) -> Value:
        return ops.move_axis(x, self.channels, -1)

    def restored(self, y: Value) -> Value:
        return ops.move_axis(y, -1, self.channels)

    def along_channels(self, vector: Value, x: Value, what: str) -> Value:
        """One number for each channel of `x`, shaped to broadcast."""
        count = x.shape[self.channels]
        require(vector.shape == (count,), f"{what} must be {count} numbers, and is {vector.type}")
        return ops.reshape(vector, [count if axis == self.channels else 1 for axis in range(self.rank)])

    def ordered(self, items: Sequence[Item], what: str) -> list[Item]:
        """One for each axis, with that of the channels last."""
        require(len(items) == self.rank, f"{what} must cover {self.rank} axes, and is {list(items)}")
        return [*items[: self.channels], *items[self.channels + 1 :], items[self.channels]]

    def spatial(self, numbers: Sequence[int], what: str) -> list[int]:
        """Of a size or a step for each axis, those between the batch and the channels. None given are 1s."""
        batch, *inner, channels = self.ordered(numbers or [1] * self.rank, what)
        require(
            batch == channels == 1, f"{what} must be 1 for the batch and channels, and is {list(numbers)}"
        )
        return inner

    def padding(self, name: str, explicit: Sequence[int]) -> Padding:
        if name != "EXPLICIT":
            require(not explicit, f"it has explicit_paddings, and its padding is {name}")
            return name
        fault = f"explicit_paddings must be a pair for each axis, and pad spatial ones only: {list(explicit)}"
        require(len(explicit) == 2 * self.rank and min(explicit) >= 0, fault)
        batch, *inner, channels = self.ordered(list(zip(explicit[::2], explicit[1::2], strict=True)), "it")
        require(batch == channels == (0, 0), fault)
        return inner
