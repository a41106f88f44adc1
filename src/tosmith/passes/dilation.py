"""TensorFlow spells a dilated convolution as SpaceToBatch, a plain convolution, and BatchToSpace."""

import itertools
import math
from collections.abc import Iterator, Sequence

from tosmith import ops
from tosmith.ir import Graph, Level, Node, Shape, Value, coming_from, tosa
from tosmith.ir.families import FORWARD_CONVOLUTIONS
from tosmith.passes.axes import inverse, matching_axes
from tosmith.passes.engine import absorbing, apply_rules, rewrite, used_once
from tosmith.passes.simplification import drop_idle_move, merge_reshapes

_LONGEST_PATH = 12


def _block(node: Node) -> Shape | None:
    """The block, if `node` is the transpose within a BatchToSpace."""
    if node.op is not tosa.TRANSPOSE:
        return None
    spatial = node.input.rank // 2 - 1
    block = node.input.shape[:spatial]
    fits = node.attrs["perms"] == inverse(ops.batching_order(spatial))
    return block if fits and math.prod(block) > 1 else None


def _maker(value: Value) -> Node | None:
    """The node that makes `value` from one tensor, if this file can redo it at another size."""
    node = value.node
    if not node or not used_once(value):
        return None
    if node.op in (tosa.RESHAPE, tosa.TRANSPOSE, *FORWARD_CONVOLUTIONS):
        return node
    return node if node.op.elementwise and node.input.shape == value.shape else None


def _is_uniform(node: Node, axes: Sequence[int]) -> bool:
    """Whether an elementwise node does the same all along `axes`."""
    last = node.output.rank - 1
    if node.attrs.get("per_channel") and last in axes:
        return False
    return all(y.rank == last + 1 and y.shape[axis] == 1 for y in node.inputs[1:] for axis in axes)


@rewrite(tosa.TRANSPOSE)
def dilate_convolution(node: Node) -> Value | None:
    """batch_to_space(conv(space_to_batch(x, b)), b) → conv(x, dilation × b)"""
    block, last = _block(node), node.input.made_by(tosa.RESHAPE)
    if not (block and last):
        return None
    path: list[Node] = []
    value = last.input
    while (step := _maker(value)) and len(path) < _LONGEST_PATH:
        split = step.op is tosa.RESHAPE and step.input.made_by(tosa.TRANSPOSE)
        if split and split.attrs["perms"] == ops.batching_order(len(block)):
            break
        path.insert(0, step)
        value = step.input
    else:
        return None
    if not any(step.op in FORWARD_CONVOLUTIONS for step in path):
        return None
    if not (_holds(value, split.output, block) and _holds(last.input, node.input, block)):
        return None
    axes = tuple(axis for axis, size in enumerate(block, 1) if size > 1)
    sizes = [size for size in block if size > 1]
    with coming_from(split.origin):
        whole = ops.reshape(split.input, _unbatched(value.shape, axes, sizes))
    for result, ends in _redone(path, whole, axes, sizes):
        if ends == axes:
            with absorbing(last):
                return ops.reshape(result, node.output.shape)
    return None


def _holds(batched: Value, blocks: Value, block: Shape) -> bool:
    """Whether `batched` is [block × N, *spatial, …] where `blocks` is [*block, N, *spatial, rest]."""
    spatial = len(block)
    leading = (math.prod(blocks.shape[: spatial + 1]), *blocks.shape[spatial + 1 : -1])
    return blocks.shape[:spatial] == block and batched.shape[: spatial + 1] == leading


