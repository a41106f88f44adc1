"""Which part of a graph is the network: the rest saves, reports, checks or trains it."""

import re
from collections import defaultdict
from collections.abc import Iterable

from tosmith.frontends.source import SourceGraph, SourceNode
from tosmith.frontends.tensorflow.inlining import producer
from tosmith.frontends.tensorflow.layers import writes_variable

_BOOKKEEPING = re.compile(
    r"NoOp|Assert|PrintV2|StringFormat|ControlTrigger|(Save|Restore)(V2|Slices?)?|MergeV2Checkpoints|ShardedFilename"
    r"|\w*Summary\w*|QueueEnqueue\w*|Queue(Close|Size)\w*|MakeIterator|\w+Dataset(V\d)?|\w+Grad(V\d)?"
    r"|\w+BackpropFilter(V2)?|BroadcastGradientArgs|StackPush(V2)?|\w*CrossEntropyWithLogits|CTCLoss(V2)?|InTopK(V2)?"
)
_CHECKING_SCOPE = re.compile(r"(^|/)([aA]ssert\w*|AssertGuard)/")
_TRAINING_SCOPE = re.compile(r"(^|/)(gradients|gradient_tape)(_\d+)?/")
# Unread, these are left over from building the graph.
_LEFTOVERS = (
    "Shape", "ShapeN", "Size", "Rank", "Switch", "RefSwitch", "Exit", "RefExit", "Enter", "NextIteration",
    "TensorArraySizeV3", "ZerosLike", "OnesLike", "Fill", "Range",
)  # fmt: skip
_FUNCTIONAL = ("If", "StatelessIf", "Case", "StatelessCase", "While", "StatelessWhile")
_OWN_LOOP_VALUES = 2  # a loop of version 2 carries its own counter and limit first
_READ_ONLY_SHAPES = ("Shape", "ShapeN", "Size", "Rank")


class Edges:
    """Who writes and who reads each tensor."""

    def __init__(self, graph: SourceGraph) -> None:
        self.by_name = {node.name: node for node in graph.nodes}
        self.writer = {name: node for node in graph.nodes for name in node.outputs if name}
        self.readers: dict[str | None, list[SourceNode]] = defaultdict(list)
        for node in graph.nodes:
            for name in node.inputs:
                self.readers[name].append(node)
        self.awaited = {self.source_of(name) for node in graph.nodes for name in node.captures}

    def before(self, tensors: Iterable[str | None], controls: bool = False) -> set[SourceNode]:
        """The nodes that these tensors depend on."""
        found: set[SourceNode] = set()
        pending = list(tensors)
        while pending:
            node = self.source_of(pending.pop() or "")
            if node and node not in found:
                found.add(node)
                pending += node.reads if controls else node.inputs
        return found

    def after(self, tensors: Iterable[str | None], but_not: Iterable[str] = ()) -> set[SourceNode]:
        """The nodes that depend on these tensors, other than through the operators `but_not`."""
        found: set[SourceNode] = set()
        pending = list(tensors)
        while pending:
            for node in self.readers.get(pending.pop(), ()):
                if node not in found and node.op not in but_not:
                    found.add(node)
                    pending += filter(None, node.outputs)
        return found

    def past_identities(self, tensor: str | None, also: tuple[str, ...] = ()) -> str:
        """The tensor that this one is a copy of."""
        name, seen = tensor or "", set()
        while (
            (node := self.writer.get(name))
            and node.op in ("Identity", *also)
            and node.inputs
            and node not in seen
        ):
            seen.add(node)
            name = node.inputs[0] or ""
        return name

    def source_of(self, name: str) -> SourceNode | None:
        """A layer that stands for others has their tensors, and so answers to their names."""
        named = self.by_name.get(producer(name)) if name.startswith("^") else None
        return named or self.writer.get(name.removeprefix("^"))


