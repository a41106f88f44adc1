"""VGF, the container in which Arm's ML SDK for Vulkan deploys a model.

Being written, to be imported from here:

read_package(path: Path) -> Package
segment_graph(package: Package, segment: Segment) -> Graph
    inputs and outputs in the order of segment.inputs and segment.outputs
constant_array(package: Package, index: int) -> Array

and from tosmith.formats.spirv:

read_graph_module(spirv: bytes, constants: Mapping[int, Array], entry: str | None = None) -> GraphModule
    GraphModule.graph: Graph; .inputs and .outputs: dict[name in the graph, (set, binding)]

Each raises FileError. Integers are signless: the graphs take int8 where a resource says R8_UINT.
"""
