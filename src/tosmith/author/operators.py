"""Python's operators on a Var, with NumPy's meaning."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn, cast

from tosmith.author.mistakes import InferenceError, at_users_line

if TYPE_CHECKING:
    from tosmith.author.graph import Var


def _late(module: str, function: str) -> Callable[..., Var]:
    """Those modules make Vars, so they cannot be imported before Var is defined."""
    return getattr(import_module(f"tosmith.author.{module}"), function)  # type: ignore[no-any-return]


def _binary(symbol: str, reflected: bool = False) -> Callable[[Any, Any], Var]:
    def method(self: Var, other: Any) -> Var:
        if other is None:  # so that `var == None` is False
            return cast("Var", NotImplemented)
        operands = (other, self) if reflected else (self, other)
        return _late("python_arithmetic", "binary")(symbol, *operands)

    return at_users_line(method)


def _pair(symbol: str) -> tuple[Callable[[Any, Any], Var], Callable[[Any, Any], Var]]:
    return _binary(symbol), _binary(symbol, reflected=True)


def _unary(function: str) -> Callable[[Any], Var]:
    return at_users_line(lambda self: _late("python_arithmetic", function)(self))


class Operators:
    """The base of Var."""

    __array_ufunc__ = None  # makes `array * var` call __rmul__
    _chosen_opset: int | None = None  # on what an operator gives: its operands' opset, or 0 if they had none

    __add__, __radd__ = _pair("+")
    __sub__, __rsub__ = _pair("-")
    __mul__, __rmul__ = _pair("*")
    __truediv__, __rtruediv__ = _pair("/")
    __floordiv__, __rfloordiv__ = _pair("//")
    __mod__, __rmod__ = _pair("%")
    __pow__, __rpow__ = _pair("**")
    __matmul__, __rmatmul__ = _pair("@")
    __and__, __rand__ = _pair("&")
    __or__, __ror__ = _pair("|")
    __xor__, __rxor__ = _pair("^")
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __eq__ = _binary("==")  # type: ignore[assignment]
    __ne__ = _binary("!=")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __neg__, __abs__, __invert__ = _unary("negative"), _unary("absolute"), _unary("invert")

    def __pos__(self) -> Var:
        return cast("Var", self)

    @property
    @at_users_line
    def T(self) -> Var:
        """With its axes reversed."""
        return _late("python_indexing", "transposed")(self)

    @at_users_line
    def __getitem__(self, key: Any) -> Var:
        return _late("python_indexing", "index")(self, key)

    @at_users_line
    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise InferenceError("a Var never changes; make a new one with op.where or op.scatter_nd")

    @at_users_line
    def __len__(self) -> int:
        var = cast("Var", self)
        length = var.shape[0] if var.shape else None
        if not isinstance(length, int):
            raise InferenceError(
                f"len() and iteration need a first dimension of fixed size, but got {var.type}; "
                "op.shape(x)[0] is its length when the model runs, and op.scan loops over it"
            )
        return length

    @at_users_line
    def __iter__(self) -> Iterator[Var]:
        return iter([self[row] for row in range(len(self))])

    @at_users_line
    def __contains__(self, item: object) -> NoReturn:
        raise InferenceError("`in` needs the values of a Var; reduce x == item instead")

    @at_users_line
    def __float__(self) -> NoReturn:
        raise InferenceError(
            "a Var is not a Python number; convert it with op.cast, use the opset's functions in place of "
            "math's, or take its .value, where that is known"
        )

    __int__ = __float__

    @at_users_line
    def __bool__(self) -> bool:
        var = cast("Var", self)
        if var.value is None or var.value.size != 1:
            raise InferenceError(
                f"a Var of {var.type} is not one known value, so `if`, `and`, `or` and `not` cannot test it; "
                "use & | ~, op.where or op.if_"
            )
        return bool(var.value)

    @at_users_line
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise InferenceError(
            "NumPy cannot compute with a Var; use the opset's functions, such as op.concat to join several, "
            "or its .value, where that is known"
        )
