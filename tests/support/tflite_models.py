"""Small .tflite files, and LiteRT's reference kernels as their judge.

net = Net()
y = net.op("ADD", net.input("x", [2, 3]), np.float32(1), fused_activation_function="RELU")
assert_matches_litert(net.save(tmp_path, y), {"x": x})
"""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tosmith

_OPTION_TABLES = {
    **{name.lower().removesuffix("options"): name for name in vars(schema.BuiltinOptions)},
    **{name.lower().removesuffix("options"): name for name in vars(schema.BuiltinOptions2)},
    **dict.fromkeys(["averagepool2d", "maxpool2d", "l2pool2d"], "Pool2DOptions"),
    **dict.fromkeys(["mean", "sum", "reducemax", "reducemin"], "ReducerOptions"),
    **dict.fromkeys(["reduceprod", "reduceany", "reduceall"], "ReducerOptions"),
    "unidirectionalsequencernn": "SequenceRNNOptions",
    "conv3dtranspose": "Conv3DOptions",
    "l2normalization": "L2NormOptions",
}
_ENUMS = [
    schema.Padding, schema.ActivationFunctionType, schema.TensorType, schema.MirrorPadMode,
    schema.FullyConnectedOptionsWeightsFormat, schema.LSTMKernelType, schema.CombinerType,
    schema.ReduceWindowFunction,
]  # fmt: skip


@dataclass(frozen=True)
class Tensor:
    index: int
    dtype: np.dtype


class Net:
    """One subgraph. `model` and `graph` are the schema's own objects, free to edit before saving."""

    def __init__(self, model=None):
        self.model = model or _filled(
            schema.ModelT(), version=3, operator_codes=[], subgraphs=[], buffers=[schema.BufferT()]
        )
        self.graph = _filled(schema.SubGraphT(), tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)

    def subgraph(self):
        """Another subgraph of the same file; options refer to it by its `index`."""
        return Net(self.model)

    def tensor(self, name=None, shape=(), dtype=np.float32, *, scale=None, zero_point=0, axis=0, **fields):
        """`fields` are the schema's, such as `shape_signature`, `is_variable` or `type="STRING"`."""
        index, dtype = len(self.graph.tensors), np.dtype(dtype)
        fields = {"name": f"t{index}" if name is None else name, "type": dtype.name.upper(), **fields}
        if scale is not None:
            scales = np.ravel(scale).tolist()
            fields["quantization"] = _filled(
                schema.QuantizationParametersT(),
                scale=scales,
                zero_point=np.broadcast_to(zero_point, len(scales)).tolist(),
                quantized_dimension=axis,
            )
        self.graph.tensors.append(_filled(schema.TensorT(), shape=list(shape), **fields))
        return Tensor(index, dtype)

    def input(self, name, shape, dtype=np.float32, **fields):
        tensor = self.tensor(name, shape, dtype, **fields)
        self.graph.inputs.append(tensor.index)
        return tensor

    def constant(self, data, name=None, **fields):
        """Python numbers become int32 or float32."""
        array = np.asarray(data)
        if not isinstance(data, np.ndarray | np.generic) and array.dtype != bool:
            array = array.astype(np.float32 if array.dtype.kind == "f" and array.size else np.int32)
        self.model.buffers.append(_filled(schema.BufferT(), data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(name, array.shape, array.dtype, buffer=len(self.model.buffers) - 1, **fields)

    def op(self, op, *inputs, outputs=1, dtype=None, version=1, custom_options=None, **options):
        """An input is a `Tensor`, None, or data for a constant. Enums are given by name.

        `outputs` is a count or a list of tensors; new ones have `dtype`, or that of the first input.
        """
        inputs = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in inputs]
        if isinstance(outputs, int):
            outputs = [self.tensor(dtype=dtype or inputs[0].dtype) for _ in range(outputs)]
        builtin = getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM)
        code = _filled(schema.OperatorCodeT(), builtin_code=builtin, version=version)
        code.deprecatedBuiltinCode = min(builtin, 127)
        code.customCode = op if builtin == schema.BuiltinOperator.CUSTOM else None
        operator = _filled(
            schema.OperatorT(),
            opcode_index=len(self.model.operatorCodes),
            inputs=[-1 if x is None else x.index for x in inputs],
            outputs=[y.index for y in outputs],
            custom_options=custom_options and list(custom_options),
        )
        if table := _OPTION_TABLES.get(op.lower().replace("_", "")):
            union = "" if hasattr(schema.BuiltinOptions, table) else "2"
            tag = getattr(getattr(schema, f"BuiltinOptions{union}"), table)
            setattr(operator, f"builtinOptions{union}Type", tag)
            setattr(operator, f"builtinOptions{union}", _filled(getattr(schema, f"{table}T")(), **options))
        assert table or not options, f"no table is known for the options of {op}"
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs[0] if len(outputs) == 1 else outputs

    def returns(self, *outputs):
        self.graph.outputs += [y.index for y in outputs]
        return self

    def signature(self, key, inputs, outputs):
        """`inputs` and `outputs` map keys to tensors."""
        sides = {
            side: [_filled(schema.TensorMapT(), name=name, tensor_index=x.index) for name, x in maps.items()]
            for side, maps in (("inputs", inputs), ("outputs", outputs))
        }
        entry = _filled(schema.SignatureDefT(), subgraph_index=self.index, **sides)
        entry.signatureKey = key
        self.model.signatureDefs = [*(self.model.signatureDefs or []), entry]

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, folder, *outputs):
        path = folder / "net.tflite"
        path.write_bytes(self.returns(*outputs).to_bytes())
        return path


