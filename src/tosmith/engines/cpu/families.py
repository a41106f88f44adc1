"""Which emitter writes which kernel."""

from tosmith.engines.cpu.contraction import emit_contraction
from tosmith.engines.cpu.depthwise import emit_depthwise
from tosmith.engines.cpu.function import Function
from tosmith.engines.cpu.loops import emit_loops, emit_scatter
from tosmith.engines.cpu.normalization import emit_normalization
from tosmith.engines.cpu.target import Target
from tosmith.engines.cpu.transposition import crossing_axes, emit_transposition
from tosmith.engines.cpu.winograd import emit_winograd
from tosmith.engines.schedule.steps import Contraction, Depthwise, Kernel, Normalization, Scatter, Winograd

_EMITTERS = {
    Contraction: emit_contraction,
    Depthwise: emit_depthwise,
    Normalization: emit_normalization,
    Winograd: emit_winograd,
}


def emit(step: Kernel | Scatter, target: Target, by_rows: bool = False) -> Function:
    """With `by_rows`, each row of the output is the same number of consecutive work items."""
    function = Function(target, step.output, by_rows)
    if isinstance(step, Scatter):
        emit_scatter(function, step)
    elif not by_rows and crossing_axes(step, target.lanes):
        emit_transposition(function, step)
    else:
        _EMITTERS.get(type(step.anchor), emit_loops)(function, step)
    return function
