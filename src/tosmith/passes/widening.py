"""Operators on element types that their tables lack, computed in a type that they have."""

from typing import Any

import numpy as np

from tosmith import ops
from tosmith.errors import ConversionError
from tosmith.ir import Composite, DType, Kind, Node, Value, constant, tosa
from tosmith.ir.families import COMPARISONS
from tosmith.passes.carriers import NARROWED, ORDERING, SIGNED, carrier, outside_carrier, saturated
from tosmith.passes.casts import cast_in_steps, cast_is_carried, convert
from tosmith.passes.emulation import EMULATIONS
from tosmith.passes.engine import Replacement, rewrite

_IGNORING_SIGN = (
    tosa.BITWISE_AND, tosa.BITWISE_NOT, tosa.BITWISE_OR, tosa.BITWISE_XOR, tosa.CLZ, tosa.EQUAL,
    tosa.LOGICAL_LEFT_SHIFT, tosa.LOGICAL_RIGHT_SHIFT, tosa.MUL, tosa.SELECT,
)  # fmt: skip
# A wider integer would move the bounds at which these saturate.
_SATURATING = (tosa.NEGATE, tosa.RESCALE)
# No CAST reads or writes these.
_UNCASTABLE = (DType.INT4, DType.INT48)


def is_carried(node: Node) -> bool:
    """Whether the operator is defined on the carriers of its types, and means the same there."""
    op = node.op
    if isinstance(op, Composite) or not op.types:
        return True
    signature = op.signature(node)
    if signature in op.types:
        return True
    if op is tosa.CAST:
        return cast_is_carried(*signature)
    picks = op.moves_data or node.attrs.get("mode") == "NEAREST_NEIGHBOR"
    if SIGNED.keys() & signature and not (picks or op in _IGNORING_SIGN):
        return False
    return tuple(map(carrier, signature)) in op.types


@rewrite(tosa.MAXIMUM, tosa.MINIMUM)
def saturate_idle_bound(node: Node) -> Value | None:
    """minimum(x, 2⁴⁰) → minimum(x, 2³¹ − 1), for a 64-bit x that is carried in 32 bits"""
    for bound, x in (node.inputs, node.inputs[::-1]):
        if bound.dtype in NARROWED and bound.data is not None:
            unfit = bound.data[outside_carrier(bound.data, bound.dtype)]
            if unfit.size and np.all((unfit > 0) == (node.op is tosa.MINIMUM)):
                return node.remake(x, constant(saturated(bound.data, bound.dtype)))[0]
    return None


@rewrite(*COMPARISONS)
def decide_distant_comparison(node: Node) -> Value | None:
    """x ≥ 2⁴⁰ → false, for a 64-bit x that is carried in 32 bits"""
    for k, bound in enumerate(node.inputs):
        if bound.dtype not in NARROWED or bound.data is None:
            continue
        if (outside := outside_carrier(bound.data, bound.dtype)).any():
            operands = list(node.inputs)
            operands[k] = constant(saturated(bound.data, bound.dtype))
            # Beside the saturated bound, the true one decides only the case that x equals it.
            at_bound = [bound if side == k else operands[k] for side in (0, 1)]
            tied = tosa.LOGICAL_AND(constant(outside), tosa.EQUAL(*operands))
            return ops.where(tied, node.op(*at_bound), node.op(*operands))
    return None


@rewrite(tosa.ARITHMETIC_RIGHT_SHIFT, tosa.LOGICAL_RIGHT_SHIFT)
def shorten_shift(node: Node) -> Value | None:
    """x >> n → int32(x) >> min(n, 31), for a 64-bit x that is carried in 32 bits"""
    x, count = node.inputs
    if x.dtype not in NARROWED or node.attrs.get("round"):
        return None
    if x.data is not None and outside_carrier(x.data, x.dtype).any():
        return None
    operands = (convert(operand, DType.INT32) for operand in (x, ops.minimum(count, 31)))
    return convert(node.remake(*operands)[0], x.dtype)


@rewrite(*ORDERING)
def order_as_signed(node: Node) -> Value | None:
    """f(x) → f(x − 2ⁿ⁻¹) + 2ⁿ⁻¹ for an unsigned x, where flipping the top bit subtracts"""
    unsigned = node.input.dtype
    signed = SIGNED.get(unsigned)
    if signed is None or not (signed is DType.INT32 or any(key[0] is signed for key in node.op.types)):
        return None
    operands = (ops.binary(tosa.BITWISE_XOR, convert(x, signed), signed.lowest) for x in node.inputs)
    bounds = {p.name: node.attrs[p.name] + signed.lowest for p in node.op.params if p.kind is Kind.NUMBER}
    (result,) = node.remake(*operands, **bounds)
    if node.output.dtype is not unsigned:
        return result
    return convert(ops.binary(tosa.BITWISE_XOR, result, signed.lowest), unsigned)


@rewrite(tosa.BITWISE_NOT)
def invert_bool(node: Node) -> Value | None:
    """~x → not x"""
    return tosa.LOGICAL_NOT(node.input) if node.input.dtype is DType.BOOL else None


@rewrite(where=lambda op: bool(op.types))
def widen_or_emulate(node: Node) -> Replacement:
    """f(x) → narrow(f(wide(x))), or else f from other operators"""
    if is_carried(node):
        return None
    signature = node.op.signature(node)
    floats = any(dtype.is_float for dtype in signature)
    if (floats or node.op not in _SATURATING) and not any(dtype in _UNCASTABLE for dtype in signature):
        # int16 comes last, because most operators need an extension for it.
        for wide in [DType.FP32] if floats else [DType.INT8, DType.INT32, DType.INT16]:
            if (wider := _widened(node, wide)) and is_carried(wider):
                return _narrowed(wider, node)
        if node.op in EMULATIONS and not floats:
            if node.input.dtype.bits < 32 and (wider := _widened(node, DType.INT32)):
                return _narrowed(wider, node)
            if (result := EMULATIONS[node.op](node)) is not None:
                return result
    types = " and ".join(dict.fromkeys(map(str, signature)))
    raise ConversionError(f"TOSA has no {node.op.name} of {types}, and no other type gives the same result")


def _widened(node: Node, wide: DType) -> Node | None:
    def widest(dtype: DType) -> DType:
        is_narrower = dtype.bits < wide.bits or dtype is DType.BOOL
        return wide if is_narrower and dtype.is_float == wide.is_float else dtype

    op = node.op
    attrs: dict[str, Any] = {k: widest(v) if isinstance(v, DType) else v for k, v in node.attrs.items()}
    try:
        wider = op.node([convert(x, widest(x.dtype)) for x in node.inputs], attrs)
    except ConversionError:
        return None  # such as a zero point, which only int8 may have
    changed = op.signature(wider) != op.signature(node)
    return wider if changed and wider.output.dtype not in _UNCASTABLE else None


def _narrowed(wider: Node, node: Node) -> list[Value]:
    return [convert(y, wanted.dtype) for y, wanted in zip(wider.outputs, node.outputs, strict=True)]


TYPE_RULES = (
    cast_in_steps, saturate_idle_bound, decide_distant_comparison, shorten_shift, order_as_signed,
    invert_bool, widen_or_emulate,
)  # fmt: skip
