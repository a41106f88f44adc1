"""The one import driver: from a `SourceGraph` to a TOSA graph, or to all that blocks it."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tosmith.errors import ConversionError, InputError, require
from tosmith.frontends.context import Context, NotConstant, Rounding
from tosmith.frontends.cutting import input_types, needed_nodes, resolve_name
from tosmith.frontends.registry import USER_CONVERTERS, Converter
from tosmith.frontends.source import SourceGraph, SourceNode
from tosmith.ir import (
    Array,
    Graph,
    Origin,
    Shape,
    TensorSpec,
    Value,
    Variable,
    Witness,
    coming_from,
    constant,
    current_origin,
    placeholder,
)  # fmt: skip
from tosmith.ops import signed_source

FindConverter = Callable[[SourceNode, SourceGraph], Converter]

_DEEPEST_CALL = 32
_MOST_BLOCKERS_SHOWN = 20
# What operands and attributes of the wrong length, type or range raise inside a converter.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError)


@dataclass(frozen=True)
class Imported:
    """The graph leaves out empty inputs and outputs, which the specs still list."""

    graph: Graph
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    notes: list[str]


class Blocked(ConversionError):
    """Some layers have no TOSA form. `lost` adds those that depend on them; `rest` computes the others."""

    reasons: Mapping[SourceNode, str]
    lost: Sequence[SourceNode]
    rest: Graph


@dataclass
class Run:
    """What all scopes of one import share."""

    find: FindConverter
    notes: list[str]
    rounding: Rounding = "source"
    inputs: dict[str, Value] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)

    def read_state(self, name: str, initial: Array) -> Value:
        if name not in self.variables:
            before = placeholder(constant(initial).type)
            self.variables[name] = Variable(initial, before, before)
        return self.variables[name].after

    def write_state(self, name: str, value: Value) -> None:
        variable = self.variables[name]
        require(value.type == variable.before.type, f"it stores {value.type} in a {variable.before.type}")
        self.variables[name] = replace(variable, after=value)


@dataclass
class Scope:
    """The values of one graph's tensors. A frontend may keep other things than a `Value` in them."""

    run: Run
    graph: SourceGraph
    values: dict[str, Any]
    depth: int = 0

    def lookup(self, name: str) -> Any:
        if name not in self.values:
            tensor = self.graph.tensor(name)
            if tensor.read is None:
                raise ConversionError(f"nothing in the model gives tensor {name!r} a value")
            self.values[name] = constant(tensor.read())
        return self.values[name]

    def converter(self, node: SourceNode) -> Converter:
        converter = USER_CONVERTERS[self.graph.framework].get(node) or self.run.find(node, self.graph)
        converter.check(node)
        return converter

    def convert(self, node: SourceNode) -> None:
        converter = self.converter(node)
        inputs = [None if name is None else self.lookup(name) for name in node.inputs]
        origin = current_origin() if self.depth else Origin((node.layer,))
        try:
            with coming_from(origin), np.errstate(all="ignore"):
                produced = converter(node, inputs, Context(node, self))
        except NotConstant as error:
            raise ConversionError(self._explain(error)) from None
        except _MALFORMED as error:
            raise ConversionError(f"its inputs or attributes are malformed ({error!r})") from error
        results = produced if isinstance(produced, list | tuple) else [produced]
        for k, name in enumerate(node.outputs):
            # A cut may make one output of a layer an input, and still need the layer for another.
            if name is not None and (self.depth or name not in self.run.inputs):
                require(k < len(results) and results[k] is not None, f"its output {k} is not supported")
                self.values[name] = results[k]

    def call(self, graph: SourceGraph, given: dict[str, Any]) -> list[Any]:
        require(self.depth < _DEEPEST_CALL, f"subgraphs and functions nest more than {_DEEPEST_CALL} deep")
        inner = Scope(self.run, graph, given, self.depth + 1)
        for node in needed_nodes(graph, given, graph.outputs):
            try:
                inner.convert(node)
            except ConversionError as error:
                raise ConversionError(f"inside it, {node.layer}: {error}") from error
        return [inner.lookup(name) for name in graph.outputs]

    def _explain(self, error: NotConstant) -> str:
        read = {error.value, *Graph.of([], [error.value]).uses}
        names = [repr(name) for name, value in self.run.inputs.items() if value in read]
        return (
            f"{error.what} comes from input {' and '.join(names)}, and must be a constant"
            if names
            else str(error)
        )


