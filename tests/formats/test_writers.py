import numpy as np
import pytest
from support import arm
from support.every_operator import control_flow, every_operator, with_state
from support.random_graphs import model_of, random_graph
from support.saving import read, save, structure

import tosmith
from tosmith import formats
from tosmith.errors import ConversionError, FileError
from tosmith.ir import (
    DType,
    Graph,
    Layer,
    Origin,
    TensorSpec,
    TensorType,
    Witness,
    coming_from,
    constant,
    interpret,
    placeholder,
    tosa,
)

VECTOR = TensorType(DType.FP32, (3,))
ODD_TEXT = 'a"b\\c\n} // größe 模型 %0'


def accepted_by_tosa_opt():
    """TOSA 1.0 has CONCAT of int16 in EXT-INT16, but tosa-opt takes it for a part of 1.1."""
    return every_operator(lambda op, signature: (op, signature[0]) != (tosa.CONCAT, DType.INT16))


@pytest.mark.parametrize(
    "case", [every_operator, control_flow, with_state, *(lambda k=k: random_graph(k) for k in range(12))]
)
def test_write_then_read_is_the_identity(case, tmp_path):
    graph, _ = case()
    again = read(save(graph, tmp_path / "net.tosa"))
    assert (list(again.inputs), list(again.outputs)) == (list(graph.inputs), list(graph.outputs))
    assert structure(again) == structure(graph)
    assert [path.name for path in tmp_path.iterdir()] == ["net.tosa"]


@pytest.mark.parametrize(
    "case", [accepted_by_tosa_opt, control_flow, with_state, lambda: random_graph(1, 40)]
)
def test_arms_validator_accepts_both_formats_and_finds_the_same_graph_in_them(case, tmp_path):
    graph, arrays = case()
    arm.validate(save(graph, tmp_path / "net.tosa"))
    arm.validate_mlir(save(graph, tmp_path / "net.mlir"))
    arm.call(arm.tool("tosa-translate"), "--serialize", tmp_path / "net.mlir", "-o", tmp_path / "arm.tosa")
    through_mlir = read(tmp_path / "arm.tosa")
    results = (
        [y.tobytes() for y in interpret(g, arrays + [v.initial for v in g.variables.values()])]
        for g in (graph, through_mlir)
    )
    assert next(results) == next(results)


def test_mlir_holds_floats_exactly(tmp_path):
    tiny = np.finfo(np.float32).smallest_subnormal
    numbers = np.array([np.nan, np.inf, -np.inf, -0.0, tiny, 0.1, 16777216, 1 + 2**-23], np.float32)
    with np.errstate(over="ignore"):
        arrays = [numbers.astype(dtype.numpy) for dtype in DType if dtype.is_float and dtype.bits <= 32]
    arrays += [np.tile(numbers, 3), np.arange(40).reshape(5, 8) % 3 == 0]
    path = save(Graph.of([], map(constant, arrays)), tmp_path / "net.mlir")
    arm.call(arm.tool("tosa-translate"), "--serialize", path, "-o", tmp_path / "arm.tosa")
    for got, want in zip(interpret(read(tmp_path / "arm.tosa"), []), arrays, strict=True):
        np.testing.assert_array_equal(got.astype(float), want.astype(float), strict=True)
        assert np.signbit(got.astype(float).flat[3]) == np.signbit(want.astype(float).flat[3])


def test_names_and_origins_stay_text(tmp_path):
    x, origin = placeholder(VECTOR), Origin((Layer(ODD_TEXT, "Abs"), Layer("\0\ud800", '"')))
    with coming_from(origin):
        graph = Graph({ODD_TEXT: x}, {ODD_TEXT + "!": tosa.ABS(x)})
    arm.validate_mlir(save(graph, tmp_path / "net.mlir"))
    arm.validate(save(graph, tmp_path / "net.tosa"))
    again = read(tmp_path / "net.tosa")
    assert (list(again.inputs), again.nodes[0].origin) == ([ODD_TEXT], origin)
    command = ["--serialize", "--retain-graph-input-output-names", tmp_path / "net.mlir"]
    arm.call(arm.tool("tosa-translate"), *command, "-o", tmp_path / "arm.tosa")
    assert list(read(tmp_path / "arm.tosa").outputs) == [ODD_TEXT + "!"]


