"""PyTorch's converters, by names such as `aten.add.Tensor`. The overload `default` goes without saying."""

from collections.abc import Callable

from tosmith.frontends.registry import Function, Registry

REGISTRY = Registry()
ON_COMPLEX = Registry()  # for calls that take or give a complex tensor
converts = REGISTRY.converts


def aten(*names: str) -> Callable[[Function], Function]:
    return converts(*in_aten(*names))


def in_aten(*names: str) -> list[str]:
    return [f"aten.{name}" for name in names]