def import_graph(
    source: SourceGraph,
    find: FindConverter,
    shapes: Mapping[str, Shape] | None = None,
    start_at: Sequence[str] = (),
    end_at: Sequence[str] = (),
    rounding: Rounding = "source",
) -> Imported:
    starts = [resolve_name(source, name, "--start-at") for name in start_at]
    ends = list(dict.fromkeys(resolve_name(source, name, "--end-at") for name in end_at) or source.outputs)
    require(ends, "the model has no outputs; name them with --end-at")
    sized = {resolve_name(source, name, "--shape"): shape for name, shape in (shapes or {}).items()}
    candidates = list(dict.fromkeys([*starts, *source.inputs]))
    if stray := [name for name in sized if name not in candidates]:
        raise InputError(
            f"--shape: {stray[0]!r} is no input; the inputs are {', '.join(map(repr, candidates))}"
        )
    nodes = needed_nodes(source, set(candidates), ends)
    read = {*ends, *(name for node in nodes for name in node.reads)}
    if unread := [name for name in starts if name not in read]:
        raise InputError(f"--start-at: no output depends on {unread[0]!r}")
    # An uncut model keeps even the inputs that it ignores, so that callers need no change.
    names = [name for name in candidates if name in read or not (starts or end_at or source.is_guessed)]

    run = Run(find, [], rounding)
    if source.is_guessed and not end_at:
        run.notes.append(
            f"the file names no outputs; taking {', '.join(map(repr, ends))}; --end-at sets them"
        )
    source = _with_inferred_starts(source, find, starts, sized)
    for name, type in input_types(source, names, sized, run.notes).items():
        run.inputs[name] = placeholder(type) if type.size else constant(np.zeros(type.shape), type.dtype)
    scope = Scope(run, source, dict(run.inputs))
    if blockers := _convert_all(scope, nodes):
        raise _blocked(scope, nodes, ends, blockers)

    outputs = {name: scope.lookup(name) for name in ends}
    for name, value in outputs.items():
        require(isinstance(value, Value), f"output {name!r} is not a tensor")

    def spec(name: str, value: Value) -> TensorSpec:
        quantization = source.tensor(name).quantization if value.dtype.is_integer else None
        return TensorSpec(value.dtype.numpy, value.shape, quantization)

    witnesses = {
        name: _witness(value, spec(name, value), Origin((node.layer,)))
        for node in nodes
        for name in filter(None, node.outputs)
        if isinstance(value := scope.values[name], Value) and value.node
    }
    present = [{name: x for name, x in side.items() if x.size} for side in (run.inputs, outputs)]
    specs = [{name: spec(name, x) for name, x in side.items()} for side in (run.inputs, outputs)]
    graph = Graph(present[0], present[1], run.variables, witnesses)
    return Imported(graph, specs[0], specs[1], list(dict.fromkeys(run.notes)))


def _witness(value: Value, spec: TensorSpec, origin: Origin) -> Witness:
    """Between two integer layers, only the signed form of an unsigned tensor is computed."""
    if signed := signed_source(value):
        return Witness(signed, spec, origin, offset=-signed.dtype.lowest)
    return Witness(value, spec, origin)


def _with_inferred_starts(
    source: SourceGraph, find: FindConverter, starts: Sequence[str], shapes: Mapping[str, Shape]
) -> SourceGraph:
    """Files seldom type their inner tensors, so a cut there is typed by converting what comes before it."""
    tensors = dict(source.tensors)
    for name in starts:
        tensor = source.tensor(name)
        if name in source.inputs or tensor.static_type or (name in shapes and tensor.dtype):
            continue
        try:
            given = {key: shape for key, shape in shapes.items() if key in source.inputs}
            value = import_graph(source, find, given, end_at=[name]).graph.outputs[name]
            tensors[name] = replace(tensor, dtype=value.dtype, shape=None if name in shapes else value.shape)
        except (ConversionError, KeyError) as error:
            if tensor.dtype is None:
                raise ConversionError(
                    f"--start-at: the file does not give the type of {name!r}, "
                    f"and the layers before it do not convert: {error}"
                ) from None
    return replace(source, tensors=tensors)


