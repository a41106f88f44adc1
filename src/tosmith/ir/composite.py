"""Functions such as softmax, which stay whole until a pass dissolves them into TOSA operators."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tosmith.ir.graph import Node, Value, placeholder
from tosmith.ir.operator import Op
from tosmith.ir.origin import coming_from
from tosmith.ir.types import TensorType

_REMEMBERED_TYPES = 256


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Composite(Op):
    """A node of this kind stands for the TOSA nodes that `body` emits, and for nothing else.

    Its attributes are the body's keyword arguments. An attribute called `axis` or `axes` names axes of
    the first input, which lets a transpose pass through.
    """

    body: Callable[..., Value]

    def dissolve(self, node: Node) -> Value:
        with coming_from(node.origin):
            return self.body(*node.inputs, **node.attrs)

    def _complete(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        return {**(self.body.__kwdefaults__ or {}), **attrs}


def composite(
    meaning: Callable[..., Any], *, elementwise: bool = False
) -> Callable[[Callable[..., Value]], Composite]:
    """Declare a composite by its body. `meaning` computes it in NumPy, to fold constants exactly."""

    def declare(body: Callable[..., Value]) -> Composite:
        @lru_cache(_REMEMBERED_TYPES)  # a body can be a hundred nodes, and layers repeat
        def infer(*types: TensorType, **attrs: Any) -> TensorType:
            return body(*map(placeholder, types), **attrs).type

        operands: Sequence[str] = body.__code__.co_varnames[: body.__code__.co_argcount]
        return Composite(
            body.__name__, 0, tuple(operands), (), infer, meaning, elementwise=elementwise, body=body
        )

    return declare
