"""Moving blocks between space and the batch."""

from tosmith import ops
from tosmith.frontends.common.operands import static_pairs
from tosmith.frontends.context import static_ints
from tosmith.ir import Value


def space_to_batch(x: Value, block: Value, pads: Value) -> Value:
    return ops.space_to_batch(x, static_ints(block, "the block shape"), static_pairs(pads, "the padding"))


def batch_to_space(x: Value, block: Value, crops: Value) -> Value:
    return ops.batch_to_space(x, static_ints(block, "the block shape"), static_pairs(crops, "the cropping"))
