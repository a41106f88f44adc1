"""SavedModels, Keras files and live models, judged by calling them in TensorFlow."""

import runpy
import zipfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from support.tensorflow_models import assert_same, graph_def, tf

import tosmith
from tosmith import custom
from tosmith.frontends.registry import USER_CONVERTERS, Registry
from tosmith.verify import Verifier

pytestmark = pytest.mark.frameworks
BOTH = pytest.mark.parametrize("package", ["keras", "tf_keras"])


def two_way_model(package, rng):
    keras = import_module(package)
    layers = keras.layers
    picture, extra = keras.Input((8, 8, 3), name="picture"), keras.Input((2,), name="extra")
    x = layers.Dropout(0.5)(layers.BatchNormalization()(layers.Conv2D(4, 3, name="conv")(picture)))
    x = x * 2 if package == "tf_keras" else x  # Keras 3 cannot read such a layer back from .h5
    x = layers.Concatenate()([layers.GlobalMaxPooling2D()(x), extra])
    model = keras.Model([picture, extra], [layers.Dense(3, name="scores")(x), layers.Dense(1, name="box")(x)])
    model.set_weights([rng.uniform(0.5, 1, w.shape) for w in model.get_weights()])
    feeds = {"picture": rng.random((1, 8, 8, 3), np.float32), "extra": rng.random((1, 2), np.float32)}
    return model, feeds


def run(source, feeds, **options):
    return tosmith.compile(tosmith.load(source, **options), "reference").run(feeds)


@BOTH
@pytest.mark.parametrize("suffix", [None, ".keras", ".h5"])
def test_keras_models_keep_their_names_and_order(package, suffix, tmp_path, rng):
    source, feeds = two_way_model(package, rng)
    want = source(list(feeds.values()))
    if suffix:
        source.save(str(tmp_path / f"net{suffix}"))
        source = (tmp_path / f"net{suffix}").rename(tmp_path / f"nét{suffix.upper()}")
    assert list(tosmith.load(source).inputs) == ["picture", "extra"]
    got = run(source, feeds)
    assert list(got) == ["scores", "box"]
    assert_same(got, want)
    assert Verifier(source).check(engine="reference").passed


