"""Other runtimes, each set up as for its best latency, on the same file and the same arrays."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from tosmith.ir import Array

Call = Callable[[], object]
Feeds = Mapping[str, Array]


def _onnxruntime(path: Path, feeds: Feeds, threads: int) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)


def _litert(path: Path, feeds: Feeds, threads: int) -> Call:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    inputs = list(
        zip((detail["index"] for detail in interpreter.get_input_details()), feeds.values(), strict=True)
    )
    for index, array in inputs:
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def call() -> object:
        for index, array in inputs:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return call


def _openvino(path: Path, feeds: Feeds, threads: int) -> Call:
    # Importing OpenVINO would otherwise send usage statistics.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    core, arrays = openvino.Core(), list(feeds.values())
    model = core.read_model(path)
    model.reshape({k: list(array.shape) for k, array in enumerate(arrays)})
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(arrays, share_inputs=True)


# name → the package to install, the suffixes that it reads, and its set-up
_PEERS = {
    "ONNX Runtime": ("onnxruntime", (".onnx",), _onnxruntime),
    "LiteRT": ("ai-edge-litert", (".tflite", ".lite"), _litert),
    "OpenVINO": ("openvino", (".onnx", ".tflite", ".lite"), _openvino),
}


def installed_peers(path: Path, feeds: Feeds, threads: int, notes: list[str]) -> dict[str, Call]:
    """Those that read the file and run it. A note says why each other one is left out."""
    calls = {}
    readers = {name: peer for name, peer in _PEERS.items() if path.suffix.lower() in peer[1]}
    if not readers:
        notes.append(f"no other runtime reads {path.suffix} files; time the source model to compare")
    for name, (package, _, prepare) in readers.items():
        try:
            call = prepare(path, feeds, threads)
            call()
            calls[name] = call
        except ImportError:
            notes.append(f"{name} is not installed; to time it:  pip install {package}")
        except Exception as error:  # each runtime has error types of its own
            notes.append(f"{name} cannot run this model: {' '.join(str(error).split())[:200]}")
    return calls