def test_outputs_may_be_inputs_constants_and_each_other(tmp_path):
    x, unused = placeholder(VECTOR), placeholder(VECTOR)
    y = tosa.NEGATE(x)
    outputs = {"x": x, "copy": x, "unused": y, "twice": y, "fixed": constant(np.float32(7)), "": y, "a\0b": y}
    path = save(Graph({"x": x, "unused": unused}, outputs), tmp_path / "net.tosa")
    arm.validate(path)
    array = np.float32([1, 2, 3])
    wanted = [[1, 2, 3]] * 2 + [[-1, -2, -3]] * 2 + [7] + [[-1, -2, -3]] * 2
    assert [y.tolist() for y in arm.run_reference_model(path, [array, array * 9])] == wanted
    got = tosmith.compile(tosmith.load(path), engine="reference").run({"x": array, "unused": array * 9})
    assert [(name, y.tolist()) for name, y in got.items()] == list(zip(outputs, wanted, strict=True))


def test_a_tensor_keeps_its_source_name_unless_it_is_transposed(tmp_path):
    x = placeholder(TensorType(DType.FP32, (2, 2)))
    a = tosa.ABS(x)
    b = tosa.EXP(a)
    spec = TensorSpec(np.dtype(np.float32), (2, 2))
    witnesses = {"plain": Witness(a, spec, Origin()), "tosa_exp_0": Witness(b, spec, Origin(), (1, 0))}
    again = read(save(Graph({"x": x}, {"y": tosa.LOG(b)}, {}, witnesses), tmp_path / "net.tosa"))
    assert list(again.witnesses) == ["plain", "tosa_exp_1", "y"]


def test_equal_small_constants_are_written_once(tmp_path):
    y = x = placeholder(VECTOR)
    for number in (1.0, 1.0, 0.0, -0.0, 1.0):
        y = y + number
    assert arm.validate(save(Graph({"x": x}, {"y": y}), tmp_path / "net.tosa")).count("tosa.const") == 3


@pytest.mark.parametrize("suffix", [".tosa", ".TOSA", ".mlir"])
def test_the_same_model_gives_the_same_bytes(suffix, tmp_path):
    for name in "ab":
        model_of(random_graph(3)[0]).save(tmp_path / f"{name}{suffix}")
    assert (tmp_path / f"a{suffix}").read_bytes() == (tmp_path / f"b{suffix}").read_bytes()


def test_a_long_chain_needs_no_recursion(tmp_path):
    y = x = placeholder(VECTOR)
    for _ in range(1200):
        y = tosa.NEGATE(y)
    assert len(read(save(Graph({"x": x}, {"y": y}), tmp_path / "net.tosa")).nodes) == 1200


@pytest.mark.parametrize(
    ("name", "shape", "error", "reason"),
    [
        ("net.tosa", (0, 3), ConversionError, r"output 'y' is float32\[0,3\].*no empty tensors"),
        ("net.mlir", (1,) * 6 + (3,), ConversionError, "above rank 6"),
        ("net.bin", (3,), FileError, "tosmith writes .tosa, .mlir"),
        ("missing/net.tosa", (3,), FileError, "cannot write"),
    ],
)
def test_a_refusal_leaves_no_file(name, shape, error, reason, tmp_path):
    x, float32 = placeholder(VECTOR), np.dtype(np.float32)
    specs = {"x": TensorSpec(float32, (3,))}, {"y": TensorSpec(float32, shape)}
    with pytest.raises(error, match=reason):
        formats.save(tmp_path / name, Graph({"x": x}, {"y": tosa.ABS(x)}), *specs)
    assert not list(tmp_path.iterdir())
