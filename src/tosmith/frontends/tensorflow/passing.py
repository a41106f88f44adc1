"""Layers that hand their input on, check it, or do nothing that an inference needs."""

from typing import Any

from tosmith import ops
from tosmith.frontends.tensorflow.registry import REGISTRY, converts
from tosmith.ir import Value, constant


@converts(
    "Identity", "RefIdentity", "Snapshot", "StopGradient", "PreventGradient", "GuaranteeConst", "DeepCopy",
    "DebugGradientIdentity", "DebugIdentity", "DebugIdentityV2",
    "PlaceholderWithDefault", "EnsureShape", "Copy", "CopyHost",
)  # fmt: skip
def identity(x: Any, **checks: Any) -> Any:
    return [x]  # `x` may be a list itself, or a variable


@converts("CheckNumerics", "CheckNumericsV2")
def check_numerics(x: Value, *, message: str = "") -> Value:
    fault = f"the tensor holds NaN or infinity: {message!r}"
    return ops.failing_where(ops.is_nan(x - x), fault, x)


@converts("Print")
def print_(x: Any, *printed: Any, **format: Any) -> Any:
    return [x]


@converts("NoOp")
def nothing() -> Value:
    return constant(False)


REGISTRY.refuses(
    "PartitionedCall", "StatefulPartitionedCall", because="the file lacks the function that it calls"
)
