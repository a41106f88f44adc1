"""A program with dynamic dimensions holds only for the sizes that its export assumed."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tosmith.errors import InputError
from tosmith.frontends.context import Context
from tosmith.frontends.pytorch.ports import Port, input_ports
from tosmith.frontends.pytorch.registry import converts
from tosmith.frontends.source import SourceNode
from tosmith.ir import Shape

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.USub: operator.neg, ast.Not: operator.not_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge, ast.And: all, ast.Or: any,
}  # fmt: skip
# Python's parser gives the last two for an expression that nests too deeply.
_UNREADABLE = (ArithmeticError, KeyError, SyntaxError, TypeError, ValueError, MemoryError, RecursionError)
_WAY_OUT = "\n  give other sizes with --shape, or export the model with examples of these"


def size_check(program: Any, guards: Sequence[str]) -> list[SourceNode]:
    """A layer with no operands, which sees the inputs once they have their sizes."""
    if not program.range_constraints:
        return []
    attrs = {"program": program, "guards": guards}
    return [SourceNode("input sizes", "torch.CheckSizes", [], [], attrs, has_effects=True)]


@converts("torch.CheckSizes")
def check_sizes(*, program: Any, guards: Sequence[str], context: Context) -> list[Any]:
    given = context.scope.run.inputs
    ports = zip(input_ports(program), context.scope.graph.inputs, strict=True)
    shapes = {port: given[name].shape for port, name in ports if name in given}
    _check_ranges(program, shapes)
    sizes = {
        "L" + "".join(f"[{key!r}]" for key in port.keys) + f".size()[{axis}]": size
        for port, shape in shapes.items()
        for axis, size in enumerate(shape)
    }
    for guard in guards:
        try:
            holds = _value(ast.parse(guard, mode="eval").body, sizes)
        except _UNREADABLE:
            context.note(f"the export assumed {guard}, which is not checked")
            continue
        if not holds:
            raise InputError(f"--shape: the export assumed {guard}, which these sizes break{_WAY_OUT}")
    return []


def _check_ranges(program: Any, shapes: Mapping[Port, Shape]) -> None:
    examples = {node.name: node.meta.get("val") for node in program.graph.nodes}
    dims = [
        (f"dimension {axis} of input {port.name!r} is {size}", dim.node.expr, size)
        for port, shape in shapes.items()
        for axis, (dim, size) in enumerate(zip(getattr(examples[port.node], "shape", ()), shape, strict=True))
        if not isinstance(dim, int)
    ]
    symbols = {formula: size for _, formula, size in reversed(dims) if formula.is_Symbol}
    for fact, formula, size in dims:
        if (tied := formula.subs(symbols)).is_number and tied != size:
            raise InputError(
                f"--shape: {fact}, and the export ties it to another that makes it {tied}{_WAY_OUT}"
            )
        if limits := program.range_constraints.get(formula):
            # PyTorch records a least size of 2 for every dimension, and itself lets 0 and 1 pass.
            if limits.lower > 2 and size < limits.lower:
                raise InputError(f"--shape: {fact}, and was exported for at least {limits.lower}{_WAY_OUT}")
            if size > limits.upper:
                raise InputError(f"--shape: {fact}, and was exported for at most {limits.upper}{_WAY_OUT}")


def _value(node: ast.expr, sizes: Mapping[str, int]) -> Any:
    """A guard is Python text from the model, so it is worked out here and never run."""
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.UnaryOp(op, x):
            return _OPERATORS[type(op)](_value(x, sizes))
        case ast.BinOp(x, op, y) | ast.Compare(x, [op], [y]):
            return _OPERATORS[type(op)](_value(x, sizes), _value(y, sizes))
        case ast.BoolOp(op, operands):
            return _OPERATORS[type(op)](_value(x, sizes) for x in operands)
        case ast.Call(ast.Name("min" | "max" as name), operands):
            return (min if name == "min" else max)(_value(x, sizes) for x in operands)
    return sizes[ast.unparse(node)]
