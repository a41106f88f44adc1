"""What ONNX's spatial operators share: channels in front, and the attributes that place a window."""

from collections.abc import Sequence
from typing import TypedDict

from tosmith import ops
from tosmith.errors import require
from tosmith.ir import Value

Ints = Sequence[int]


class Geometry(TypedDict):
    strides: Ints
    pads: list[tuple[int, int]]
    dilations: Ints


def check_channels(x: Value) -> None:
    require(x.rank >= 2, f"it takes a batch and channels, and has {x.type}")


def check_spatial(x: Value) -> None:
    require(x.rank >= 3, f"it takes a batch, channels and at least one spatial axis, and has {x.type}")


def channels_last(x: Value) -> Value:
    check_spatial(x)
    return ops.move_axis(x, 1, -1)


def channels_first(x: Value) -> Value:
    return ops.move_axis(x, -1, 1)


def paired(pads: Ints, axes: int) -> list[tuple[int, int]]:
    """ONNX lists all the beginnings, and then all the ends."""
    require(len(pads) == 2 * axes, f"the pads must be {2 * axes} numbers, and are {list(pads)}")
    return list(zip(pads[:axes], pads[axes:], strict=True))


def is_same(auto_pad: str) -> bool:
    # Some exporters write an empty string for NOTSET.
    ops.check_choice("auto_pad", auto_pad, ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""))
    return auto_pad.startswith("SAME")


def explicit_pads(auto_pad: str, pads: Ints, axes: int) -> list[tuple[int, int]]:
    require(min(pads, default=0) >= 0, f"the pads must not be negative, and are {list(pads)}")
    return paired(pads, axes) if pads and auto_pad != "VALID" else [(0, 0)] * axes


def geometry(
    x: Value, kernel: Ints, *, auto_pad: str, pads: Ints, strides: Ints, dilations: Ints
) -> Geometry:
    """For `x` with its channels in front."""
    sizes = x.shape[2:]
    strides, dilations = strides or [1] * len(sizes), dilations or [1] * len(sizes)
    if is_same(auto_pad):
        edges = ops.same_pads(sizes, kernel, strides, dilations, lower=auto_pad == "SAME_LOWER")
    else:
        edges = explicit_pads(auto_pad, pads, len(sizes))
    return {"strides": strides, "pads": edges, "dilations": dilations}
