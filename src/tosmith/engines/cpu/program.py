"""A schedule as one C file and one block of weights."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from tosmith.engines.cpu.code import Code, comment, element_type, linear
from tosmith.engines.cpu.contraction import emit_contraction
from tosmith.engines.cpu.depthwise import emit_depthwise
from tosmith.engines.cpu.expressions import cost
from tosmith.engines.cpu.function import Function
from tosmith.engines.cpu.loops import emit_loops
from tosmith.engines.cpu.target import Target
from tosmith.engines.schedule import Schedule
from tosmith.engines.schedule.memory import ALIGNMENT, aligned
from tosmith.engines.schedule.steps import Branch, Contraction, Depthwise, Fill, Kernel, Loop, Scatter, Step
from tosmith.engines.schedule.views import Buffer, View, merged_axes, regroup
from tosmith.ir import Array, DType, Origin
from tosmith.ir.operators.control import MOST_ITERATIONS

# Vector instructions below which a kernel ends before a second thread would have helped.
_WORTH_SHARING = 12_000


@dataclass(frozen=True)
class Program:
    source: str
    weights: Array  # bytes
    arena_size: int
    loops: Sequence[Origin]  # the status of a run is 0, or one more than the index of a loop that did not end


def aligned_bytes(count: int) -> Array:
    spare = np.zeros(count + ALIGNMENT, np.uint8)
    return spare[-spare.ctypes.data % ALIGNMENT :][:count]


def _header(name: str) -> str:
    return files(__package__).joinpath("c", f"{name}.h").read_text()


def generate(schedule: Schedule, target: Target) -> Program:
    writer = _Writer(schedule, target)
    with writer.main.block(
        "static int model_run(void *const *slots, const char *weights, char *arena, member self)"
    ):
        writer.write(schedule.steps)
        writer.main.line("return 0;")
    parts = [f"#define LANES {target.lanes}", *map(_header, ("vector", "integers", "functions", "team"))]
    parts += [*writer.kernels, "\n".join(writer.main.lines), _header("pool")]
    weights = aligned_bytes(writer.weights_size)
    for buffer, offset in writer.weight_offsets.items():
        assert buffer.data is not None
        stored = np.int8 if buffer.type.dtype is DType.INT4 else buffer.data.dtype
        np.ndarray(buffer.data.shape, stored, weights, offset)[...] = buffer.data
    return Program("\n\n".join(parts), weights, schedule.arena.size, writer.loops)


@dataclass(frozen=True)
class _Access:
    """What a step did since the last barrier."""

    buffer: Buffer
    writes: bool
    shared: bool


class _Writer:
    def __init__(self, schedule: Schedule, target: Target) -> None:
        self.main = Code()
        self.kernels: list[str] = []
        self.weight_offsets: dict[Buffer, int] = {}
        self.weights_size = 0
        self.loops: list[Origin] = []
        self._arena = schedule.arena
        self._target = target
        self._names: dict[str, str] = {}
        self._pending: set[_Access] = set()

    def write(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Branch):
                self._branch(step)
            elif isinstance(step, Loop):
                self._loop(step)
            elif isinstance(step, Fill):
                self._fill(step)
            elif isinstance(step, Scatter):
                self._call(step, _scatter(Function(self._target, step.output), step), shared=False)
            else:
                self._kernel(step)

    def _kernel(self, kernel: Kernel) -> None:
        function = Function(self._target, kernel.output)
        emit = {Contraction: emit_contraction, Depthwise: emit_depthwise}.get(type(kernel.anchor), emit_loops)
        emit(function, kernel)
        work = kernel.output.type.size / self._target.lanes * (kernel.taps + 4 * cost(kernel))
        self._call(kernel, function, shared=work >= _WORTH_SHARING and function.items > 1)

    def _call(self, step: Kernel | Scatter, function: Function, shared: bool) -> None:
        """Layers of the same shape share one function."""
        label, nameless = comment(str(step.origin)), function.text("")
        if nameless not in self._names:
            self._names[nameless] = f"kernel_{len(self._names)}"
            self.kernels.append(f"{label}\n{function.text(self._names[nameless])}")
        self._wait_for(step.reads, step.output, shared)
        pointers = ", ".join(self._address(*place) for place in function.parameters)
        call = f"{self._names[nameless]}({pointers}, "
        self.main.line(
            f"{call}SHARE({function.items})); {label}"
            if shared
            else f"ALONE {call}0, {function.items}); {label}"
        )

    def _fill(self, step: Fill) -> None:
        self._wait_for([], step.output, shared=False)
        view, width = step.output, step.value.itemsize
        axes = regroup(view, merged_axes([view], range(len(view.shape)))).axes
        run = axes.pop()[0] if axes and axes[-1][1] == 1 else 1
        rows, pitch = axes.pop() if axes else (1, 0)
        pattern = int.from_bytes(step.value.tobytes() * (4 // width), "little")
        with ExitStack() as nest:
            terms = [
                (nest.enter_context(self.main.loop(f"i{k}", size)), stride)
                for k, (size, stride) in enumerate(axes)
            ]
            start = linear(terms, self._address(view.buffer, view.offset))
            self.main.line(f"ALONE fill({start}, {pattern:#x}u, {run * width}, {rows}, {pitch * width});")

    def _branch(self, step: Branch) -> None:
        with self.main.block():
            self._decide(step.condition)
            for head, steps in (("if (holds)", step.then_steps), ("else", step.else_steps)):
                with self.main.block(head):
                    self.write(steps)
                    self._barrier()

    def _loop(self, step: Loop) -> None:
        self.loops.append(step.origin)
        status = len(self.loops)
        self._barrier()
        with self.main.block("for (int rounds = 0;; rounds++)"):
            self.write(step.test)
            self._decide(step.condition)
            self.main.line("if (!holds) break;")
            self.main.line(f"if (rounds == {MOST_ITERATIONS}) return {status};")
            self.write(step.body)
            self._barrier()

    def _decide(self, condition: View) -> None:
        """Every thread must read the condition after it is written, and before its bytes are used again."""
        self._barrier()
        self.main.line(f"const int holds = *({self._address(condition.buffer, condition.offset)});")
        self._barrier()

    def _barrier(self) -> None:
        self.main.line("BARRIER();")
        self._pending.clear()

    def _wait_for(self, reads: Sequence[View], output: View, shared: bool) -> None:
        accesses = {_Access(output.buffer, True, shared)}
        accesses |= {_Access(view.buffer, False, shared) for view in reads if not view.is_constant}
        too_many_to_compare = len(self._pending) > 256
        if too_many_to_compare or any(self._conflict(a, b) for a in accesses for b in self._pending):
            self._barrier()
        self._pending |= accesses

    def _conflict(self, a: _Access, b: _Access) -> bool:
        if not (a.shared or b.shared) or not (a.writes or b.writes):
            return False
        if a.buffer is b.buffer:
            return a.writes != b.writes  # two writers of one buffer have a part each
        if not (a.buffer.in_arena and b.buffer.in_arena):
            return False
        first, second = sorted((a.buffer, b.buffer), key=self._arena.offsets.__getitem__)
        return self._arena.offsets[second] < self._arena.offsets[first] + first.type.nbytes

    def _address(self, buffer: Buffer, offset: int) -> str:
        type = element_type(buffer.type.dtype)
        if buffer.slot is not None:
            return linear([(offset, 1)], f"({type} *)slots[{buffer.slot}]")
        if buffer.in_arena:
            return linear([(offset, 1)], f"({type} *)(arena + {self._arena.offsets[buffer]})")
        if buffer not in self.weight_offsets:
            self.weight_offsets[buffer] = self.weights_size
            self.weights_size += aligned(buffer.type.nbytes)
        return linear([(offset, 1)], f"(const {type} *)(weights + {self.weight_offsets[buffer]})")


def _scatter(function: Function, step: Scatter) -> Function:
    batch, count, channels = step.updates.shape
    with function.work_items({"n": batch, "w": count}) as (n, w):
        function.line(
            f"const idx k = clamp_index(*({function.address(step.indices, (n, w))}), {step.output.shape[1]});"
        )
        with function.loop("c", channels) as c:
            place = function.address(step.output, (n, "k", c))
            function.line(f"*({place}) = *({function.address(step.updates, (n, w, c))});")
    return function
