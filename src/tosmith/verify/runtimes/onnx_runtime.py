"""ONNX Runtime."""

import copy
from collections.abc import Sequence
from pathlib import Path

import onnx
import onnxruntime
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from tosmith.frontends.onnx import external
from tosmith.frontends.onnx.reader import parse
from tosmith.verify.runtimes import Part, Run
from tosmith.verify.runtimes.unsaturated import with_unsigned_weights

NAME = "ONNX Runtime"
FORKS = True
_FATAL_ONLY = 4  # its errors also arrive as exceptions


def start(part: Part, wanted: Sequence[str]) -> Run:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = 1
    # Without this its int8 kernels saturate on AVX2, and a correct conversion gets the blame.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if isinstance(part.source, onnx.ModelProto):
        model = copy.deepcopy(part.source)
    else:
        path = Path(part.source).absolute()
        model = parse(path)
        folder_key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(folder_key, str(external.resolve_links(model, path)))
    if part.is_cut:
        _cut(model.graph, part)
    declared = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name not in declared)
    data, providers = with_unsigned_weights(model).SerializeToString(), ["CPUExecutionProvider"]
    try:
        session = onnxruntime.InferenceSession(data, options, providers)
    except (Fail, NoKernel):  # its cure for saturation fails on a shared zero point, and on int8 data
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        session = onnxruntime.InferenceSession(data, options, providers)
    return lambda inputs: dict(zip(wanted, session.run(list(wanted), dict(inputs)), strict=True))


def _cut(graph: onnx.GraphProto, part: Part) -> None:
    nodes = [graph.node[k] for k in part.positions]
    for node in nodes:  # a layer that is kept for one output may also write a tensor that is now an input
        node.output[:] = [f"{name} (replaced)" if name in part.inputs else name for name in node.output]
    stored = [tensor for tensor in graph.initializer if tensor.name not in part.inputs]
    stored_names = {tensor.name for tensor in stored}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(spec.dtype), spec.shape)
        for name, spec in part.inputs.items()
    ]
    inputs += [value for value in graph.input if value.name in stored_names]  # old files list them here too
    cut = helper.make_graph(
        nodes, graph.name, inputs, [], stored, sparse_initializer=graph.sparse_initializer
    )
    graph.CopyFrom(cut)
