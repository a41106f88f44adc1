"""Which part of a source graph is converted, in what order, and with what input shapes."""

import difflib
import shlex
from collections.abc import Container, Iterable, Mapping, Sequence

from tosmith.errors import ConversionError, InputError
from tosmith.frontends.source import SourceGraph, SourceNode
from tosmith.ir import Level, Shape, TensorType, format_shape


def resolve_name(graph: SourceGraph, name: str, flag: str) -> str:
    """The tensor that a user means, who may give a signature key, or the name of a layer with one output."""
    known = {*graph.tensors, *graph.inputs, *(out for node in graph.nodes for out in node.outputs if out)}
    if name in known:
        return name
    if name in graph.aliases:
        return graph.aliases[name]
    outputs = [out for node in graph.nodes if node.name == name for out in node.outputs if out]
    if len(outputs) == 1:
        return outputs[0]
    close = outputs or difflib.get_close_matches(name, sorted(known), 3) or list(graph.inputs)
    raise InputError(f"{flag}: the model has no tensor {name!r}; it has {', '.join(map(repr, close))}")


def needed_nodes(graph: SourceGraph, given: Container[str], wanted: Iterable[str]) -> list[SourceNode]:
    """The nodes between `given` tensors and `wanted` ones, producers first, else in the file's order."""
    producers: dict[str, SourceNode] = {}
    for node in graph.nodes:
        for name in filter(None, node.outputs):
            if producers.setdefault(name, node) is not node:
                raise ConversionError(f"{producers[name].layer} and {node.layer} both write tensor {name!r}")

    def sources(names: Iterable[str]) -> list[SourceNode]:
        return [producers[name] for name in names if name in producers and name not in given]

    def sorted_from(roots: Sequence[SourceNode]) -> dict[SourceNode, None]:
        done: dict[SourceNode, None] = {}
        entered: set[SourceNode] = set()
        stack = list(reversed(roots))
        while stack:
            node = stack[-1]
            waiting = [] if node in done else [source for source in sources(node.reads) if source not in done]
            if not waiting:
                done.setdefault(stack.pop())
            elif node in entered:
                raise ConversionError(f"{node.layer} depends on its own output")
            else:
                entered.add(node)
                stack += reversed(waiting)
        return done

    writers: dict[str, list[SourceNode]] = {}
    for node in graph.nodes:
        for name in node.state_written:
            writers.setdefault(name, []).append(node)
    live: set[SourceNode] = set()
    found = [*sources(wanted), *(node for node in graph.nodes if node.has_effects and not node.state_written)]
    while found:
        if (node := found.pop()) not in live:
            live.add(node)
            found += [
                *sources(node.reads),
                *(other for name in node.state_read for other in writers.pop(name, ())),
            ]
    return list(sorted_from([node for node in graph.nodes if node in live]))


def input_types(
    graph: SourceGraph, names: Sequence[str], shapes: Mapping[str, Shape], notes: list[str]
) -> dict[str, TensorType]:
    """Static types for the inputs. A dimension's name, once `shapes` fixes it, holds for every input."""
    named: dict[str, int] = {}
    for name, shape in shapes.items():
        declared = graph.tensor(name).shape
        if declared is not None and not _fits(shape, declared):
            raise InputError(
                f"--shape: input {name!r} is {format_shape(declared)}, and cannot be {format_shape(shape)}"
            )
        named |= {dim: size for dim, size in zip(declared or (), shape, strict=False) if isinstance(dim, str)}
    types, faults = {}, []
    for name in names:
        tensor = graph.tensor(name)
        dims = shapes.get(name, tensor.shape)
        if tensor.dtype is None:
            kind = (
                f"is {tensor.foreign_type}, which TOSA cannot carry" if tensor.foreign_type else "has no type"
            )
            flags = " ".join(f"--start-at {shlex.quote(x)}" for x in _first_typed_after(graph, name))
            faults.append(f"input {name!r} {kind}\n  to start after it, use {flags or '--start-at'}")
            continue
        if dims is None:
            faults.append(f"input {name!r} has no shape in the file\n  give one with:  {_flag(name, ['…'])}")
            continue
        known = [named.get(dim, dim) if isinstance(dim, str) else dim for dim in dims]
        if known and not isinstance(known[0], int):
            known[0] = 1
            notes.append(f"input {name!r} has an unknown leading dimension, taken as 1; --shape sets it")
        sizes = tuple(dim for dim in known if isinstance(dim, int))
        if len(sizes) < len(known):
            example = [dim if isinstance(dim, int) else "N" for dim in known]
            faults.append(
                f"input {name!r} is {format_shape(dims)}, and TOSA shapes are static\n"
                f"  give each N its size:  {_flag(name, example)}"
            )
            continue
        types[name] = type = TensorType(tensor.dtype, sizes)
        if type.size > Level.BYTES:
            faults.append(f"input {name!r} is {type}, and TOSA's tensors end at 2 GiB")
    if faults:
        raise ConversionError("\n".join(faults))
    return types


def _first_typed_after(graph: SourceGraph, name: str) -> list[str]:
    """The results of an input's readers, if TOSA can carry them all."""
    results = [y for node in graph.nodes if name in node.inputs for y in node.outputs if y]
    return results if all(graph.tensor(y).dtype for y in results) else []


def _fits(shape: Shape, declared: tuple[int | str | None, ...]) -> bool:
    return len(shape) == len(declared) and all(
        not isinstance(dim, int) or dim == size for dim, size in zip(declared, shape, strict=True)
    )


def _flag(name: str, dims: Sequence[object]) -> str:
    return "--shape " + shlex.quote(f"{name}={','.join(map(str, dims))}")