def likely_outputs(graph: SourceGraph) -> list[str]:
    """What is computed from the placeholders' data and read by no other layer of the network."""
    edges = Edges(graph)
    fed = edges.after(graph.inputs, but_not=_READ_ONLY_SHAPES)
    aside = {node for node in graph.nodes if _is_aside(node)}
    # An assignment of version 1 also has a result, which the network may go on from.
    lost = [name for node in aside if not writes_variable(node.op) for name in node.outputs if name]
    aside |= edges.after([*lost, *_labels(graph, edges)])
    network = [node for node in graph.nodes if node in fed and node not in aside]

    def ends(ignored: set[SourceNode]) -> list[SourceNode]:
        return [
            node
            for node in network
            if node.op not in _LEFTOVERS
            and all(reader in ignored for name in node.outputs if name for reader in edges.readers[name])
        ]

    marks = {node for node in network if _is_unread(node, edges) and _is_branch_mark(node, edges)}
    unread = [node for node in ends(set()) if node not in marks]
    ignored = aside | {node for node in graph.nodes if node not in fed}
    chosen = unread or [node for node in ends(ignored) if node not in marks] or ends(set())
    return [name for node in chosen for name in node.outputs if name]


def _is_unread(node: SourceNode, edges: Edges) -> bool:
    return not any(edges.readers[name] for name in node.outputs if name)


def _is_aside(node: SourceNode) -> bool:
    return bool(
        _BOOKKEEPING.fullmatch(node.op)
        or writes_variable(node.op)
        or _TRAINING_SCOPE.search(node.name)
        or (_CHECKING_SCOPE.search(node.name) and node.op != "Identity")
    )


def _is_branch_mark(node: SourceNode, edges: Edges) -> bool:
    """Branches, loops and assertions leave copies that nobody asked for."""
    if _CHECKING_SCOPE.search(node.name):
        return True
    if node.op not in ("Identity", "ReadVariableOp") or not node.inputs:
        return False
    source = edges.writer.get(node.inputs[0] or "")
    if node.name.endswith("/pred_id") or (source and source.op in ("Switch", "RefSwitch")):
        return True
    return bool(source and source.op in _FUNCTIONAL and _is_spare_result(node, source, edges))


def _is_spare_result(copy: SourceNode, source: SourceNode, edges: Edges) -> bool:
    """Version 2 copies every result of a branch or loop, with its counters and what the gradient needs."""
    if not re.fullmatch(rf"{re.escape(source.name)}/Identity(_\d+)?", copy.name):
        return False
    copies = [reader for name in source.outputs if name for reader in edges.readers[name]]
    if any(x in edges.awaited or not _is_unread(x, edges) for x in copies):
        return True
    place = list(source.outputs).index(copy.inputs[0])
    if "While" not in source.op or place >= len(source.inputs):
        return False
    first = edges.writer.get(source.inputs[place] or "")
    return place < _OWN_LOOP_VALUES or bool(first and first.op == "VarHandleOp")


def _labels(graph: SourceGraph, edges: Edges) -> list[str]:
    """The placeholders that a loss compares the network's result with."""
    losses = [node for node in graph.nodes if node.op.endswith("CrossEntropyWithLogits") and node.inputs[1:]]

    def placeholders_before(k: int) -> set[str | None]:
        starts = [node.inputs[k] for node in losses]
        return {*starts, *(name for node in edges.before(starts) for name in node.inputs)}

    labels = placeholders_before(1) - placeholders_before(0)
    return [name for name in graph.inputs if name in labels or _is_target(name, edges)]


def _is_target(placeholder: str, edges: Edges) -> bool:
    """A regression trains on the distance from its target, and no layer with weights comes after that."""
    if not any(_is_distance(node, edges) for node in edges.readers[placeholder]):
        return False
    after = edges.after([placeholder])
    has_gradient = any(_TRAINING_SCOPE.search(node.name) for node in after)
    return has_gradient and not any(has_weights(node) and not _is_aside(node) for node in after)


def _is_distance(node: SourceNode, edges: Edges) -> bool:
    sizes = [x for x in edges.readers[node.outputs[0]] if x.op in ("Abs", "L2Loss", "Pow", "Square")]
    return node.op == "SquaredDifference" or (node.op == "Sub" and bool(sizes))


def has_weights(node: SourceNode) -> bool:
    return "MatMul" in node.op or "Conv" in node.op
