"""What every operator's writer uses. Transposes and reshapes cost nothing until an operator needs them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import helper

from tosmith.errors import ConversionError
from tosmith.formats.onnx.draft import Step, Tensor
from tosmith.formats.onnx.layouts import permuted, plain, wide_axes
from tosmith.formats.onnx.shuffles import as_shuffle
from tosmith.ir import DType, Graph, Node, Op, Shape, TensorType, Value, coming_from, current_origin

Writer = Callable[["Builder", Node], None]
Fusion = Callable[["Builder", Node], bool]
_WRITERS: dict[Op, Writer] = {}
_FUSIONS: dict[Op, list[Fusion]] = {}

# Types that ONNX or its runtimes can store, but hardly compute in.
_WORKING_TYPES = {
    **dict.fromkeys((DType.INT8, DType.INT16, DType.UINT8, DType.UINT16), DType.INT32),
    **dict.fromkeys((DType.BF16, DType.FP8E4M3, DType.FP8E5M2), DType.FP32),
    DType.UINT32: DType.INT64,
}
_FIRST_OPSETS = {DType.BF16: 13, DType.FP8E4M3: 21, DType.FP8E5M2: 21}


def writes(*ops: Op) -> Callable[[Writer], Writer]:
    def register(writer: Writer) -> Writer:
        _WRITERS.update(dict.fromkeys(ops, writer))
        return writer

    return register


def fuses(*ops: Op) -> Callable[[Fusion], Fusion]:
    """A fusion writes a node together with some before it, or declines with False."""

    def register(fusion: Fusion) -> Fusion:
        for op in ops:
            _FUSIONS.setdefault(op, []).append(fusion)
        return fusion

    return register


def working(dtype: DType) -> DType:
    return _WORKING_TYPES.get(dtype, dtype)


@dataclass(frozen=True)
class Held:
    """`tensor` has the elements of `value.transpose(order)` in their order, but perhaps another shape."""

    tensor: Tensor
    order: Shape


class Builder:
    """The steps of one graph or nested graph."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.steps: list[Step] = []
        self.waves: dict[Hashable, tuple[Tensor, Tensor]] = {}  # the matrices of Fourier transforms
        self._held: dict[Value, Held] = {}
        self._moves: dict[tuple[Tensor, str, Shape], Tensor] = {}
        self._initializers: dict[tuple[Value, Shape, DType], Tensor] = {}

    def write(self, graph: Graph) -> None:
        for node in graph.nodes:
            try:
                with coming_from(node.origin):
                    for value in (*node.inputs, *node.outputs):
                        self.check_type(value.dtype)
                    if not any(fusion(self, node) for fusion in _FUSIONS.get(node.op, ())):
                        _WRITERS[node.op](self, node)
            except ConversionError as error:
                raise ConversionError(f"{node.origin}: {error}") from None

    def check_type(self, dtype: DType) -> None:
        self.require_opset(_FIRST_OPSETS.get(dtype, 0), str(dtype))

    def require_opset(self, first: int, what: str) -> None:
        if self.opset < first:
            raise ConversionError(f"ONNX has no {what} at opset {self.opset}\n  use --opset {first} or later")

    def add(self, op: str, *inputs: Tensor | None, **attrs: Any) -> Tensor:
        return self.add_many(op, inputs, attrs, 1)[0]

    def add_many(
        self, op: str, inputs: Sequence[Tensor | None], attrs: dict[str, Any], count: int
    ) -> list[Tensor]:
        step = Step(op, inputs, attrs, current_origin())
        step.outputs = [Tensor(step=step) for _ in range(count)]
        self.steps.append(step)
        return step.outputs

    def constant(self, data: ArrayLike, dtype: DType = DType.INT64) -> Tensor:
        array = np.asarray(data, dtype.numpy)
        return Tensor(TensorType(dtype, array.shape), array)

    def number(self, number: float, like: Value, dtype: DType | None = None) -> Tensor:
        """A constant of the rank of `like`, and by default of its working type."""
        return self.constant(np.full((1,) * like.rank, number), dtype or working(like.dtype))

    def cast(self, x: Tensor, source: DType, target: DType) -> Tensor:
        if source is target:
            return x
        overflow = {"saturate": 0} if target in (DType.FP8E4M3, DType.FP8E5M2) else {}
        return self.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(target.numpy), **overflow)

    def copy(self, x: Tensor) -> Tensor:
        result = self.add("Identity", x)
        result.type = x.type
        return result

    def reduce(self, op: str, x: Tensor, axes: Iterable[int]) -> Tensor:
        if self.opset >= (13 if op == "ReduceSum" else 18):
            return self.add(op, x, self.constant(sorted(axes)), keepdims=1)
        return self.add(op, x, axes=sorted(axes), keepdims=1)

    def held(self, value: Value) -> Held:
        if value.data is not None:
            return Held(self.stored(value, plain(value.rank)), plain(value.rank))
        return self._held[value]

    def hold(self, value: Value, held: Held) -> None:
        self._held[value] = held

    def order(self, *values: Value) -> Shape:
        """The order in which to combine `values`: that of the largest, and then of the deepest."""
        varying = [value for value in values if value.data is None]
        if not varying:
            return plain(values[0].rank)
        return self._held[max(varying, key=lambda value: (value.size, value.depth))].order

    def stored(self, value: Value, order: Shape) -> Tensor:
        """`value.transpose(order)`, in the value's own type."""
        if value.data is not None:
            return self._initializer(value, order, value.dtype)
        held = self._held[value]
        result = held.tensor
        if wide_axes(value.shape, held.order) != wide_axes(value.shape, order):
            result = self.reshaped(result, permuted(value.shape, held.order))
            result = self._moved(result, "Transpose", tuple(map(held.order.index, order)))
        return self.reshaped(result, permuted(value.shape, order))

    def read(self, value: Value, order: Shape, dtype: DType | None = None) -> Tensor:
        """`value.transpose(order)` as `dtype`, by default its working type."""
        dtype = dtype or working(value.dtype)
        if value.data is not None:
            return self._initializer(value, order, dtype)
        result = self.cast(self.stored(value, order), value.dtype, dtype)
        result.type = TensorType(dtype, permuted(value.shape, order))
        return result

    def give(
        self,
        value: Value,
        tensor: Tensor,
        order: Shape,
        dtype: DType | None = None,
        shape: Shape | None = None,
    ) -> None:
        """The opposite of `read`. `shape` is that of `tensor`, where it is not the value's in that order."""
        tensor = self.cast(tensor, dtype or working(value.dtype), value.dtype)
        tensor.type = TensorType(value.dtype, permuted(value.shape, order) if shape is None else shape)
        self._held[value] = Held(tensor, order)

    def reshaped(self, x: Tensor, shape: Shape) -> Tensor:
        if x.data is not None and x.type:
            return x if x.shape == shape else self.constant(x.data.reshape(shape), x.type.dtype)
        while x.shape != shape and x.step and x.step.op == "Reshape" and x.step.inputs[0]:
            x = x.step.inputs[0]
        return x if x.shape == shape else self._moved(x, "Reshape", shape)

    def _moved(self, x: Tensor, op: str, argument: Shape) -> Tensor:
        assert x.type is not None
        if (x, op, argument) not in self._moves:
            with coming_from(current_origin() if current_origin().layers or not x.step else x.step.origin):
                is_reshape = op == "Reshape"
                result = (
                    self.add(op, x, self.constant(argument)) if is_reshape else self.add(op, x, perm=argument)
                )
                result.type = TensorType(
                    x.type.dtype, argument if is_reshape else permuted(x.shape, argument)
                )
                if x.type.dtype is DType.FP32 and (shuffle := as_shuffle(result)):
                    name, source, attrs = shuffle
                    whole = self.add(name, source, **attrs)
                    whole.type, result = result.type, whole
            self._moves[x, op, argument] = result
        return self._moves[x, op, argument]

    def _initializer(self, value: Value, order: Shape, dtype: DType) -> Tensor:
        assert value.data is not None
        if (value, order, dtype) not in self._initializers:
            data = value.data.transpose(order).astype(dtype.numpy, copy=False)
            self._initializers[value, order, dtype] = self.constant(data, dtype)
        return self._initializers[value, order, dtype]
