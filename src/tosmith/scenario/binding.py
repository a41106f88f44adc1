"""Matches a dispatch's bindings with a graph's ports."""

from collections.abc import Sequence

from tosmith import passes
from tosmith.ir import Graph, TensorSpec
from tosmith.model import Model
from tosmith.scenario import schema
from tosmith.scenario.context import Context
from tosmith.scenario.ports import Port
from tosmith.scenario.steps import GraphStep
from tosmith.scenario.storage import ImageStorage, Storage, TensorStorage


def bind(
    command: schema.Dispatch, ports: Sequence[Port], context: Context, by_set: bool = False
) -> dict[Port, Storage] | None:
    """None if any port has nothing that fits. As in Arm's runner, a VGF's ports go by their id alone."""
    by_set = by_set or len({port.id for port in ports}) < len({(port.set, port.id) for port in ports})
    bound: dict[Port, Storage] = {}
    named: set[Port] = set()
    for binding, storage in context.bound(command):
        matches = [
            port for port in ports if port.id == binding.id and (port.set == binding.set or not by_set)
        ]
        if not matches:
            known = ", ".join(f"set {port.set}, id {port.id} ({port})" for port in ports[:16])
            reason = f"the graph has nothing at set {binding.set}, id {binding.id}; it has {known}"
            context.faults.add(binding.where, reason)
        for port in matches:
            if port in named:
                context.faults.add(binding.where, f"the graph's {port}, id {port.id}, is bound twice")
            named.add(port)
            if storage:
                storage.is_written |= port.is_output
                with context.faults.at(binding.where):
                    port.check(storage)
                    bound[port] = storage
    for port in ports:
        if port not in named:
            reason = f"nothing is bound to set {port.set}, id {port.id}: the graph's {port}, {port.wanted}"
            context.faults.add(f"{command.where}.bindings", reason)
    return bound if len(bound) == len(ports) else None


def model_of(graph: Graph) -> Model:
    inputs, outputs = (
        {name: TensorSpec(value.type.dtype.numpy, value.type.shape) for name, value in side.items()}
        for side in (graph.inputs, graph.outputs)
    )
    return Model(passes.optimize(graph), inputs, outputs)


def graph_step(name: str, command: schema.Dispatch, model: Model, bound: dict[Port, Storage]) -> GraphStep:
    arrays = {port: s for port, s in bound.items() if isinstance(s, TensorStorage | ImageStorage)}
    inputs = {port.name: storage for port, storage in arrays.items() if not port.is_output}
    outputs = {port.name: storage for port, storage in arrays.items() if port.is_output}
    return GraphStep(name, command.where, model, inputs, outputs)