def _convert_all(scope: Scope, nodes: Sequence[SourceNode]) -> dict[SourceNode, str]:
    """Convert what can be converted. Returns each blocker's reason."""
    blockers: dict[SourceNode, str] = {}
    spoiled: set[str] = set()
    for node in nodes:
        after_blocker = [name for name in node.reads if name in spoiled]
        try:
            if all(name in scope.values for name in after_blocker):
                scope.convert(node)
            else:
                scope.converter(node)  # without its inputs, a layer can still be checked by name
        except ConversionError as error:
            blockers[node] = str(error)
        if after_blocker or node in blockers:
            for name in filter(None, node.outputs):
                spoiled.add(name)
                if name not in scope.values and (type := scope.graph.tensor(name).static_type):
                    scope.values[name] = placeholder(type)
    return blockers


def _blocked(
    scope: Scope,
    nodes: Sequence[SourceNode],
    ends: Sequence[str],
    blockers: Mapping[SourceNode, str],
) -> Blocked:
    verb = "has" if len(blockers) == 1 else "have"
    lines = [f"{len(blockers)} of {len(nodes)} layers {verb} no TOSA form"]
    by_cause: dict[tuple[str, str], list[SourceNode]] = {}
    for node, reason in blockers.items():
        by_cause.setdefault((node.op, reason), []).append(node)
    for (_, reason), (first, *others) in list(by_cause.items())[:_MOST_BLOCKERS_SHOWN]:
        lines.append(f"  {first.layer}{f' and {len(others)} more' if others else ''}: {reason}")
    if len(by_cause) > _MOST_BLOCKERS_SHOWN:
        lines.append(f"  and {len(by_cause) - _MOST_BLOCKERS_SHOWN} more causes")
    lost = _lost_nodes(nodes, blockers)
    spoiled = {name for node in lost for name in node.outputs}
    frontier = [
        name
        for name in dict.fromkeys([*(name for node in lost for name in node.reads), *ends])
        if name not in spoiled and isinstance(value := scope.values.get(name), Value) and value.node
    ]
    # No cut drops a layer that is kept for its effects alone.
    if frontier and not any(node.has_effects and not node.state_written for node in lost):
        lines.append("  to convert the rest:  " + " ".join(f"--end-at{_argument(name)}" for name in frontier))
    error = Blocked("\n".join(lines))
    inputs = {name: x for name, x in scope.run.inputs.items() if x.size}
    state = {name: replace(variable, after=variable.before) for name, variable in scope.run.variables.items()}
    error.reasons, error.lost = blockers, lost
    error.rest = Graph(inputs, {name: scope.values[name] for name in frontier}, state)
    return error


def _lost_nodes(nodes: Sequence[SourceNode], blockers: Iterable[SourceNode]) -> list[SourceNode]:
    """The blockers and what depends on them, also through a variable that a later run reads."""
    readers: dict[str | None, list[SourceNode]] = defaultdict(list)
    state_readers: dict[str, list[SourceNode]] = defaultdict(list)
    for node in nodes:
        for name in node.reads:
            readers[name].append(node)
        for name in node.state_read:
            state_readers[name].append(node)
    lost: set[SourceNode] = set()
    found = list(blockers)
    while found:
        if (node := found.pop()) not in lost:
            lost.add(node)
            found += [other for name in node.outputs for other in readers.pop(name, ())]
            found += [other for name in node.state_written for other in state_readers.pop(name, ())]
    return [node for node in nodes if node in lost]


def _argument(name: str) -> str:
    return ("=" if name.startswith("-") else " ") + shlex.quote(name)
