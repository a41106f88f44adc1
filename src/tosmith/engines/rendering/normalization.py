"""Layer norm of one row, given a way to combine its elements."""

from collections.abc import Callable

from tosmith.engines.rendering.body import Body
from tosmith.engines.rendering.code import Index, splat
from tosmith.engines.schedule.steps import Normalization
from tosmith.ir import DType, tosa

Term = Callable[[Index, int], str]  # from a first element and a count of lanes to a vector


def standardized(function: Body, anchor: Normalization, x: Term, over_row: Callable[..., str]) -> Term:
    count, epsilon = (splat(number, DType.FP32) for number in (anchor.x.shape[-1], anchor.attrs["epsilon"]))
    mean = (
        function.let("const vf", f"{over_row(tosa.ADD, x)} / {count}") if anchor.attrs["center"] else "0.0f"
    )

    def square(k: Index, used: int) -> str:
        centered = function.let("const vf", f"{x(k, used)} - {mean}")
        return f"{centered} * {centered}"

    scale = function.let("const vf", f"1.0f / sqrt_vf({over_row(tosa.ADD, square)} / {count} + {epsilon})")
    return lambda k, used: f"({x(k, used)} - {mean}) * {scale}"
