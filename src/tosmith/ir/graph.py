"""Values, nodes and graphs. None changes once made: a pass builds a new graph beside the old one."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from tosmith.errors import ConversionError
from tosmith.ir.origin import Origin, coming_from
from tosmith.ir.types import Array, DType, Shape, TensorSpec, TensorType

if TYPE_CHECKING:
    from tosmith.ir.operator import Op


class _Arithmetic(Protocol):
    def add(self, a: Value | ArrayLike, b: Value | ArrayLike) -> Value: ...
    def subtract(self, a: Value | ArrayLike, b: Value | ArrayLike) -> Value: ...
    def multiply(self, a: Value | ArrayLike, b: Value | ArrayLike) -> Value: ...
    def negate(self, x: Value) -> Value: ...


class Value:
    """A tensor: a node's result (`node`), a constant (`data`), or else a graph's input.

    `+`, `-` and `*` broadcast as NumPy does, and a Python number takes the other operand's type.
    """

    __slots__ = ("data", "node", "type")
    __array_ufunc__ = None  # makes `array * value` call our __rmul__

    def __init__(self, type: TensorType, node: Node | None = None, data: Array | None = None) -> None:
        self.type = type
        self.node = node
        self.data = data

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> int:
        return self.type.size

    @property
    def depth(self) -> int:
        return self.node.depth if self.node else 0

    def made_by(self, *ops: Op) -> Node | None:
        return self.node if self.node and self.node.op in ops else None

    def __repr__(self) -> str:
        source = self.node.op.name if self.node else "input" if self.data is None else "constant"
        return f"<{self.type} from {source}>"

    def __add__(self, other: Value | ArrayLike) -> Value:
        return _arithmetic().add(self, other)

    def __radd__(self, other: ArrayLike) -> Value:
        return _arithmetic().add(self, other)

    def __sub__(self, other: Value | ArrayLike) -> Value:
        return _arithmetic().subtract(self, other)

    def __rsub__(self, other: ArrayLike) -> Value:
        return _arithmetic().subtract(other, self)

    def __mul__(self, other: Value | ArrayLike) -> Value:
        return _arithmetic().multiply(self, other)

    def __rmul__(self, other: ArrayLike) -> Value:
        return _arithmetic().multiply(self, other)

    def __neg__(self) -> Value:
        return _arithmetic().negate(self)


def _arithmetic() -> _Arithmetic:
    from tosmith.ir import arithmetic  # late: its operators are declared with the classes of this file

    return arithmetic


def constant(data: ArrayLike, dtype: DType | None = None) -> Value:
    """The array is kept, not copied: nobody may write to it afterwards."""
    array = np.asarray(data)
    dtype = dtype or DType.of(array.dtype)
    if array.dtype != dtype.numpy:
        with np.errstate(all="ignore"):
            converted = array.astype(dtype.numpy)
        if dtype.is_integer and not np.array_equal(converted.astype(np.float64), array):
            raise ConversionError(f"the constant {np.array2string(array, threshold=6)} does not fit {dtype}")
        array = converted
    return Value(TensorType(dtype, array.shape), data=array)


def placeholder(type: TensorType) -> Value:
    return Value(type)


class Node:
    """One use of an operator. `attrs` also holds the operands that TOSA wants known at compile time."""

    __slots__ = ("attrs", "depth", "inputs", "op", "origin", "outputs", "serial")
    serials = itertools.count()  # the order of making tells a branch's own nodes from those around it

    def __init__(
        self,
        op: Op,
        inputs: tuple[Value, ...],
        attrs: Mapping[str, Any],
        types: Sequence[TensorType],
        origin: Origin,
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.attrs = attrs
        self.origin = origin
        self.serial = next(Node.serials)
        self.outputs = tuple(Value(type, self) for type in types)
        # The longest chain of work that leads here. Layout passes follow the deepest operand.
        self.depth: int = max((x.depth for x in inputs), default=0) + (not op.relabels)

    @property
    def input(self) -> Value:
        return self.inputs[0]

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def subgraphs(self) -> dict[str, Graph]:
        return {name: value for name, value in self.attrs.items() if isinstance(value, Graph)}

    def remake(self, *inputs: Value, **changes: Any) -> tuple[Value, ...]:
        """The same operator, from the same layers, on other inputs or with other attributes."""
        with coming_from(self.origin):
            return self.op.apply(inputs, {**self.attrs, **changes})

    def __repr__(self) -> str:
        return f"<{self.op.name} of {self.origin}>"


@dataclass(frozen=True)
class Witness:
    """A source tensor that the graph still computes: it is `value.transpose(perms).reshape(spec.shape)`."""

    value: Value
    spec: TensorSpec
    origin: Origin
    perms: tuple[int, ...] | None = None
    offset: int = 0  # the source's integers are this much higher


@dataclass(frozen=True)
class Variable:
    """State that lasts between runs: each run reads the placeholder `before` and leaves `after`."""

    initial: Array
    before: Value
    after: Value


@dataclass(frozen=True, eq=False)
class Graph:
    """Whatever its results depend on. `witnesses` are by source tensor name, in the source's order."""

    inputs: Mapping[str, Value]
    outputs: Mapping[str, Value]
    variables: Mapping[str, Variable] = field(default_factory=dict)
    witnesses: Mapping[str, Witness] = field(default_factory=dict)

    @staticmethod
    def of(inputs: Iterable[Value], outputs: Iterable[Value]) -> Graph:
        """A graph whose interface has an order but needs no names, such as a loop's body."""
        return Graph(
            {f"in{k}": value for k, value in enumerate(inputs)},
            {f"out{k}": value for k, value in enumerate(outputs)},
        )

    @property
    def arguments(self) -> list[Value]:
        """What a run reads: the inputs, then the variables."""
        return [*self.inputs.values(), *(variable.before for variable in self.variables.values())]

    @property
    def results(self) -> list[Value]:
        """What a run computes: the outputs, then the variables."""
        return [*self.outputs.values(), *(variable.after for variable in self.variables.values())]

    @cached_property
    def nodes(self) -> list[Node]:
        """Producers before consumers, depth first, so that few results are alive at once."""
        ordered: dict[Node, None] = {}
        stack = [value.node for value in reversed(self.results) if value.node]
        while stack:
            waiting = [x.node for x in stack[-1].inputs if x.node and x.node not in ordered]
            if stack[-1] in ordered or not waiting:
                ordered.setdefault(stack.pop())
            else:
                waiting.sort(key=lambda node: -node.depth)
                stack += reversed(waiting)
        return list(ordered)

    @cached_property
    def uses(self) -> Counter[Value]:
        """How many nodes and results read each value."""
        return Counter([*(x for node in self.nodes for x in set(node.inputs)), *self.results])

    def walk(self) -> Iterator[Node]:
        """Every node, those of nested graphs too."""
        for node in self.nodes:
            yield node
            for subgraph in node.subgraphs.values():
                yield from subgraph.walk()

    def values(self) -> Iterator[Value]:
        """Every argument, constant and result of a node, those of nested graphs too. Some come twice."""
        yield from self.arguments
        yield from self.uses
        for node in self.nodes:
            yield from node.outputs
            for subgraph in node.subgraphs.values():
                yield from subgraph.values()

    @cached_property
    def dtypes(self) -> frozenset[DType]:
        return frozenset({value.type.dtype for value in self.values()})

    def substitute(self, new: Callable[[Value], Value]) -> Graph:
        """The same interface over other values. `new` must answer for every value of this graph."""
        return Graph(
            {name: new(value) for name, value in self.inputs.items()},
            {name: new(value) for name, value in self.outputs.items()},
            {name: Variable(v.initial, new(v.before), new(v.after)) for name, v in self.variables.items()},
            {name: replace(witness, value=new(witness.value)) for name, witness in self.witnesses.items()},
        )

    def call(self, *arguments: Value) -> list[Value]:
        """Emit this graph's nodes again on `arguments`."""
        values = dict(zip(self.arguments, arguments, strict=True))
        for node in self.nodes:
            values.update(
                zip(node.outputs, node.remake(*(values.get(x, x) for x in node.inputs)), strict=True)
            )
        return [values.get(result, result) for result in self.results]
