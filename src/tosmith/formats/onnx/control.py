"""COND_IF and WHILE_LOOP as If and Loop."""

from collections.abc import Sequence

from tosmith.formats.onnx.builder import Builder, Held, writes
from tosmith.formats.onnx.draft import Draft, Tensor
from tosmith.formats.onnx.layouts import plain
from tosmith.ir import DType, Graph, Node, TensorType, Value, tosa

_FLAG = TensorType(DType.BOOL, ())


def _plainly(b: Builder, values: Sequence[Value]) -> list[Tensor]:
    return [b.stored(x, plain(x.rank)) for x in values]


def _called(b: Builder, graph: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
    for value, tensor in zip(graph.arguments, arguments, strict=True):
        b.hold(value, Held(tensor, plain(value.rank)))
    b.write(graph)
    return _plainly(b, graph.results)


def _body(b: Builder, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Draft:
    """A nested graph must make each of its outputs itself."""
    return Draft(inputs, b.steps, [b.copy(result) for result in results])


def _give_all(b: Builder, node: Node, results: Sequence[Tensor]) -> None:
    for y, result in zip(node.outputs, results, strict=True):
        b.give(y, result, plain(y.rank), y.dtype)


@writes(tosa.COND_IF)
def _if(b: Builder, node: Node) -> None:
    condition, *arguments = _plainly(b, node.inputs)
    branches = {}
    for side in ("then", "else"):
        inner = Builder(b.opset)
        branches[f"{side}_branch"] = _body(inner, [], _called(inner, node.attrs[f"{side}_graph"], arguments))
    _give_all(b, node, b.add_many("If", [condition], branches, len(node.outputs)))


@writes(tosa.WHILE_LOOP)
def _while(b: Builder, node: Node) -> None:
    """ONNX's body also computes the next condition, so the test is written twice."""

    def goes_on(builder: Builder, state: Sequence[Tensor]) -> Tensor:
        (flag,) = _called(builder, node.attrs["cond_graph"], state)
        return builder.reshaped(flag, ())

    initial = _plainly(b, node.inputs)
    inner, before = Builder(b.opset), [Tensor(x.type) for x in node.inputs]
    after = _called(inner, node.attrs["body_graph"], before)
    inputs = [Tensor(TensorType(DType.INT64, ())), Tensor(_FLAG), *before]
    body = _body(inner, inputs, [goes_on(inner, after), *after])
    _give_all(b, node, b.add_many("Loop", [None, goes_on(b, initial), *initial], {"body": body}, len(after)))