@BOTH
def test_saved_models_go_by_signature_keys(package, tmp_path, rng):
    model, feeds = two_way_model(package, rng)
    model.export(str(tmp_path)) if package == "keras" else model.save(str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    want = loaded.signatures["serving_default"](**feeds)
    for path in (tmp_path, tmp_path / "saved_model.pb"):
        got = run(path, feeds)
        assert_same(got, [want[name] for name in sorted(want)])
        assert list(got) == sorted(want)
    assert Verifier(tmp_path).check(engine="reference").passed


@pytest.fixture
def two_signatures(tmp_path):
    module = tf.Module()
    module.scale = tf.Variable([2.0, 3.0])
    spec = [tf.TensorSpec((2,), name="x")]
    module.times = tf.function(
        lambda x: {"y": tf.tanh(x * module.scale, name="bend") + 1}, input_signature=spec
    )
    module.plus = tf.function(lambda x: {"y": x + module.scale}, input_signature=spec)
    tf.saved_model.save(module, str(tmp_path), {"serving_default": module.times, "plus": module.plus})
    return tmp_path


def test_a_signature_is_chosen_by_key(two_signatures):
    assert run(two_signatures, {"x": np.ones(2, np.float32)}, signature="plus")["y"].tolist() == [3, 4]
    with pytest.raises(tosmith.InputError, match="it has 'serving_default', 'plus'"):
        tosmith.load(two_signatures, signature="minus")


def test_verify_names_a_wrong_layer_inside_a_function(two_signatures, monkeypatch):
    monkeypatch.setitem(USER_CONVERTERS, "tensorflow", Registry())
    custom.converts("tensorflow", "Tanh")(lambda x: custom.tosa.SIGMOID(x))
    report = Verifier(two_signatures).check(engine="reference")
    assert (report.passed, report.divergence.layer.name) == (False, "bend")
    assert Verifier(two_signatures, start_at=["bend"]).check(engine="reference").passed


def test_a_saved_model_of_version_1(tmp_path):
    v1, folder = tf.compat.v1, tmp_path / "net"
    with tf.Graph().as_default(), v1.Session() as session:
        x, w = v1.placeholder(tf.float32, (2,), "y"), v1.Variable([1.0, 1.0], use_resource=False)
        session.run(w.assign([5, 6]))
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": tf.multiply(x, w, name="x")})
    assert run(folder, {"x": np.array([1, 2], np.float32)})["y"].tolist() == [5, 12]
    assert Verifier(folder).check(engine="reference").passed


def test_a_function_needs_a_signature_or_examples():
    offset, x = tf.constant(np.arange(300, dtype=np.float32)), np.ones(300, np.float32)
    function = tf.function(lambda x: x + offset)
    with pytest.raises(tosmith.InputError, match="example_inputs"):
        tosmith.load(function)
    assert_same(run(function, {"x": x}, example_inputs=(x,)), [function(x)])


@BOTH
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_code_in_a_file_is_not_run(package, suffix, tmp_path):
    keras, mark = import_module(package), tmp_path / "ran"
    touch = eval(f"lambda x: (open({str(mark)!r}, 'w').close(), x)[1]")
    keras.Sequential([keras.Input((2,)), keras.layers.Lambda(touch)]).save(str(tmp_path / f"net{suffix}"))
    mark.unlink()
    with pytest.raises(tosmith.FileError, match="runs no code"):
        tosmith.load(tmp_path / f"net{suffix}")
    assert not mark.exists()


def test_a_graph_that_writes_a_file_converts_and_is_not_run(tmp_path):
    def writing(x):
        with tf.control_dependencies([tf.io.write_file(str(tmp_path / "ran"), "text")]):
            return x + 1

    verifier = Verifier(graph_def(writing, np.ones(2, np.float32)))
    with pytest.raises(tosmith.ExecutionError, match="WriteFile"):
        verifier.check(engine="reference")
    assert not (tmp_path / "ran").exists()


def test_weights_alone_are_refused(tmp_path, rng):
    two_way_model("keras", rng)[0].save_weights(tmp_path / "net.weights.h5")
    with pytest.raises(tosmith.FileError, match="no architecture"):
        tosmith.load(tmp_path / "net.weights.h5")


def small_model(package, *first):
    keras = import_module(package)
    return keras.Sequential([keras.Input((2,)), *first, keras.layers.Dense(2, name="dense")])


def repacked(path, change):
    with zipfile.ZipFile(path) as archive:
        records = change({name: archive.read(name) for name in archive.namelist()})
    with zipfile.ZipFile(path, "w") as archive:
        for name, record in records.items():
            archive.writestr(name, record)


@pytest.mark.parametrize(("suffix", "message"), [(".keras", "list of records"), (".h5", "HDF5 data")])
def test_a_truncated_keras_file_is_refused(tmp_path, suffix, message):
    small_model("keras").save(path := tmp_path / f"net{suffix}")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(tosmith.FileError, match=f"damaged: its {message}"):
        tosmith.load(path)


@pytest.mark.parametrize(
    ("record", "content", "message"),
    [
        ("config.json", b"{", "'config.json' is not JSON"),
        ("config.json", b'{"class_name": "Sequential"}', "Keras cannot load"),
        ("metadata.json", b"[]", "the version of Keras"),
        ("model.weights.h5", b"weights", "HDF5 data"),
    ],
)
def test_a_damaged_record_is_named(tmp_path, record, content, message):
    small_model("keras").save(path := tmp_path / "net.keras")
    repacked(path, lambda records: records | {record: content})
    with pytest.raises(tosmith.FileError, match=message):
        tosmith.load(path)


def test_a_name_that_is_not_text_is_damage(tmp_path):
    small_model("keras").save(path := tmp_path / "net.h5")
    path.write_bytes(path.read_bytes().replace(b"kernel\0", b"kerne\xff\0"))
    with pytest.raises(tosmith.FileError, match="HDF5 data"):
        tosmith.load(path)


@pytest.mark.parametrize("how", ["link", "storage"])
def test_weights_in_another_file_are_not_read(tmp_path, how):
    h5py, bias = import_module("h5py"), "model_weights/dense/dense/bias:0"
    small_model("tf_keras").save(path := tmp_path / "net.h5")
    (tmp_path / "other").write_bytes(bytes(8))
    with h5py.File(path, "r+") as file:
        del file[bias]
        if how == "link":
            file[bias] = h5py.ExternalLink(tmp_path / "other", "bias")
        else:
            file.create_dataset(bias, (2,), np.float32, external=tmp_path / "other")
    with pytest.raises(tosmith.FileError, match="bias:0' in another file"):
        tosmith.load(path)


def test_a_vocabulary_in_another_file_is_not_read(tmp_path):
    (tmp_path / "words").write_text("3\n4\n")
    lookup = import_module("tf_keras").layers.IntegerLookup(vocabulary=str(tmp_path / "words"))
    small_model("tf_keras", lookup).save(str(tmp_path / "net.keras"))
    with pytest.raises(tosmith.FileError, match="a vocabulary in the file"):
        tosmith.load(tmp_path / "net.keras")


def test_verify_restores_nothing_that_the_graph_names(tmp_path):
    path = tf.train.Checkpoint(w=tf.Variable(1.0)).write(str(tmp_path / "other"))

    def restoring(x):
        key = "w/.ATTRIBUTES/VARIABLE_VALUE"
        restored = tf.raw_ops.RestoreV2(
            prefix=path, tensor_names=[key], shape_and_slices=[""], dtypes=[x.dtype]
        )
        with tf.control_dependencies(restored):
            return x + 1

    with pytest.raises(tosmith.ExecutionError, match=r"RestoreV2 .* reads a file"):
        Verifier(graph_def(restoring, np.ones(2, np.float32))).check(engine="reference")


def test_the_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "keras_classifier.py"))
    assert list(tosmith.load("classifier.tosa").outputs) == ["scores"]


@BOTH
def test_a_stateful_model_with_one_input(package, rng):
    keras = import_module(package)
    x = keras.Input(batch_shape=(1, 3, 2), name="x")
    model, feed = keras.Model(x, keras.layers.GRU(2, stateful=True)(x)), rng.random((1, 3, 2), np.float32)
    session = tosmith.compile(tosmith.load(model), "reference")
    for _ in range(3):
        assert_same(session.run({"x": feed}), [model(feed)])
