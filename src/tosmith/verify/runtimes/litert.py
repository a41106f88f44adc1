"""LiteRT, with its reference kernels: the faster ones round differently."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tosmith.verify.runtimes import Arrays, Part, Run

NAME = "LiteRT"


def start(part: Part, wanted: Sequence[str]) -> Run:
    index = {name: k for k, name in enumerate(part.graph.tensors)}
    content = Path(part.source).read_bytes()
    with warnings.catch_warnings(action="ignore"):  # of the memory that keeping all tensors takes
        interpreter = Interpreter(
            model_content=_cut(content, part, index) if part.is_cut else content,
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=not set(wanted) <= set(part.outputs),
        )
    for name, spec in part.inputs.items():
        interpreter.resize_tensor_input(index[name], np.array(spec.shape, np.int32))
    interpreter.allocate_tensors()

    def run(inputs: Arrays) -> Arrays:
        for name, array in inputs.items():
            interpreter.set_tensor(index[name], array)
        interpreter.invoke()
        return {name: np.asarray(interpreter.get_tensor(index[name])) for name in wanted}

    return run


def _cut(content: bytes, part: Part, index: Mapping[str, int]) -> bytes:
    model = schema.ModelT.InitFromPackedBuf(content)
    model.signatureDefs = None
    for buffer in model.buffers or ():
        if buffer.offset > 1:  # stored after the flatbuffer, which is about to be written anew
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    graph = model.subgraphs[0]
    graph.inputs = [index[name] for name in part.inputs]
    graph.outputs = [index[name] for name in part.outputs]
    graph.operators = [graph.operators[k] for k in part.positions]
    for k in graph.inputs:
        graph.tensors[k].buffer = 0
    for operator in graph.operators:
        operator.outputs = list(operator.outputs)
        for position, k in enumerate(operator.outputs):
            if k in graph.inputs:  # a layer that is kept for another output must not overwrite an input
                operator.outputs[position] = len(graph.tensors)
                graph.tensors.append(copy.copy(graph.tensors[k]))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
