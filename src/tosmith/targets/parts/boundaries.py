"""Where a source graph is cut: what each part holds, reads and writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tosmith.frontends.source import SourceGraph, SourceNode
from tosmith.ir import Array, TensorSpec, TensorType

Group = tuple[bool, Sequence[SourceNode]]  # whether it is accelerated, and its nodes

# These only spell a constant, and compilers want to see that spelling.
_SPELLINGS = ("Constant", "DequantizeLinear", "com.microsoft.DequantizeLinear")


@dataclass(frozen=True)
class Selected:
    """The chosen piece of a source graph. `known` has the results that fixed input shapes make constant."""

    graph: SourceGraph
    nodes: Sequence[SourceNode]  # producers first
    inputs: Sequence[str]
    outputs: Sequence[str]
    types: Mapping[str, TensorType]
    known: Mapping[str, Array]

    def spec(self, name: str, type: TensorType) -> TensorSpec:
        quantization = self.graph.tensor(name).quantization if type.dtype.is_integer else None
        return TensorSpec(type.dtype.numpy, type.shape, quantization)


@dataclass(frozen=True)
class Cut:
    """`stored` has the constants that another part's layers compute, such as shape arithmetic's."""

    accelerated: bool
    nodes: Sequence[SourceNode]
    inputs: Sequence[str]
    outputs: Sequence[str]
    stored: Mapping[str, Array]

    @property
    def layers(self) -> list[str]:
        return [node.name for node in self.nodes]


def cut_source(selected: Selected, groups: Sequence[Group]) -> list[Cut]:
    """A node that is in no group goes into each part that needs it. A part that nothing needs is left out."""
    groups = [*groups, (False, [])]
    cutter = _Cutter(selected, groups)
    spare = next(index for index, (accelerated, _) in enumerate(groups) if not accelerated)
    for name in selected.outputs:
        if name not in selected.inputs:
            producer = cutter.producers.get(name)
            cutter.wanted[cutter.home.get(producer, spare) if producer else spare][name] = None
    cuts = [cutter.cut(index, *groups[index]) for index in reversed(range(len(groups)))]
    return [cut for cut in reversed(cuts) if cut.outputs or cut.nodes]


class _Cutter:
    """Takes the parts last first, as each tells earlier ones what they must write."""

    def __init__(self, selected: Selected, groups: Sequence[Group]) -> None:
        self.selected = selected
        self.position = {node: index for index, node in enumerate(selected.nodes)}
        self.home = {node: index for index, (_, nodes) in enumerate(groups) for node in nodes}
        self.producers = {y: node for node in selected.nodes for y in node.outputs if y}
        self.wanted: list[dict[str, None]] = [{} for _ in groups]

    def cut(self, index: int, accelerated: bool, members: Sequence[SourceNode]) -> Cut:
        outputs = list(self.wanted[index])
        nodes = {node for node in members if node.has_effects or node.state_written}
        inputs: set[str] = set()
        stored: dict[str, Array] = {}
        needed = [*outputs, *(name for node in nodes for name in node.reads)]
        while needed:
            name = needed.pop()
            producer = self.producers.get(name)
            if name in self.selected.inputs:
                inputs.add(name)
            elif producer is None or producer in nodes:
                continue
            elif self.home.get(producer) == index or self._is_copied(producer, name):
                nodes.add(producer)
                needed += producer.reads
            elif name in self.selected.known:
                stored[name] = self.selected.known[name]
            else:
                inputs.add(name)
                self.wanted[self.home[producer]][name] = None
        ordered = sorted(nodes, key=self.position.__getitem__)
        read = dict.fromkeys(name for node in ordered for name in node.reads if name in inputs)
        return Cut(accelerated, ordered, list(read), outputs, stored)

    def _is_copied(self, producer: SourceNode, name: str) -> bool:
        if producer.op in _SPELLINGS and (name in self.selected.known or not producer.reads):
            return True
        is_from_file = all(self._is_stored(x) for x in producer.reads)
        return producer not in self.home and (is_from_file or name not in self.selected.known)

    def _is_stored(self, name: str) -> bool:
        producer = self.producers.get(name)
        return not producer.reads if producer else name not in self.selected.inputs
