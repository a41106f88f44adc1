import numpy as np
import pytest
from onnx import helper
from support.onnx_models import assert_matches_onnxruntime, single

import tosmith

X = np.float32([[1, -4, 2], [0, 0, 0], [-3, -1, -2.5]])
GAPS = np.float32([[1, np.nan, 2], [np.nan, 0, 5]])
LINEAR = {"coefficients": [1.0, 2.0, 3.0, -1.0, 0.5, 2.0], "intercepts": [0.5, 1.0]}


def classical(op, *inputs, **attrs):
    model, feeds = single(op, *inputs, domain="ai.onnx.ml", outputs=1 + (op == "LinearClassifier"), **attrs)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 4))
    return model, feeds


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("ArrayFeatureExtractor", [X, np.int64([[2], [0]])], {}),
        ("ArrayFeatureExtractor", [X[0], np.int64([2, 0])], {}),
        ("FeatureVectorizer", [X, X], {"inputdimensions": [2, 4]}),
        ("Binarizer", [X], {"threshold": 1.0}),
        ("Scaler", [X.astype(np.int64)], {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 2.0, -1.0]}),
        *(("Normalizer", [X], {"norm": norm}) for norm in ("MAX", "L1", "L2")),
        ("Imputer", [GAPS], {"replaced_value_float": np.nan, "imputed_value_floats": [7.0, 8.0, 9.0]}),
        ("Imputer", [X.astype(np.int64)], {"imputed_value_int64s": [7]}),
        ("LinearRegressor", [X], {**LINEAR, "targets": 2}),
        *(
            ("LinearClassifier", [X], {**LINEAR, "classlabels_ints": [7, 3], "post_transform": name})
            for name in ("NONE", "LOGISTIC", "SOFTMAX")
        ),
        ("OneHotEncoder", [X], {"cats_int64s": [2, 0, -4]}),
        ("LabelEncoder", [GAPS], {"keys_floats": [np.nan, 2.0], "values_int64s": [5, 6]}),
        (
            "LabelEncoder",
            [np.int64([3, 1])],
            {"keys_int64s": [1], "values_floats": [0.5], "default_float": 9.0},
        ),
    ],
)
def test_matches_onnxruntime(op, inputs, attrs):
    assert_matches_onnxruntime(*classical(op, *inputs, **attrs))


@pytest.mark.parametrize(
    ("op", "attrs", "reason"),
    [
        ("LinearClassifier", {**LINEAR, "classlabels_strings": ["a", "b"]}, "strings"),
        ("LinearRegressor", {**LINEAR, "targets": 2, "post_transform": "PROBIT"}, "post_transform must be"),
        ("ZipMap", {"classlabels_int64s": [1, 2, 3]}, "TOSA has only tensors"),
    ],
)
def test_refusals(op, attrs, reason):
    with pytest.raises(tosmith.ConversionError, match=reason):
        tosmith.load(classical(op, X, **attrs)[0])
