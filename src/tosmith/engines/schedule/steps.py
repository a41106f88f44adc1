"""What an engine has to run: kernels, and the control flow around them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeAlias

from tosmith.engines.schedule.views import View, merged_axes, regroup
from tosmith.ir import Array, Node, Op, Origin, Shape, Value, placeholder
from tosmith.ir.operators.control import MOST_ITERATIONS

# Unless an anchor says otherwise, its views have the kernel's axes, and then the "taps" that it reduces.


@dataclass(frozen=True)
class Contraction:
    """bias + Σ x × weight over the taps. `x` is the same along the last axis of the kernel.

    Every dense convolution and matrix product is one of these. Its `method` is "direct" where `x` is windows
    that slide over a convolution's input, and "gemm" where `x` is a matrix with one row for each position.
    It is "winograd" between that method's two transforms.
    """

    x: View
    weight: View
    bias: View | None
    method: str = "gemm"


@dataclass(frozen=True)
class Depthwise:
    """A depthwise convolution that skips its padding. Only `bias` has the kernel's axes."""

    x: View  # [N, H, W, C]
    weight: View  # [KH, KW, C]
    bias: View
    pad: Shape
    stride: Shape
    dilation: Shape
    input_zp: int


@dataclass(frozen=True)
class Reduction:
    """`op` (ADD, MUL, MAXIMUM, MINIMUM, a logical one, or ARGMAX) over the taps of `x`.

    With weights it is bias + Σ x × weight.
    """

    op: Op
    x: View
    weight: View | None = None
    bias: View | None = None
    nan_mode: str = "PROPAGATE"


@dataclass(frozen=True)
class Lookup:
    """`x`, moved by index × stride for each of `indices`. An index is clamped to its count."""

    x: View
    indices: tuple[View, ...]
    strides: Shape
    counts: Shape


@dataclass(frozen=True)
class Winograd:
    """A float32 3×3 convolution of stride 1 with no padding. Only `bias` has the kernel's axes.

    The result is at least 4 high and wide, and the channels of `x` are dense.
    """

    x: View  # [N, H + 2, W + 2, C]
    weight: View  # [outputs, 3, 3, C], constant
    bias: View


@dataclass(frozen=True)
class WinogradInputs:
    """The first of Winograd's stages. The kernel's axes are [36 points, N, tiles down, tiles across, C]."""

    x: View  # [N, H + 2, W + 2, C]


@dataclass(frozen=True)
class WinogradOutputs:
    """The last of Winograd's stages. `x` and `plain_weight` serve for tiles that are not finite."""

    products: View  # [36 points, N, tiles down, tiles across, outputs]
    x: View
    plain_weight: View  # [outputs, 3, 3, C]
    bias: View


@dataclass(frozen=True)
class Normalization:
    """The composite `op` (softmax, or normalization) along the last axis of `x`."""

    op: Op
    x: View
    attrs: Mapping[str, Any]


Anchor: TypeAlias = (
    Contraction | Depthwise | Winograd | WinogradInputs | WinogradOutputs | Reduction | Normalization | Lookup
)


def _views_of(anchor: Anchor) -> Iterator[View]:
    for item in vars(anchor).values():
        yield from (view for view in (item if isinstance(item, tuple) else [item]) if isinstance(view, View))


