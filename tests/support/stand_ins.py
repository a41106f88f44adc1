"""Small models and data under the names that the manual's examples use."""

import json
import shutil

import numpy as np
import onnx
from onnx import numpy_helper, parser
from PIL import Image

from support.manual import ROOT
from support.tflite_models import Net
from tosmith.bench import import_tuning
from tosmith.engines.settings import Settings
from tosmith.engines.tuning.records import Record

LABELS = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "jay", "owl"]


def _floats(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def _onnx(path, opsets, graph, **weights):
    model = parser.parse_model(f"<ir_version: 7, opset_import: [{opsets}]> {graph}")
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(onnx.shape_inference.infer_shapes(model), path)


def _classifier(path):
    graph = """net (float[1,3,224,224] image) => (float[1,10] scores) {
        [conv1] a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (image, w1)
        [relu] b = Relu(a)
        [pool] c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
        [conv2] d = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (c, w2)
        [mean] e = GlobalAveragePool(d)
        [flatten] f = Flatten(e)
        [classifier] g = Gemm <transB = 1> (f, w3, bias)
        [softmax] scores = Softmax(g)
    }"""
    weights = {"w1": _floats(8, 3, 3, 3), "w2": _floats(8, 8, 3, 3) / 8, "w3": _floats(10, 8)}
    _onnx(path, '"" : 11', graph, **weights, bias=_floats(10))


def _landmarks(path):
    """TIDL 9.0 rejects its opset, and does not take its PRelu in pieces."""
    graph = """face (float[1,3,16,16] image) => (float[1,3,12,12] points) {
        a = Conv(image, w1)
        positive = Relu(a)
        negated = Neg(a)
        negative = Relu(negated)
        scaled = Mul(negative, slope)
        b = Sub(positive, scaled)
        points = Conv(b, w2)
    }"""
    _onnx(path, '"" : 13', graph, w1=_floats(4, 3, 3, 3), slope=_floats(1, 4, 1, 1), w2=_floats(3, 4, 3, 3))


def _detector(path):
    graph = """detector (float[1,4,4] x) => (int64[N,3] kept) {
        "head/boxes" = Relu(x)
        "head/scores" = Sigmoid(x)
        ["head/nms"] kept = NonMaxSuppression("head/boxes", "head/scores")
    }"""
    _onnx(path, '"" : 11', graph)


def _swish(path):
    graph = "swish (float[4] x) => (float[4] y) { y = com.acme.Swish <beta = 2.0> (x) }"
    _onnx(path, '"" : 11, "com.acme" : 1', graph)


def _float_tflite(path):
    net = Net()
    image = net.input("image", [1, 16, 16, 3])
    features = net.op("CONV_2D", image, _floats(10, 3, 3, 3), _floats(10), stride_h=1, stride_w=1)
    scores = net.op("SOFTMAX", net.op("MEAN", features, [1, 2]), beta=1.0)
    path.write_bytes(net.returns(scores).to_bytes())


def _int8_tflite(path):
    net = Net()
    image = net.input("image", [1, 16, 16, 3], np.int8, scale=0.5)
    weights = net.constant((127 * _floats(8, 3, 3, 3)).astype(np.int8), scale=0.01)
    bias = net.constant(np.zeros(8, np.int32), scale=0.005)
    features = net.tensor("features", [1, 16, 16, 8], np.int8, scale=2.0)
    net.op("CONV_2D", image, weights, bias, outputs=[features], stride_h=1, stride_w=1)
    path.write_bytes(net.returns(features).to_bytes())


def _picture(path, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)).save(path)


def _photos(path):
    for k, label in enumerate(LABELS):
        _picture(path / f"{label}.jpg", k)


def _validation(path):
    for k, label in enumerate(LABELS):
        _picture(path / label / "0.jpg", k)


def _tuning_record(path):
    """Gives this device a record to export, since a short search may store none."""
    record = json.loads((ROOT / "tests/fixtures/tuning_v1.json").read_text())
    path.write_text(json.dumps(record | {"device": dict(Record.of(Settings()).device)}))
    import_tuning(path)


def _keras_model():
    import keras

    return keras.Sequential([keras.Input((4,), batch_size=1), keras.layers.Dense(3)])


def _graph_def(path):
    """Frozen, or as text beside a checkpoint."""
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default() as graph, tf.Session() as session:
        weights = _floats(4, 3) if path.suffix == ".pb" else tf.Variable(_floats(4, 3))
        tf.nn.softmax(tf.matmul(tf.placeholder(tf.float32, (1, 4), "x"), weights, name="logits"))
        if path.suffix == ".pbtxt":
            session.run(tf.global_variables_initializer())
            tf.train.Saver().save(session, str(path.parent / "train/model.ckpt"), 1000)
        tf.io.write_graph(graph, str(path.parent), path.name, as_text=path.suffix == ".pbtxt")


_MAKERS = {
    "net.onnx": _classifier,
    "face.onnx": _landmarks,
    "facemesh.onnx": _landmarks,
    "detector.onnx": _detector,
    "swish.onnx": _swish,
    "net.tflite": _float_tflite,
    "net_int8.tflite": _int8_tflite,
    "frozen.pb": _graph_def,
    "graph.pbtxt": _graph_def,
    "saved_model": lambda path: _keras_model().export(path, verbose=False),
    "net.keras": lambda path: _keras_model().save(path),
    "cat.jpg": _picture,
    "face.png": _picture,
    "photos": _photos,
    "validation": _validation,
    "labels.txt": lambda path: path.write_text("\n".join(LABELS)),
    "x.npy": lambda path: np.save(path, _floats(1, 3, 224, 224)),
    "samples.npz": lambda path: np.savez(path, image=_floats(2, 1, 3, 224, 224)),
    "test.npz": lambda path: np.savez(path, x=_floats(2, 3, 224, 224), y=[0, 9]),
    "record.json": _tuning_record,
    "baseline.sqlite": lambda path: shutil.copy(path.with_name("nets.sqlite"), path),
    "examples": lambda path: shutil.copytree(ROOT / "examples", path),
    "benchmarks": lambda path: path.symlink_to(ROOT / "benchmarks"),
    "tests": lambda path: path.symlink_to(ROOT / "tests"),
}


def provide(folder, text):
    """Makes each stand-in that `text` names, unless the folder has it."""
    for name, make in _MAKERS.items():
        if name in text and not (folder / name).exists():
            make(folder / name)
