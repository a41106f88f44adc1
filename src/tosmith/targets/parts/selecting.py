"""What cutting a source graph needs to know of its tensors."""

from contextlib import suppress

from tosmith.errors import ConversionError
from tosmith.frontends.cutting import input_types, needed_nodes
from tosmith.frontends.scope import Run, Scope
from tosmith.ir import Value, placeholder
from tosmith.model.sources import Source
from tosmith.targets.parts.boundaries import Selected
from tosmith.targets.source_tensors import TypedGraph


def select(source: Source, typed: TypedGraph, is_whole: bool) -> Selected:
    """A whole model keeps even the inputs that it ignores, as it does in `load`."""
    inputs = list(dict.fromkeys(source.graph.inputs)) if is_whole else typed.inputs
    types = {name: type for name, x in typed.operands.items() if (type := x.static_type)}
    unsized = [name for name in inputs if name not in types and source.graph.tensor(name).dtype]
    types |= input_types(source.graph, unsized, {}, [])  # refuses them, with the --shape to give
    nodes = needed_nodes(source.graph, set(inputs), typed.outputs)
    given = {name: placeholder(types[name]) for name in inputs if name in types}
    scope = Scope(Run(source.find_converter, [], inputs=given), source.graph, dict(given))
    for node in nodes:
        with suppress(ConversionError):
            scope.convert(node)
        for name in types.keys() & node.outputs:
            scope.values.setdefault(name, placeholder(types[name]))
    known = {name: x.data for name, x in scope.values.items() if isinstance(x, Value) and x.data is not None}
    return Selected(source.graph, nodes, inputs, typed.outputs, types, known)
