"""Branches and loops: `torch.cond`, `while_loop`, `scan` and `map`."""

from collections.abc import Sequence
from typing import Any

from tosmith import ops
from tosmith.frontends.context import Context
from tosmith.frontends.pytorch.calls import as_tensor
from tosmith.frontends.pytorch.promotion import Operand, as_value
from tosmith.frontends.pytorch.registry import ON_COMPLEX, converts
from tosmith.frontends.source import SourceGraph
from tosmith.ir import DType, Value


def _called(context: Context, graph: SourceGraph, *operands: Any) -> list[Value]:
    return list(map(as_tensor, context.call(graph, operands)))


@converts("higher_order.cond")
@ON_COMPLEX.converts("higher_order.cond")
def cond(
    predicate: Operand,
    then: SourceGraph,
    otherwise: SourceGraph,
    operands: Sequence[Any],
    *,
    context: Context,
) -> list[Value]:
    return ops.cond(
        as_value(predicate, DType.BOOL),
        lambda _: _called(context, then, *operands),
        lambda _: _called(context, otherwise, *operands),
    )


@converts("higher_order.while_loop")
def while_loop(
    test: SourceGraph, body: SourceGraph, state: Sequence[Any], fixed: Sequence[Any], *, context: Context
) -> list[Value]:
    return ops.while_loop(
        lambda carried: _called(context, test, *carried, *fixed),
        lambda carried: _called(context, body, *carried, *fixed),
        list(map(as_tensor, state)),
    )


@converts("higher_order.scan")
def scan(
    body: SourceGraph,
    state: Sequence[Value],
    sequences: Sequence[Value],
    fixed: Sequence[Any],
    *,
    context: Context,
) -> list[Value]:
    def step(_: Value, carried: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
        results = _called(context, body, *carried, *rows, *fixed)
        return results[: len(state)], results[len(state) :]

    last, outputs = ops.scan(step, state, sequences, sequences[0].shape[0])
    return [*last, *outputs]


@converts("higher_order.map_impl")
def map_rows(
    body: SourceGraph, sequences: Sequence[Value], fixed: Sequence[Any], *, context: Context
) -> list[Value]:
    return scan(body, [], sequences, fixed, context=context)