def _filled(table, **fields):
    for name, value in fields.items():
        first, *rest = name.split("_")
        field = first + "".join(map(str.title, rest))
        if isinstance(getattr(table, field), int) and isinstance(value, str):
            value = next(getattr(enum, value) for enum in _ENUMS if hasattr(enum, value))
        setattr(table, field, value)
    return table


def run_litert(path, feeds, kernels=OpResolverType.BUILTIN_REF):
    """Outputs by name. Inputs are resized to the arrays that they are fed."""
    interpreter = Interpreter(model_content=path.read_bytes(), experimental_op_resolver_type=kernels)
    inputs = {detail["name"]: detail["index"] for detail in interpreter.get_input_details()}
    for name, index in inputs.items():
        interpreter.resize_tensor_input(index, list(feeds[name].shape))
    interpreter.allocate_tensors()
    for name, index in inputs.items():
        interpreter.set_tensor(index, feeds[name])
    interpreter.invoke()
    return {y["name"]: interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()}


def assert_matches_litert(
    path, feeds, *, rtol=1e-5, atol=1e-5, engine="reference", kernels=OpResolverType.BUILTIN_REF
):
    """Names, order, types and shapes are LiteRT's, and integers are exact. Returns the model."""
    expected = run_litert(path, feeds, kernels)
    model = tosmith.load(path, shapes={name: array.shape for name, array in feeds.items()})
    actual = tosmith.compile(model, engine=engine).run(feeds)
    assert list(actual) == list(expected)
    for name, array in expected.items():
        if array.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], array, rtol=rtol, atol=atol, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], array, strict=True)
    return model


def assert_runs_match_litert(path, runs, kernels=OpResolverType.BUILTIN_REF):
    """One session and one interpreter take the feeds in `runs` in turn, so state must agree too."""
    interpreter = Interpreter(model_content=path.read_bytes(), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    model = tosmith.load(path)
    session = tosmith.compile(model, engine="reference")
    for feeds in runs:
        for x in interpreter.get_input_details():
            interpreter.set_tensor(x["index"], feeds[x["name"]])
        interpreter.invoke()
        actual = session.run(feeds)
        for y in interpreter.get_output_details():
            expected = interpreter.get_tensor(y["index"])
            np.testing.assert_allclose(actual[y["name"]], expected, rtol=1e-4, atol=1e-4, strict=True)
    return model


def single_op_net(op, *inputs, fed=(0,), **options):
    """A model of one operator, and its feeds. The arrays at the positions `fed` become the model's inputs."""
    net = Net()
    feeds = {f"x{k}": np.asarray(inputs[k]) for k in fed}
    operands = [net.input(f"x{k}", np.shape(x), x.dtype) if k in fed else x for k, x in enumerate(inputs)]
    options.setdefault("dtype", next((array.dtype for array in feeds.values()), None))
    outputs = net.op(op, *operands, **options)
    return net.returns(*(outputs if isinstance(outputs, list) else [outputs])), feeds


def single_op(folder, op, *inputs, **options):
    """The same as a file."""
    net, feeds = single_op_net(op, *inputs, **options)
    return net.save(folder), feeds
