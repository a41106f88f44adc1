"""A schedule as one C file and one block of weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from tosmith.engines.cpu.barriers import Hazards
from tosmith.engines.cpu.code import Code, comment, element_type, linear
from tosmith.engines.cpu.expressions import cost
from tosmith.engines.cpu.families import emit
from tosmith.engines.cpu.function import Function
from tosmith.engines.cpu.streaming import emit_strips
from tosmith.engines.cpu.target import Target
from tosmith.engines.schedule import Schedule
from tosmith.engines.schedule.memory import ALIGNMENT, aligned
from tosmith.engines.schedule.steps import Branch, Fill, Kernel, Loop, Scatter, Step, Strips
from tosmith.engines.schedule.views import Buffer, View, merged_axes, regroup
from tosmith.ir import Array, DType, Origin
from tosmith.ir.operators.control import MOST_ITERATIONS

# Vector instructions below which a kernel ends before a second thread would have helped.
_WORTH_SHARING = 12_000


@dataclass(frozen=True)
class Call:
    step: Kernel | Fill | Scatter
    method: str  # the kernel family and its choices, for people


@dataclass(frozen=True)
class Program:
    """Each thread's scratch lies after the arena, in the same block."""

    source: str
    weights: Array  # bytes
    arena_size: int
    scratch_size: int
    calls: Sequence[Call]
    loops: Sequence[Origin]  # the status of a run is 0, or one more than the index of a loop that did not end

    def memory_size(self, threads: int) -> int:
        return self.arena_size + threads * self.scratch_size


def aligned_bytes(count: int) -> Array:
    spare = np.zeros(count + ALIGNMENT, np.uint8)
    return spare[-spare.ctypes.data % ALIGNMENT :][:count]


def header(name: str) -> str:
    return files(__package__).joinpath("c", f"{name}.h").read_text()


def generate(schedule: Schedule, target: Target, timed: bool = False) -> Program:
    """A `timed` program adds its first thread's nanoseconds in call k to `tosmith_elapsed[k]`."""
    writer = _Writer(schedule, target, timed)
    writer.write(schedule.steps)
    arena, scratch = schedule.arena.size, aligned(writer.scratch_size)
    main = [
        "static int model_run(void *const *slots, const char *weights, char *arena, member self) {",
        f"    char *const scratch = arena + {arena} + (idx)self.index * {scratch};",
        *writer.main.lines,
        "    return 0;\n}",
    ]
    parts = [
        f"#define LANES {target.lanes}",
        *map(header, ("vector", "integers", "functions", "winograd", "team")),
    ]
    parts += [f"#define CALLS {len(writer.calls) or 1}", header("clock")] if timed else []
    parts += [*writer.kernels, "\n".join(main), header("pool")]
    weights = aligned_bytes(writer.weights_size)
    for buffer, offset in writer.weight_offsets.items():
        assert buffer.data is not None
        stored = np.int8 if buffer.type.dtype is DType.INT4 else buffer.data.dtype
        np.ndarray(buffer.data.shape, stored, weights, offset)[...] = buffer.data
    return Program("\n\n".join(parts), weights, arena, scratch, writer.calls, writer.loops)


class _Writer:
    def __init__(self, schedule: Schedule, target: Target, timed: bool) -> None:
        self.main = Code(depth=1)
        self.kernels: list[str] = []
        self.calls: list[Call] = []
        self.loops: list[Origin] = []
        self.weight_offsets: dict[Buffer, int] = {}
        self.weights_size = 0
        self.scratch_size = 0
        self._arena = schedule.arena
        self._hazards = Hazards(schedule.arena)
        self._target = target
        self._timed = timed
        self._names: dict[str, str] = {}

    def write(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Branch):
                self._branch(step)
            elif isinstance(step, Loop):
                self._loop(step)
            elif isinstance(step, Fill):
                self._fill(step)
            elif isinstance(step, Strips):
                self._strips(step)
            else:
                self._whole(step)

    def _whole(self, step: Kernel | Scatter) -> None:
        function, shared = emit(step, self._target), False
        if isinstance(step, Kernel) and function.items > 1:
            shared = (
                step.output.type.size / self._target.lanes * (step.taps + 4 * cost(step)) >= _WORTH_SHARING
            )
        self._wait_for(step.reads, step.output, shared)
        items = f"SHARE({function.items})" if shared else f"0, {function.items}"
        self._call(Call(step, function.method), self._invocation(step, function, items, {}), shared)

    def _strips(self, strips: Strips) -> None:
        def call(index: int, first: str, stop: str, places: Mapping[Buffer, str]) -> None:
            kernel = strips.kernels[index]
            function = emit(kernel, self._target, by_rows=True)
            per_row = function.items // kernel.shape[1]
            invocation = self._invocation(
                kernel, function, f"{first} * {per_row}, {stop} * {per_row}", places
            )
            self._call(Call(kernel, f"{function.method}, in strips"), invocation, shared=True)

        self._wait_for(strips.reads, strips.output, shared=True)
        self.scratch_size = max(self.scratch_size, emit_strips(self.main, strips, call))

    def _invocation(
        self, step: Kernel | Scatter, function: Function, items: str, places: Mapping[Buffer, str]
    ) -> str:
        """Layers of the same shape share one function."""
        label, nameless = comment(str(step.origin)), function.text("")
        if nameless not in self._names:
            self._names[nameless] = f"kernel_{len(self._names)}"
            self.kernels.append(f"{label}\n{function.text(self._names[nameless])}")
        pointers = [self._address(buffer, offset, places) for buffer, offset in function.parameters]
        pointers += ["(float *)scratch"] if function.scratch_floats else []
        self.scratch_size = max(self.scratch_size, 4 * function.scratch_floats)
        return f"{self._names[nameless]}({', '.join(pointers)}, {items})"

    def _call(self, call: Call, invocation: str, shared: bool) -> None:
        statement = f"TIMED({len(self.calls)}, {invocation})" if self._timed else invocation
        self.main.line(f"{'' if shared else 'ALONE '}{statement}; {comment(str(call.step.origin))}")
        self.calls.append(call)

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
            start = linear(terms, self._address(view.buffer, view.offset, {}))
            invocation = f"fill({start}, {pattern:#x}u, {run * width}, {rows}, {pitch * width})"
            self._call(Call(step, "fill"), invocation, shared=False)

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
        self.main.line(f"const int holds = *({self._address(condition.buffer, condition.offset, {})});")
        self._barrier()

    def _barrier(self) -> None:
        self.main.line("BARRIER();")
        self._hazards.clear()

    def _wait_for(self, reads: Sequence[View], output: View, shared: bool) -> None:
        if self._hazards.must_wait(reads, output, shared):
            self.main.line("BARRIER();")

    def _address(self, buffer: Buffer, offset: int, places: Mapping[Buffer, str]) -> str:
        type = element_type(buffer.type.dtype)
        if buffer.slot is not None:
            return linear([(offset, 1)], f"({type} *)slots[{buffer.slot}]")
        if buffer.in_arena:
            place = places.get(buffer) or f"arena + {self._arena.offsets[buffer]}"
            return linear([(offset, 1)], f"({type} *)({place})")
        if buffer not in self.weight_offsets:
            self.weight_offsets[buffer] = self.weights_size
            self.weights_size += aligned(buffer.type.nbytes)
        return linear([(offset, 1)], f"(const {type} *)(weights + {self.weight_offsets[buffer]})")
