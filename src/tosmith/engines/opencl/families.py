"""Which emitter writes which kernel."""

from collections.abc import Callable

from tosmith.engines.opencl.contraction import emit_contraction
from tosmith.engines.opencl.depthwise import emit_depthwise
from tosmith.engines.opencl.function import Emission
from tosmith.engines.opencl.loops import emit_loops
from tosmith.engines.opencl.movement import emit_fill, emit_scatter
from tosmith.engines.opencl.teams import emit_normalization, emit_reduction
from tosmith.engines.opencl.winograd import emit_winograd_inputs, emit_winograd_outputs
from tosmith.engines.schedule.steps import (
    Contraction,
    Depthwise,
    Fill,
    Kernel,
    Normalization,
    Reduction,
    Scatter,
    WinogradInputs,
    WinogradOutputs,
)

# By the type of the anchor. `emit_loops` takes lookups, reductions and kernels without one.
_EMITTERS: dict[type, Callable[[Emission, Kernel], None]] = {
    Contraction: emit_contraction,
    Depthwise: emit_depthwise,
    WinogradInputs: emit_winograd_inputs,
    WinogradOutputs: emit_winograd_outputs,
    Normalization: emit_normalization,
    Reduction: emit_reduction,
}


def emit(emission: Emission, step: Kernel | Fill | Scatter) -> None:
    if isinstance(step, Fill):
        emit_fill(emission, step)
    elif isinstance(step, Scatter):
        emit_scatter(emission, step)
    else:
        _EMITTERS.get(type(step.anchor), emit_loops)(emission, step)
        emission.method = step.label or emission.method
