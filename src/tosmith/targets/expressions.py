"""The conditions of a target file: a small part of Python's expressions, parsed and never executed."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tosmith.targets.layers import Operand

_LONGEST = 2000
_DEEPEST = 40
_MOST_STEPS = 100_000
_LARGEST = 2**256
_OPERAND_FIELDS = ("name", "dtype", "shape", "rank", "size", "extents", "constant", "values")


class BadExpression(Exception):
    """The target file is at fault."""


class Unknown(Exception):
    """The layer does not have, or the model does not tell, what an expression reads."""


def _is_power_of_two(number: float) -> bool:
    return number >= 1 and math.frexp(number)[0] == 0.5


def _product(items: Iterable[Any]) -> Any:
    total = 1
    for item in items:
        total = _arithmetic(operator.mul, total, item)
    return total


def _arithmetic(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if not (isinstance(a, int | float) and isinstance(b, int | float)):
        raise TypeError("arithmetic takes numbers")
    if isinstance(result := function(a, b), int) and abs(result) > _LARGEST:
        raise BadExpression("a number in it grows past 2²⁵⁶")
    return result


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs, "all": all, "any": any, "len": len, "max": max, "min": min, "sum": lambda items: sum(items),
    "prod": _product, "power_of_two": _is_power_of_two, "sorted": lambda items: tuple(sorted(items)),
}  # fmt: skip
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
}  # fmt: skip
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.In: lambda a, b: a in b, ast.NotIn: lambda a, b: a not in b,
}  # fmt: skip
_PLAIN = (ast.BoolOp, ast.IfExp, ast.Tuple, ast.List, ast.Subscript, ast.Slice)


@dataclass(frozen=True)
class Expression:
    text: str
    tree: ast.expr = field(repr=False, compare=False)

    @staticmethod
    def parse(text: str, names: Collection[str]) -> Expression:
        if len(text) > _LONGEST:
            raise BadExpression(f"it is {len(text)} characters long, and the most is {_LONGEST}")
        try:
            tree = ast.parse(f"({text}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise BadExpression(f"{text!r} does not parse: {getattr(error, 'msg', error)}") from None
        _validate(tree, names, 0)
        return Expression(text, tree)

    def __call__(self, lookup: Callable[[str], Any]) -> Any:
        try:
            return _Evaluation(lookup).value(self.tree, {})
        except (TypeError, AttributeError) as error:
            raise BadExpression(f"{self.text!r} mixes types: {error}") from None
        except (IndexError, ArithmeticError, ValueError):
            raise Unknown("its operands are not of the form that the rule expects") from None


@dataclass(frozen=True)
class Template:
    """Text in which each `{expression}` shows its value."""

    pieces: tuple[str | Expression, ...]

    @staticmethod
    def parse(text: str, names: Collection[str]) -> Template:
        pieces = re.split(r"\{([^{}]*)\}", text)
        return Template(tuple(Expression.parse(p, names) if k % 2 else p for k, p in enumerate(pieces)))

    def __call__(self, lookup: Callable[[str], Any]) -> str:
        return "".join(piece if isinstance(piece, str) else _filled(piece, lookup) for piece in self.pieces)


def _filled(expression: Expression, lookup: Callable[[str], Any]) -> str:
    try:
        return _shown(expression(lookup))
    except Unknown:
        return "?"


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(_shown, value))}]"
    return "?" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _validate(node: ast.expr, names: Collection[str], depth: int) -> None:
    if depth > _DEEPEST:
        raise BadExpression(f"it nests more than {_DEEPEST} deep")
    children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    match node:
        case ast.Name(id=name):
            if name not in names:
                raise BadExpression(f"{name!r} is no fact; the facts are {', '.join(sorted(names))}")
        case ast.Attribute(value=ast.Name(id="attrs")):
            pass
        case ast.Attribute(attr=name):
            if name not in _OPERAND_FIELDS:
                raise BadExpression(f"a tensor has no {name!r}; it has {', '.join(_OPERAND_FIELDS)}")
        case ast.Call(func=ast.Name(id=name), keywords=[]):
            if name not in _FUNCTIONS:
                raise BadExpression(f"{name!r} is no function; the functions are {', '.join(_FUNCTIONS)}")
            children = node.args
        case ast.GeneratorExp() | ast.ListComp():
            loop, *others = node.generators
            if others or loop.is_async or not isinstance(loop.target, ast.Name):
                raise BadExpression("a comprehension takes one `for`, with one name")
            _validate(loop.iter, names, depth + 1)
            children, names = [node.elt, *loop.ifs], {*names, loop.target.id}
        case ast.Constant(value=int() | float() | str() | None):
            pass
        case ast.UnaryOp(op=ast.Not() | ast.USub()) | ast.Compare():
            pass
        case _ if isinstance(node, _PLAIN) or (isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC):
            pass
        case _:
            raise BadExpression(f"{ast.unparse(node)!r} is not allowed in a condition")
    for child in children:
        _validate(child, names, depth + 1)


def _known(value: Any) -> Any:
    if value is None:
        raise Unknown("a value that the rule reads is unknown")
    return value


class _Evaluation:
    def __init__(self, lookup: Callable[[str], Any]) -> None:
        self._lookup = lookup
        self._steps = 0

    def _charge(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise BadExpression(f"it takes more than {_MOST_STEPS:,} steps")

    def value(self, node: ast.expr, bound: Mapping[str, Any]) -> Any:
        self._charge(1)
        match node:
            case ast.Constant():
                return node.value
            case ast.Name(id=name):
                return bound[name] if name in bound else self._lookup(name)
            case ast.Attribute():
                return _field(_known(self.value(node.value, bound)), node.attr)
            case ast.Compare():
                return self._compare(node, bound)
            case ast.BoolOp():
                deciding = isinstance(node.op, ast.Or)
                for operand in node.values:
                    if bool(result := self.value(operand, bound)) is deciding:
                        break
                return result
            case ast.Tuple() | ast.List():
                return self._tuple(self.value(item, bound) for item in node.elts)
            case ast.UnaryOp(op=ast.Not()):
                return not self.value(node.operand, bound)
            case ast.UnaryOp():
                return -_known(self.value(node.operand, bound))
            case ast.BinOp():
                a, b = (_known(self.value(side, bound)) for side in (node.left, node.right))
                return _arithmetic(_ARITHMETIC[type(node.op)], a, b)
            case ast.IfExp():
                return self.value(node.body if self.value(node.test, bound) else node.orelse, bound)
            case ast.Subscript():
                if not isinstance(items := _known(self.value(node.value, bound)), tuple):
                    raise TypeError("only a list takes an index")
                return items[_known(self.value(node.slice, bound))]
            case ast.Slice():
                return slice(*(end and self.value(end, bound) for end in (node.lower, node.upper, node.step)))
            case ast.Call(func=ast.Name(id=name)):
                return _FUNCTIONS[name](*self._tuple(_known(self.value(x, bound)) for x in node.args))
            case ast.GeneratorExp() | ast.ListComp():
                return self._tuple(self._comprehension(node, bound))
        raise AssertionError(node)

    def _tuple(self, items: Iterable[Any]) -> tuple[Any, ...]:
        """Charged by its whole size, so that lists of lists cannot grow without bound."""
        made = tuple(items)
        waiting = [made]
        while waiting:
            self._charge(len(inner := waiting.pop()))
            waiting += [item for item in inner if isinstance(item, tuple)]
        return made

    def _compare(self, node: ast.Compare, bound: Mapping[str, Any]) -> bool:
        left = self.value(node.left, bound)
        for op, operand in zip(node.ops, node.comparators, strict=True):
            right = self.value(operand, bound)
            if isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                _known(left)
            if not isinstance(op, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
                _known(right)
            if not _COMPARISONS[type(op)](*self._tuple([left, right])):
                return False
            left = right
        return True

    def _comprehension(
        self, node: ast.GeneratorExp | ast.ListComp, bound: Mapping[str, Any]
    ) -> Iterable[Any]:
        loop = node.generators[0]
        assert isinstance(loop.target, ast.Name)
        for item in _known(self.value(loop.iter, bound)):
            inner = {**bound, loop.target.id: item}
            if all(self.value(condition, inner) for condition in loop.ifs):
                yield self.value(node.elt, inner)


def _field(owner: Any, name: str) -> Any:
    if isinstance(owner, Mapping):
        if name not in owner:
            raise BadExpression(f"the layer has no attribute {name!r}; it has {', '.join(owner) or 'none'}")
        return tuple(value) if isinstance(value := owner[name], list) else value
    if not isinstance(owner, Operand) or name not in _OPERAND_FIELDS:
        raise TypeError(f"{_shown(owner)} has no {name!r}")
    if (value := owner.static_shape if name == "shape" else getattr(owner, name)) is None:
        what = {"dtype": "type", "values": "value"}.get(name, "shape")
        raise Unknown(f"the {what} of {owner.name!r} is unknown")
    return value
