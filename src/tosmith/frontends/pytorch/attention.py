"""Scaled dot-product attention."""

import math

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.pytorch.promotion import converted
from tosmith.frontends.pytorch.refusals import DROPOUT
from tosmith.frontends.pytorch.registry import aten
from tosmith.ir import DType, Value, constant


@aten("scaled_dot_product_attention")
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout_p: float,
    is_causal: bool,
    *,
    scale: float | None,
    enable_gqa: bool,
) -> Value:
    require(not dropout_p, DROPOUT)
    query, key, value = map(ops.wide_float, (query, key, value))
    if enable_gqa:
        key, value = (_for_each_head(x, query.shape[-3]) for x in (key, value))
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    scores = ops.matmul(query * scale, ops.move_axis(key, -1, -2))
    if mask is not None and mask.dtype is DType.BOOL:
        mask = ops.where(mask, constant(0, scores.dtype), -math.inf)
    if is_causal:
        future = ops.triangle(ops.full(scores.shape[-2:], -math.inf, scores.dtype), constant(1), upper=True)
        mask = future if mask is None else future + converted(mask, scores.dtype)
    if mask is None:
        return ops.matmul(ops.softmax(scores), value)

    # A row that may attend to nothing gives zeros, where its softmax would be NaN.
    mask = converted(ops.with_rank(mask, 1), scores.dtype)
    is_empty = ops.equal(ops.reduce_max(mask, [-1], keepdims=True), -math.inf)
    if is_empty.data is not None and not is_empty.data.any():
        return ops.matmul(ops.softmax(scores + mask), value)
    return ops.where(is_empty, 0, ops.matmul(ops.softmax(scores + ops.where(is_empty, 0, mask)), value))


def _for_each_head(x: Value, heads: int) -> Value:
    *batch, groups, length, width = x.shape
    repeated = ops.broadcast_to(ops.unsqueeze(x, [-3]), (*batch, groups, heads // groups, length, width))
    return ops.reshape(repeated, (*batch, heads, length, width))
