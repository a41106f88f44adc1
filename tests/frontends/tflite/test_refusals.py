"""What has no TOSA form is refused by name, with the rule."""

import shlex

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support.tflite_models import Net, single_op

import tosmith
from tosmith.cli import main
from tosmith.errors import ConversionError
from tosmith.frontends.tflite import REGISTRY

X = np.zeros((1, 4, 4, 2), np.float32)
STRIDES = {"stride_h": 1, "stride_w": 1}
CASES = [
    ("WHERE", [X], {}, "its output size depends on the data"),
    ("NON_MAX_SUPPRESSION_V5", [X], {}, "how many boxes"),
    ("TFLite_Detection_PostProcess", [X], {}, "how many boxes"),
    ("RANDOM_UNIFORM", [X], {}, "random numbers"),
    ("MyOwnOperator", [X], {}, "no converter"),
    ("ADD", [X, X], {"fused_activation_function": "TANH"}, "fused activation .* is TANH"),
    ("RESHAPE", [X, np.int32([32])], {"fed": (0, 1)}, "the shape comes from input 'x1'"),
    ("CONV_2D", [X, X], {}, r"strides \[0, 0\] .* must be positive"),
    ("CONV_2D", [X, X], {"padding": 7, **STRIDES}, "must be SAME or VALID, and is Padding 7"),
    ("CONV_2D", [X.astype(np.int8), X.astype(np.int8)], STRIDES, "must be a float"),
    ("TRANSPOSE_CONV", [[1, 9, 9, 1], X, X], {"fed": (2,), **STRIDES}, r"shape \[1, 9, 9, 1\] does not fit"),
    (
        "RESIZE_BILINEAR",
        [X, [2, 2]],
        {"align_corners": True, "half_pixel_centers": True},
        "exclude each other",
    ),
    ("RESIZE_NEAREST_NEIGHBOR", [X, [2**30, 2**30]], {}, "2 GiB"),
    ("SLICE", [X, [0, 3, 0, 0], [1, 2, 4, 2]], {}, "do not fit"),
    ("STRIDED_SLICE", [X, [0, 3], [1, 2], [1, 1]], {"offset": True}, "offset 2 from 3 does not fit"),
    ("STRIDED_SLICE", [X, [5], [6], [1]], {"shrink_axis_mask": 1}, "index 5 is outside"),
    ("SPLIT", [1, X], {"fed": (1,), "num_splits": 2**30}, "declares 1073741824 outputs"),
    ("PAD", [X, [[0, 0], [0, -1], [0, 0], [0, 0]]], {}, "must not be negative"),
    ("SLICE", [X, np.int32([0] * 4), [1, -1, 4, 2]], {"fed": (0, 1)}, "where a size is -1, comes from input"),
    ("SEGMENT_SUM", [X, np.int32([0])], {"fed": (0, 1)}, "sets the output's size, comes from input"),
    ("STABLEHLO_ABS", [X], {}, "LiteRT has no kernel"),
    ("RANGE", [0, 2**31 - 1, 1], {"fed": ()}, "the range has 2,147,483,647 elements"),
    ("RANGE", [0, 9, 0.5], {"fed": ()}, "of one type, and are int32, int32 and float32"),
    ("CONCATENATION", [X, None, X], {}, "lacks input 1"),
    ("CONV_2D", [X, np.ones((3, 1, 1, 1), np.float32)], STRIDES, "3 filters do not divide among 2 groups"),
    ("RESIZE_BILINEAR", [X[:, :0], [2, 2]], {}, "no pixels to resize"),
    ("LOCAL_RESPONSE_NORMALIZATION", [np.float32(1)], {}, "must have an axis of channels"),
    ("SEGMENT_SUM", [X > 0, [0]], {}, "must be numbers"),
    ("STABLEHLO_PAD", [X, 0.0], {"interior_padding": [0] * 4}, "edge_padding_low must be 4 numbers"),
    ("STABLEHLO_GATHER", [X, [0]], {"slice_sizes": [1]}, "slice_sizes must be 4 numbers"),
    ("ONE_HOT", [np.int32(0), 2**28, 1, 0], {"axis": 0}, "would take 1,024 MiB"),
]


@pytest.mark.parametrize(("op", "inputs", "options", "reason"), CASES, ids=[case[0] for case in CASES])
def test_refusal_names_the_layer_and_the_rule(tmp_path, op, inputs, options, reason):
    path, _ = single_op(tmp_path, op, *inputs, **options)
    with pytest.raises(ConversionError, match=f"{op} 't.*{reason}"):
        tosmith.load(path)


def test_every_builtin_has_a_converter_or_a_reason():
    builtins = {name for name in vars(schema.BuiltinOperator) if name.isupper()}
    assert builtins - {*REGISTRY, *REGISTRY.refusals} == set()
    assert not {*REGISTRY} & {*REGISTRY.refusals}


@pytest.mark.parametrize(
    "op", ["TFLite_Detection_PostProcess", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"]
)
def test_the_suggested_flags_convert_the_rest(tmp_path, capsys, op):
    net = Net()
    x = net.input("x", [5, 4])
    boxes = net.op("ABS", x, outputs=[net.tensor("head/raw boxes:0")])
    scores = net.op("LOGISTIC", net.op("SUM", x, [1]), outputs=[net.tensor("-scores;it's")])
    kept, count = net.op(op, boxes, scores, 3, 0.5, 0.1, outputs=2, dtype=np.int32)
    path = net.save(tmp_path, net.op("GATHER", boxes, kept), count)

    def command(*words):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, words)))
        return exit.value.code, capsys.readouterr().err

    converted = tmp_path / "net.tosa"
    status, error = command("convert", path, "-o", converted)
    assert status == 1
    flags = shlex.split(error.split("to convert the rest:")[1])
    assert command("convert", path, "-o", converted, *flags)[0] == 0
    assert list(tosmith.load(converted).outputs) == ["head/raw boxes:0", "-scores;it's"]
    assert command("verify", path, converted, "--engine", "reference", *flags)[0] == 0


@pytest.mark.parametrize(
    ("fields", "reason"), [({"type": "STRING"}, "is string"), ({"external_buffer": 1}, "in another file")]
)
def test_tensors_that_cannot_be_read_are_named(tmp_path, fields, reason):
    net = Net()
    y = net.op("GATHER", net.tensor("table", [3], **fields), net.input("x", [1], np.int32))
    with pytest.raises(ConversionError, match=f"'table' .*{reason}"):
        tosmith.load(net.save(tmp_path, y))


def test_an_option_from_a_newer_schema_is_not_ignored(tmp_path):
    net = Net()
    y = net.op("MUL", net.input("x", [2]), 2.0)
    net.graph.operators[0].builtinOptions = options = schema.AddOptionsT()  # MUL's options, and one more
    options.potScaleInt16 = False
    with pytest.raises(ConversionError, match="attribute 'field 1' is not supported"):
        tosmith.load(net.save(tmp_path, y))
