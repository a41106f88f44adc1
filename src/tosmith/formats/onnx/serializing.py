"""From a draft to protocol buffers, with every node and tensor named after its source layer."""

from collections import Counter
from collections.abc import Iterable, Sequence

import onnx
from onnx import helper, numpy_helper

from tosmith.errors import require
from tosmith.formats.onnx.draft import Draft, Step, Tensor

LARGEST_FILE = 2**31 - 1  # protobuf's limit


def check_size(size: int) -> None:
    require(
        size <= LARGEST_FILE,
        f"an ONNX file ends at 2 GB, and this one needs {size:,} bytes"
        "\n  to write the model in parts, use --start-at and --end-at",
    )


def serialize(draft: Draft, input_names: Sequence[str], output_names: Sequence[str]) -> onnx.GraphProto:
    names = dict(zip([*draft.inputs, *draft.outputs], [*input_names, *output_names], strict=True))
    read = dict.fromkeys(x for step in draft.live_steps() for x in step.reads())
    constants = {x: x.data for x in read if x.data is not None}
    check_size(sum(data.nbytes for data in constants.values()))
    serializer = _Serializer(names)
    graph = serializer.graph(draft, "main")
    graph.initializer.extend(numpy_helper.from_array(data, names[x]) for x, data in constants.items())
    return graph


class _Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._repeats: Counter[str] = Counter()

    def new(self, *choices: str) -> str:
        """The first choice that is free, or else the last with a number."""
        name = next((choice for choice in choices if choice not in self._taken), choices[-1])
        while name in self._taken:
            self._repeats[choices[-1]] += 1
            name = f"{choices[-1]}_{self._repeats[choices[-1]]}"
        self._taken.add(name)
        return name


class _Serializer:
    def __init__(self, names: dict[Tensor, str]) -> None:
        self._names = names
        self._tensor_names = _Names(names.values())
        self._node_names = _Names()

    def graph(self, draft: Draft, name: str) -> onnx.GraphProto:
        inputs = [self._declared(x, f"{name}/input") for x in draft.inputs]
        steps = draft.live_steps()
        nodes = [self._node(step) for step in steps]
        results = set(draft.outputs)
        inner = [y for step in steps for y in step.outputs if y.type and y not in results]
        outputs = [self._declared(y, name) for y in draft.outputs]
        known = [self._declared(y, name) for y in inner]
        return helper.make_graph(nodes, name, inputs, outputs, value_info=known)

    def _node(self, step: Step) -> onnx.NodeProto:
        layer = _layer_name(step)
        own = f"{layer}/{step.op}" if layer else step.op
        is_glue = step.op in ("Transpose", "Reshape", "Cast") and not any(
            source.op.lower() == step.op.lower() for source in step.origin.layers
        )
        name = self._node_names.new(own if is_glue else layer or own, own)
        inputs = [self._name(x, f"{name}/constant") if x else "" for x in step.inputs]
        attrs = {
            key: self.graph(value, f"{name}/{key}") if isinstance(value, Draft) else value
            for key, value in step.attrs.items()
        }
        outputs = [self._name(y, name) for y in step.outputs]
        return helper.make_node(step.op, inputs, outputs, name, **attrs)

    def _name(self, tensor: Tensor, wish: str) -> str:
        if tensor not in self._names:
            self._names[tensor] = self._tensor_names.new(wish)
        return self._names[tensor]

    def _declared(self, tensor: Tensor, wish: str) -> onnx.ValueInfoProto:
        assert tensor.type is not None
        element = helper.np_dtype_to_tensor_dtype(tensor.type.dtype.numpy)
        return helper.make_tensor_value_info(self._name(tensor, wish), element, tensor.shape)


def _layer_name(step: Step) -> str:
    """Of merged layers, the one of the step's own kind, or else the first."""
    layers = step.origin.layers
    alike = [layer for layer in layers if step.op.lower() in layer.op.lower().replace("_", "")]
    name = (alike or layers)[0].name if layers else ""
    return name.encode(errors="replace").decode().replace("\0", "?")