def _unbatched(shape: Shape, axes: Shape, sizes: Sequence[int]) -> list[int]:
    factors = dict(zip(axes, sizes, strict=True))
    return [shape[0] // math.prod(sizes), *(shape[k] * factors.get(k, 1) for k in range(1, len(shape)))]


def _redone(
    path: Sequence[Node], x: Value, axes: Shape, sizes: Sequence[int]
) -> Iterator[tuple[Value, Shape]]:
    """`path` applied to `x`, whose `axes` are `sizes` times as long, and where those axes end up.

    A reshape does not say which of its axes of size 1 is which, so there can be several answers.
    """
    if not path:
        yield x, axes
        return
    node, results = path[0], []
    if node.input.shape[:1] != node.output.shape[:1]:
        return
    with coming_from(node.origin):
        if node.op is tosa.RESHAPE:
            for moved in itertools.permutations(range(1, node.output.rank), len(axes)):
                if _outline(node.input.shape, axes) == _outline(node.output.shape, moved):
                    results.append((ops.reshape(x, _unbatched(node.output.shape, moved, sizes)), moved))
        elif node.op is tosa.TRANSPOSE:
            if node.attrs["perms"][0] == 0:
                results.append((node.remake(x)[0], tuple(map(node.attrs["perms"].index, axes))))
        elif node.op in FORWARD_CONVOLUTIONS:
            if y := _dilated(node, x, axes, sizes):
                results.append((y, axes))
        elif _is_uniform(node, (0, *axes)):
            results.append((node.remake(x, *node.inputs[1:])[0], axes))
    for y, moved in results:
        yield from _redone(path[1:], y, moved, sizes)


def _outline(shape: Shape, axes: Shape) -> list[tuple[int, int | None]]:
    """What stays when axes of size 1 come and go."""
    marked = [(dim, axes.index(axis) if axis in axes else None) for axis, dim in enumerate(shape)]
    return [pair for pair in marked if pair != (1, None)]


def _kernel(conv: Node) -> Shape:
    weight = conv.inputs[1]
    return weight.shape[:2] if conv.op is tosa.DEPTHWISE_CONV2D else weight.shape[1:-1]


def _is_dense(conv: Node, axis: int) -> bool:
    """Whether `axis` is spatial, with neither a stride nor padding."""
    k = axis - 1
    return (
        0 <= k < len(_kernel(conv))
        and conv.attrs["stride"][k] == 1
        and not any(conv.attrs["pad"][2 * k : 2 * k + 2])
    )


def _dilated(conv: Node, x: Value, axes: Shape, sizes: Sequence[int]) -> Value | None:
    dilation = list(conv.attrs["dilation"])
    for axis, size in zip(axes, sizes, strict=True):
        if not _is_dense(conv, axis) or dilation[axis - 1] * size * _kernel(conv)[axis - 1] > Level.KERNEL:
            return None
        dilation[axis - 1] *= size
    return conv.remake(x, *conv.inputs[1:], dilation=dilation)[0]


@rewrite(tosa.SLICE)
def crop_before_convolution(node: Node) -> Value | None:
    """slice(conv(x)) → conv(slice(x)) for a dilated convolution, where the slice then undoes a pad"""
    cut = [axis for axis, dim in enumerate(node.input.shape) if dim != node.output.shape[axis]]
    if len(cut) != 1:
        return None
    return _cropped(node.input, cut[0], node.attrs["start"][cut[0]], node.output.shape[cut[0]])


def _cropped(value: Value, axis: int, start: int, count: int, steps: int = _LONGEST_PATH) -> Value | None:
    """None unless the crop reaches a dilated convolution."""
    if not (steps and (node := _maker(value))):
        return None
    x = None
    if node.op in FORWARD_CONVOLUTIONS:
        if _is_dense(node, axis) and node.attrs["dilation"][axis - 1] > 1:
            x = _narrowed_early(node.input, axis, start, count + node.input.shape[axis] - value.shape[axis])
    elif (source := _source_axis(node, axis)) is not None:
        x = _cropped(node.input, source, start, count, steps - 1)
    return x and _remade(node, x, axis, count)


def _narrowed_early(value: Value, axis: int, start: int, count: int) -> Value:
    """`ops.narrow`, ahead of the reshape of a 1-D convolution or the transpose of a channels-first one."""
    node = value.made_by(tosa.RESHAPE, tosa.TRANSPOSE)
    if node and (source := _source_axis(node, axis)) is not None:
        return _remade(node, ops.narrow(node.input, source, start, count), axis, count)
    return ops.narrow(value, axis, start, count)


def _source_axis(node: Node, axis: int) -> int | None:
    """The axis of the input that can be cropped in place of `axis` of the result."""
    if node.op is tosa.TRANSPOSE:
        return int(node.attrs["perms"][axis])
    if node.op is tosa.RESHAPE:
        runs = matching_axes(node.input.shape, node.output.shape)
        return next((old[0] for old, new in runs if new == [axis] and len(old) == 1), None)
    return axis if _is_uniform(node, [axis]) else None


def _remade(node: Node, x: Value, axis: int, count: int) -> Value:
    """`node` on a cropped input, which leaves `count` results along `axis`."""
    shape = node.output.shape
    attrs = {"shape": (*shape[:axis], count, *shape[axis + 1 :])} if node.op is tosa.RESHAPE else {}
    with coming_from(node.origin):
        return node.remake(x, *node.inputs[1:], **attrs)[0]


def restore_dilations(graph: Graph) -> Graph:
    """It must come before any rewrite that merges or moves reshapes and transposes."""
    if not any(map(_block, graph.walk())):
        return graph
    graph = apply_rules(graph, [dilate_convolution])
    graph = apply_rules(graph, [drop_idle_move, merge_reshapes])
    return apply_rules(graph, [crop_before_convolution])
