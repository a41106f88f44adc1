"""ONNX's operators in a PyTorch model: those of `torch.onnx.ops`, and ATen's that are simply one of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tosmith.frontends.context import Context
from tosmith.frontends.pytorch.calls import Call, CallConverter, arguments
from tosmith.frontends.pytorch.promotion import as_value
from tosmith.frontends.pytorch.registry import converts
from tosmith.frontends.registry import USER_CONVERTERS, Converter
from tosmith.frontends.source import SourceNode
from tosmith.ir import DType, Value

_OPSET = 20
_UNARY = (
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf", "Exp", "Floor",
    "HardSwish", "Log", "Mish", "Neg", "Reciprocal", "Relu", "Round", "Sigmoid", "Sign", "Sin", "Sinh",
    "Sqrt", "Tan", "Tanh",
)  # fmt: skip
# The ONNX operator, its number of inputs, and its attributes for the arguments that follow those.
_TWINS: dict[str, tuple[str, int, tuple[str, ...]]] = {
    **{f"aten.{op.lower()}": (op, 1, ()) for op in _UNARY},
    **{f"aten.{op.lower()}.Tensor": (op, 2, ()) for op in ("Add", "Sub", "Mul", "Div")},
    **{f"aten.pow.{kind}": ("Pow", 2, ()) for kind in ("Tensor_Scalar", "Tensor_Tensor", "Scalar")},
    **{f"aten.{name}": ("MatMul", 2, ()) for name in ("matmul", "mm", "bmm")},
    "aten.gelu": ("Gelu", 1, ("approximate",)),
    "aten.elu": ("Elu", 1, ("alpha",)),
    "aten.leaky_relu": ("LeakyRelu", 1, ("alpha",)),
    **dict.fromkeys(["aten.softmax.int", "aten._softmax"], ("Softmax", 1, ("axis",))),
    **dict.fromkeys(["aten.log_softmax.int", "aten._log_softmax"], ("LogSoftmax", 1, ("axis",))),
}


def _in_onnx(
    op: str, version: int, inputs: Sequence[Value | None], attrs: Mapping[str, Any], context: Context
) -> list[Any]:
    """Converts it as the one layer of an ONNX model."""
    from onnx import helper  # late: few models need these

    from tosmith.frontends import onnx

    opsets = [helper.make_opsetid("", _OPSET if "." in op else version)]
    empty = onnx.read(helper.make_model(helper.make_graph([], "call", [], []), opset_imports=opsets))
    given = {f"input {k}": x for k, x in enumerate(inputs) if x}
    reads, writes = [f"input {k}" if x else None for k, x in enumerate(inputs)], context.node.outputs
    layer = SourceNode(context.node.name, op, reads, writes, attrs, version)
    graph = replace(empty, nodes=[layer], inputs=list(given), outputs=list(filter(None, writes)))
    results = iter(context.call(graph, list(given.values())))
    return [name and next(results) for name in writes]


@converts("onnx.Attention.opset23", "onnx.RotaryEmbedding.opset23")
def standard(*inputs: Value | None, context: Context, **options: Any) -> list[Any]:
    attrs = {name: x if isinstance(x, float) else int(x) for name, x in options.items() if x}
    return _in_onnx(context.node.op.split(".")[1], 23, inputs, attrs, context)


@converts("onnx_symbolic._symbolic", "onnx_symbolic._symbolic_multi_out")
def symbolic(
    inputs: Sequence[Value | None], op: str, _types: Any, *, domain: str, context: Context, **fields: Any
) -> list[Any]:
    """Each attribute is a stretch of the list for its type: i, f or s, with an s added for several."""
    lists = {"i": fields["attr_ints"], "f": fields["attr_floats"], "s": fields["attr_strs"]}
    described = zip(fields["attr_keys"], fields["attr_types"], fields["attr_pos"], strict=True)
    attrs = {
        key: tuple(lists[kind[0]][start:end]) if len(kind) > 1 else lists[kind][start]
        for key, kind, (start, end) in described
    }
    version = fields["version"] or (1 if domain else _OPSET)
    return _in_onnx(f"{domain}.{op}".removeprefix("."), version, inputs, attrs, context)


def users_twin(call: Call) -> Converter | None:
    """The user's converter for the ONNX operator that this call is."""
    op, count, attributes = _TWINS.get(call.op, ("", 0, ()))
    converter = USER_CONVERTERS["onnx"].get(SourceNode(call.name, op, [], [], version=_OPSET))
    if not converter or call.is_complex:
        return None
    given = list(arguments(call.traced))[count:]
    if any(x.value is not False and not x.may_be_left_out for x in given[len(attributes) :]):
        return None
    # An attribute that the function does not name is refused, unless it has its default.
    attrs = {
        name: x.value
        for name, x in zip(attributes, given, strict=False)
        if name in converter.keywords or not x.may_be_left_out
    }

    def convert(*args: Any, dtype: DType, context: Context, **_: Any) -> list[Any]:
        return _in_onnx(op, _OPSET, [as_value(x, dtype) for x in args[:count]], attrs, context)

    return CallConverter(convert)


def unused_converter_notes() -> list[str]:
    twins = {op for op, _, _ in _TWINS.values()}
    return [
        f"the converter for ONNX's {op} does not apply to ATen's operators; register one for \"pytorch\""
        for op in USER_CONVERTERS["onnx"]
        if "." not in op and op not in twins
    ]