def _with_views(anchor: Anchor, change: Callable[[View], View]) -> Anchor:
    def changed(item: object) -> object:
        if isinstance(item, tuple):
            return tuple(map(changed, item))
        return change(item) if isinstance(item, View) else item

    return type(anchor)(*(changed(getattr(anchor, part.name)) for part in fields(anchor)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Kernel:
    """For each element of `output`: the anchors and loads, then the elementwise `nodes`, then a store.

    It has one heavy anchor, or any number of lookups. The output never overlaps what it reads.
    """

    output: View
    result: Value
    origin: Origin
    loads: Mapping[Value, View] = field(default_factory=dict)
    anchors: Mapping[Value, Anchor] = field(default_factory=dict)
    nodes: Sequence[Node] = ()
    label: str = ""  # for profiles, where it only serves a convolution's method

    @property
    def shape(self) -> Shape:
        return self.output.shape

    @property
    def anchor(self) -> Anchor | None:
        return next(iter(self.anchors.values()), None)

    @property
    def reads(self) -> list[View]:
        return [
            *(view for anchor in self.anchors.values() for view in _views_of(anchor)),
            *self.loads.values(),
        ]

    @property
    def taps(self) -> int:
        """How many elements go into one result."""
        anchor = self.anchor
        if isinstance(anchor, Depthwise):
            return math.prod(anchor.weight.shape[:2])
        if isinstance(anchor, Winograd):
            return math.prod(anchor.weight.shape[1:])
        return math.prod(anchor.x.shape[len(self.shape) :]) if anchor else 1

    @property
    def multiply_adds(self) -> int:
        has_weights = getattr(self.anchor, "weight", None) is not None
        return self.output.type.size * self.taps if has_weights else 0

    def with_views(self, change: Callable[[View], View]) -> Kernel:
        return replace(
            self,
            output=change(self.output),
            loads={value: change(view) for value, view in self.loads.items()},
            anchors={value: _with_views(anchor, change) for value, anchor in self.anchors.items()},
        )

    def regroup(self, groups: Sequence[Sequence[int]]) -> Kernel:
        """The same work over merged or reordered axes."""
        rank = len(self.shape)
        return self.with_views(
            lambda view: regroup(view, [*groups, *([k] for k in range(rank, len(view.shape)))])
        )

    def in_memory_order(self) -> Kernel:
        """Axes merged, with the output's densest last."""
        return self.regroup(merged_axes([self.output, *self.reads], self.output.sparsest_first) or [[]])

    def as_rows(self) -> Kernel:
        """The last axis as it is, and the others merged."""
        last = len(self.shape) - 1
        return self.regroup([*merged_axes([self.output, *self.reads], range(last)), [last]])


@dataclass(frozen=True)
class Fill:
    output: View
    value: Array
    origin: Origin
    reads: Sequence[View] = ()


@dataclass(frozen=True)
class Scatter:
    """output[n, indices[n, w], c] = updates[n, w, c], in order. An index is clamped."""

    output: View
    indices: View
    updates: View
    origin: Origin

    @property
    def reads(self) -> list[View]:
        return [self.indices, self.updates, self.output]  # the output too: what it holds must be there first


@dataclass(frozen=True)
class Link:
    """Row y of kernel `consumer` reads `reach` rows of kernel `producer`, from y × stride + offset on."""

    producer: int
    consumer: int
    stride: int
    offset: int
    reach: int

    def first_row(self, row: int) -> int:
        return row * self.stride + self.offset


@dataclass(frozen=True)
class Strips:
    """Kernels that take turns, for `rows` rows of the last at a time. Only its result is ever whole."""

    kernels: Sequence[Kernel]
    links: Sequence[Link]
    rows: int
    rows_held: Sequence[int]  # of each other kernel's result, at most

    @property
    def output(self) -> View:
        return self.kernels[-1].output

    @property
    def reads(self) -> list[View]:
        inner = {kernel.output.buffer for kernel in self.kernels[:-1]}
        return [view for kernel in self.kernels for view in kernel.reads if view.buffer not in inner]


@dataclass(frozen=True)
class Branch:
    condition: View
    then_steps: Sequence[Step]
    else_steps: Sequence[Step]
    origin: Origin


@dataclass(frozen=True)
class Loop:
    """Run `test`, stop unless `condition` is then true, run `body`, and go round again."""

    test: Sequence[Step]
    condition: View
    body: Sequence[Step]
    origin: Origin


Step: TypeAlias = Kernel | Fill | Scatter | Strips | Branch | Loop


@dataclass(frozen=True)
class Call:
    """A step as an engine has written it."""

    step: Kernel | Fill | Scatter
    method: str  # the kernel family and its choices, for people


def copying(source: View, destination: View, origin: Origin, label: str = "") -> Kernel:
    element = placeholder(source.type)
    return Kernel(destination, element, origin, {element: source}, label=label)


def flattened(steps: Sequence[Step]) -> Iterator[Step]:
    """Each branch or loop, and then the steps inside it."""
    for step in steps:
        yield step
        if isinstance(step, Branch):
            yield from flattened([*step.then_steps, *step.else_steps])
        elif isinstance(step, Loop):
            yield from flattened([*step.test, *step.body])


def endless_loop(origin: Origin) -> str:
    return f"{origin}: the loop has not ended after {MOST_ITERATIONS:,} iterations"
