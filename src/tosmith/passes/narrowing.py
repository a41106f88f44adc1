"""int64 becomes int32 where its range allows. The rest stays in a session, and is two words in a file."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from tosmith import ops
from tosmith.ir import DType, Graph, Node, Origin, TensorType, Value, coming_from, placeholder, tosa
from tosmith.ir.families import COMPARISONS
from tosmith.passes.casts import convert
from tosmith.passes.engine import with_live_witnesses
from tosmith.passes.ranges import INT32, Range, Ranges
from tosmith.passes.words import Words, in_words

_I32, _I64 = DType.INT32, DType.INT64
_SHIFTS = (tosa.ARITHMETIC_RIGHT_SHIFT, tosa.LOGICAL_LEFT_SHIFT, tosa.LOGICAL_RIGHT_SHIFT)
# The low 32 bits of these operators' results follow from the low 32 bits of their operands.
_MODULAR = (tosa.BITWISE_AND, tosa.BITWISE_OR, tosa.BITWISE_XOR, tosa.MUL, tosa.SELECT)
_KEEPING_ALL = (tosa.CONCAT, tosa.IDENTITY, tosa.PAD, tosa.RESHAPE, tosa.REVERSE, tosa.TILE, tosa.TRANSPOSE)

_Carried: TypeAlias = Value | Words


def narrow_where_safe(graph: Graph) -> Graph:
    """The same function with the same interface."""
    narrowing = _Narrowing(graph, Ranges(graph), {}, uses_words=False)
    results = {y: narrowing.whole(y) for y in graph.results if y.dtype is _I64}
    return with_live_witnesses(graph, lambda x: results.get(x) or narrowing.witness(x))


def narrow_all(graph: Graph) -> Graph:
    """No int64 is left. The results are right whenever the inputs and the true outputs fit int32."""
    arguments = {x: placeholder(TensorType(_I32, x.shape)) for x in graph.arguments if x.dtype is _I64}
    ranges = Ranges(graph, [Range.of(x.dtype.narrowed) for x in graph.arguments], _fitting(graph))
    narrowing = _Narrowing(graph, ranges, dict(arguments), uses_words=True)
    results = {y: narrowing.low(y) for y in graph.results}
    return with_live_witnesses(graph, lambda x: results.get(x) or narrowing.witness(x))


def _fitting(graph: Graph) -> set[Value]:
    """The outputs and the indices, which must fit int32 anyway, and what they hold all of."""
    found = {*graph.results, *(node.input for node in graph.nodes if node.op is ops.checked_index)}
    for node in reversed(graph.nodes):
        if node.op in _KEEPING_ALL and node.output in found:
            found.update(node.inputs)
    # A sum that fits may have parts that do not.
    return {x for x in found if x.dtype is _I64 and not x.made_by(tosa.REDUCE_SUM)}


class _Narrowing:
    """Emits one graph's nodes again. An int64 is then carried by an int32, an int64 or `Words`."""

    def __init__(
        self, graph: Graph, ranges: Ranges, arguments: dict[Value, _Carried], uses_words: bool
    ) -> None:
        self._ranges, self._new, self._uses_words = ranges, arguments, uses_words
        for node in graph.nodes:
            with coming_from(node.origin):
                results = self._control(node) if node.subgraphs else self._node(node)
                for y, result in zip(node.outputs, results, strict=True):
                    self._new[y] = result
                    self._new[y] = self.low(y) if self._fits(y) else result

    def low(self, x: Value) -> Value:
        """Of an int64, its low 32 bits."""
        new = self._new.get(x, x)
        return new.low if isinstance(new, Words) else convert(new, _I32) if x.dtype is _I64 else new

    def whole(self, x: Value) -> Value:
        new = self._new.get(x, x)
        assert isinstance(new, Value)
        with coming_from(x.node.origin if x.node else Origin()):
            return convert(new, x.dtype)

    def witness(self, x: Value) -> Value:
        """What still equals `x`, or else `x`, which the new graph does not compute."""
        new = self._new.get(x, x)
        return new if isinstance(new, Value) else x

    def _fits(self, x: Value) -> bool:
        return x.dtype is not _I64 or self._ranges[x].within(INT32)

    def _wide(self, x: Value) -> _Carried:
        new = self._new.get(x, x)
        if x.dtype is not _I64 or isinstance(new, Words):
            return new
        return Words.of(new) if self._uses_words else convert(new, _I64)

    def _node(self, node: Node) -> Sequence[_Carried]:
        if all(x.dtype is not _I64 for x in (*node.inputs, *node.outputs)):
            inputs = tuple(map(self.low, node.inputs))
            return node.outputs if inputs == node.inputs else node.remake(*inputs)
        if (decided := self._decided(node)) is not None:
            return [decided]
        if self._is_narrow(node):
            if node.op is tosa.CAST:
                return [
                    convert(self.low(node.input), _I32 if node.output.dtype is _I64 else node.output.dtype)
                ]
            return node.remake(*map(self.low, node.inputs))
        operands = [self._wide(x) for x in node.inputs]
        if self._uses_words:
            return [in_words(node, operands, [self._ranges[x] for x in node.inputs])]
        return node.remake(*_flat(operands))

    def _decided(self, node: Node) -> _Carried | None:
        """Models bound their integers by ±2⁶³ to mean no bound. That must not cost a second word."""
        result = self._ranges[node.output]
        if node.op in COMPARISONS and result.low == result.high:
            return ops.full(node.output.shape, result.low, DType.BOOL)
        if node.op in (tosa.MAXIMUM, tosa.MINIMUM):
            for x, bound in (node.inputs, node.inputs[::-1]):
                below, above = (bound, x) if node.op is tosa.MAXIMUM else (x, bound)
                if x.type == node.output.type and self._ranges[below].high <= self._ranges[above].low:
                    return self._new.get(x, x)
        return None

    def _is_narrow(self, node: Node) -> bool:
        """Whether the operator gives the same result on the low 32 bits of its operands."""
        op = node.op
        if not self._fits(node.output) or op is ops.float_from_bits:
            return False
        if op.moves_data or op in _MODULAR or (op is ops.checked_index and self._uses_words):
            return True
        if op in _SHIFTS:
            x, count = (self._ranges[operand] for operand in node.inputs)
            if count.high > 31 or (op is tosa.LOGICAL_RIGHT_SHIFT and x.low < 0):
                return False
        return all(map(self._fits, node.inputs))

    def _control(self, node: Node) -> Sequence[_Carried]:
        """A value goes into a nested graph, and comes out of it, in the form that its range needs."""
        inside, is_loop = self._ranges.inside(node), node.op is tosa.WHILE_LOOP
        operands = node.inputs if is_loop else node.inputs[1:]
        given = [self._formed(x, known) for x, known in zip(operands, inside, strict=True)]
        after = [self._ranges[y] for y in node.outputs]
        wanted = inside if is_loop else after
        bodies, forms = {}, given
        for name, body in node.subgraphs.items():
            arguments = _like(given, (placeholder(x.type) for x in _flat(given)))
            inner = _Narrowing(
                body,
                Ranges(body, inside),
                dict(zip(body.arguments, arguments, strict=True)),
                self._uses_words,
            )
            if name == "cond_graph":
                results: list[_Carried] = [inner.low(body.results[0])]
            else:
                forms = results = [inner._formed(*pair) for pair in zip(body.results, wanted, strict=True)]
            bodies[name] = Graph.of(_flat(arguments), _flat(results))
        condition = [] if is_loop else [self.low(node.input)]
        return _like(forms, iter(node.remake(*condition, *_flat(given), **bodies)))

    def _formed(self, x: Value, known: Range) -> _Carried:
        return self.low(x) if known.within(INT32) else self._wide(x)


def _flat(carried: Sequence[_Carried]) -> list[Value]:
    return [word for x in carried for word in (x if isinstance(x, Words) else [x])]


def _like(forms: Sequence[_Carried], values: Iterator[Value]) -> list[_Carried]:
    return [Words(next(values), next(values)) if isinstance(x, Words) else next(values) for x in forms]
