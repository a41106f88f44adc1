"""A buffer that forward() changes is state, which lasts from one run to the next."""

from collections.abc import Mapping
from dataclasses import replace

from tosmith.frontends.context import Context
from tosmith.frontends.pytorch.registry import converts
from tosmith.frontends.source import SourceGraph, SourceNode
from tosmith.ir import Array, Value
from tosmith.ops import cast


def with_state(graph: SourceGraph, state: Mapping[str, str]) -> SourceGraph:
    """`state` has the stored tensors that change, each with the tensor that is its new value."""
    tensors, reads, writes = dict(graph.tensors), [], []
    for name, new in state.items():
        read = tensors[name].read
        assert read
        tensors[name] = replace(tensors[name], read=None)
        reads.append(SourceNode(name, "torch.ReadBuffer", [], [name], {"initial": read()}, state_read=[name]))
        writes.append(
            SourceNode(name, "torch.WriteBuffer", [name, new], [], has_effects=True, state_written=[name])
        )
    return replace(graph, nodes=[*reads, *graph.nodes, *writes], tensors=tensors)


@converts("torch.ReadBuffer")
def read_buffer(*, initial: Array, context: Context) -> Value:
    return context.read_state(context.node.name, initial)


@converts("torch.WriteBuffer")
def write_buffer(old: Value, new: Value, *, context: Context) -> list[Value]:
    context.write_state(context.node.name, cast(new, old.dtype))
    return []
