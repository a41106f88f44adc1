"""Python's arithmetic on sizes, which are numbers here, and on what `Tensor.item` takes from the data."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.pytorch import arithmetic
from tosmith.frontends.pytorch.promotion import Operand, compared, converted
from tosmith.frontends.pytorch.registry import aten, converts
from tosmith.ir import DType, Value, tosa

Function = Callable[..., Any]


@aten("sym_size.int")
def size(x: Value, dim: int) -> int:
    return x.shape[dim]


@aten("sym_numel")
def count(x: Value) -> int:
    return x.size


@aten("_local_scalar_dense")
def item(x: Value) -> Operand:
    known = ops.evaluated(x).data
    return ops.reshape(x, ()) if known is None else known.item()


def _number(name: str, on_numbers: Function, on_values: Function | None = None) -> None:
    """Without `on_values`, its operands must not depend on the data."""

    @converts(name)
    def convert(*operands: Any, dtype: DType) -> Any:
        if not any(isinstance(x, Value) for x in operands):
            return on_numbers(*operands)
        require(on_values, "its operands depend on the data, and must be constants")
        assert on_values
        if dtype.is_float and any(isinstance(x, Value) and x.dtype.bits == 64 for x in operands):
            dtype = DType.FP64
        return converted(on_values(*operands, dtype=dtype), dtype)


def _power(base: float, exponent: float) -> float:
    """The float comes first, as it overflows at once where an integer would fill the memory."""
    real = math.pow(base, exponent)
    return base**exponent if isinstance(base, int) else real


def _plain(function: Function) -> Function:
    return lambda *operands, dtype: function(*compared(*operands))


def _rounding(function: Function) -> Function:
    return lambda x, dtype: function(x) if x.dtype.is_float else x


_ON_VALUES: dict[str, Function] = {
    "add": ops.add, "sub": ops.subtract, "mul": ops.multiply, "neg": ops.negate, "abs": ops.absolute,
    "eq": ops.equal, "ne": ops.not_equal, "lt": ops.less, "le": ops.less_equal, "gt": ops.greater,
    "ge": ops.greater_equal,
}  # fmt: skip
for _name, _function in _ON_VALUES.items():
    _number(f"operator.{_name}", getattr(operator, _name), _plain(_function))
for _name in ("pos", "lshift", "rshift", "and_", "or_", "not_"):
    _number(f"operator.{_name}", getattr(operator, _name))

_number("operator.truediv", operator.truediv, arithmetic.divide)
_number("operator.floordiv", operator.floordiv, partial(arithmetic.divide, rounding_mode="floor"))
_number("operator.mod", operator.mod, arithmetic.remainder)
_number("operator.pow", _power, arithmetic.power)
_number("math.ceil", math.ceil, _rounding(tosa.CEIL))
_number("math.floor", math.floor, _rounding(tosa.FLOOR))
_number("math.trunc", math.trunc, _rounding(ops.truncate))
_number("builtins.round", round)
_number("torch.sym_int", int, _rounding(ops.truncate))
_number("torch.sym_float", float, _rounding(lambda x: x))
_number("torch.sym_max", max, _plain(ops.maximum))
_number("torch.sym_min", min, _plain(ops.minimum))
_number("torch.sym_not", operator.not_, lambda x, dtype: tosa.LOGICAL_NOT(x))
_number("torch.sym_ite", lambda condition, a, b: a if condition else b)
_number("torch.sym_sum", lambda *terms: sum(terms[0] if isinstance(terms[0], list) else terms))
for _name in ("sqrt", "log2", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan"):
    _number(f"torch._sym_{_name}", getattr(math, _name))
