"""What rules may ask of one TOSA node, beyond its operands and attributes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosmith.ir import DType, Node, tosa
from tosmith.ir.families import CONVOLUTIONS
from tosmith.ir.verifier import requirements
from tosmith.ops.magnitudes import magnitude


def node_facts(node: Node, readers: Sequence[Node | None]) -> dict[str, Any]:
    """A reader of None is the model's caller."""
    facts: dict[str, Any] = {
        "needs": tuple(requirements(node)),
        "after": tuple(x.node.op.name if x.node else "" for x in node.inputs if x.data is None),
        "before": tuple(reader.op.name if reader else "" for reader in readers),
    }
    facts["at_edge"] = "" in facts["after"] + facts["before"]
    if node.op in CONVOLUTIONS:
        facts |= _convolution(node)
    elif node.op in (tosa.AVG_POOL2D, tosa.MAX_POOL2D):
        facts |= _window(node, node.attrs["kernel"])
    elif node.op is tosa.RESIZE:
        facts |= _resize(node)
    elif node.op is tosa.TRANSPOSE:
        facts["permutation"] = node.attrs["perms"]
    elif node.op is tosa.CAST and node.input.dtype.is_integer:
        facts["magnitude"] = magnitude(node.input)
    return facts


def _window(node: Node, kernel: Sequence[int]) -> dict[str, Any]:
    pads = node.attrs["out_pad" if node.op is tosa.TRANSPOSE_CONV2D else "pad"]
    return {
        "kernel": tuple(kernel),
        "strides": node.attrs["stride"],
        "dilations": node.attrs.get("dilation", (1,) * len(kernel)),
        "pads": (*pads[::2], *pads[1::2]),
    }


def _convolution(node: Node) -> dict[str, Any]:
    _, weights, bias = node.inputs
    is_depthwise = node.op is tosa.DEPTHWISE_CONV2D
    facts = _window(node, weights.shape[:2] if is_depthwise else weights.shape[1:-1])
    facts |= {"depthwise": is_depthwise, "multiplier": weights.shape[3] if is_depthwise else 1}
    if weights.data is not None and weights.dtype in (DType.INT4, DType.INT8):
        sizes = np.abs(weights.data.astype(np.int16) - node.attrs["weight_zp"])
        taps = (0, 1) if is_depthwise else tuple(range(1, weights.rank))
        facts["weight_sum"] = int(sizes.sum(axis=taps, dtype=np.int64).max())
    if bias.data is not None and bias.dtype.is_integer:
        facts["bounds"] = (int(bias.data.min()), int(bias.data.max()))
    return facts


def _resize(node: Node) -> dict[str, Any]:
    scale, offset, border = (node.attrs[name] for name in ("scale", "offset", "border"))
    axes = list(zip(scale[::2], scale[1::2], offset, border, strict=True))
    grids = {_grid(*axis) for axis in axes}
    return {
        "scales": tuple(numerator / denominator for numerator, denominator, _, _ in axes),
        "grid": grids.pop() if len(grids) == 1 else "other",
    }


def _grid(numerator: int, denominator: int, offset: int, border: int) -> str:
    """By the spelling as well as the meaning, because compilers match the numbers."""
    if denominator == 2 and numerator % 2 == 0 and -offset == border == numerator // 2 - 1:
        return "half_pixel"
    if (denominator, offset) == (1, 0):
        return {numerator - 1: "asymmetric", 0: "align_corners"}.get(border, "other")
    return "other"
