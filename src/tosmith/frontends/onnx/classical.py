"""The operators of ai.onnx.ml that are plain arithmetic."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.onnx.registry import REGISTRY, converts
from tosmith.ir import DType, Value, constant, tosa

REGISTRY.refuses(
    "ai.onnx.ml.CastMap", "ai.onnx.ml.DictVectorizer", "ai.onnx.ml.ZipMap",
    because="it reads or writes a map, and TOSA has only tensors",
)  # fmt: skip

_NO_STRINGS = "TOSA has no type that can carry strings"
_TRANSFORMS: dict[str, Callable[[Value], Value]] = {
    "NONE": lambda scores: scores,
    "LOGISTIC": tosa.SIGMOID,
    "SOFTMAX": ops.softmax,
}


def _rows(x: Value) -> Value:
    require(x.rank in (1, 2), f"the input must be [examples, features] or [features], and is {x.type}")
    return ops.with_rank(ops.cast(x, DType.FP32), 2)


def _per_feature(numbers: Sequence[float], x: Value, what: str) -> Value:
    features = x.shape[-1] if x.rank else 1
    require(len(numbers) in (1, features), f"{what} must be 1 or {features} numbers, and is {len(numbers)}")
    return constant(numbers if len(numbers) > 1 else numbers[0], x.dtype)


@converts("ai.onnx.ml.ArrayFeatureExtractor")
def extract_features(x: Value, indices: Value) -> Value:
    return ops.with_rank(ops.gather(x, ops.reshape(indices, [indices.size]), -1, negative=False), 2)


@converts("ai.onnx.ml.FeatureVectorizer")
def join_features(*parts: Value, inputdimensions: Sequence[int]) -> Value:
    require(
        len(parts) == len(inputdimensions), f"it has {len(parts)} inputs, and {len(inputdimensions)} sizes"
    )
    sized = zip(map(_rows, parts), inputdimensions, strict=True)
    return ops.concat([ops.pad(x, [(0, 0), (0, size - x.shape[1])]) for x, size in sized], 1)


@converts("ai.onnx.ml.Binarizer")
def binarize(x: Value, *, threshold: float = 0.0) -> Value:
    return ops.cast(ops.greater(x, threshold if x.dtype.is_float else math.floor(threshold)), x.dtype)


@converts("ai.onnx.ml.Scaler")
def rescale(x: Value, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)) -> Value:
    x = x if x.dtype is DType.FP64 else ops.cast(x, DType.FP32)
    return ops.cast((x - _per_feature(offset, x, "offset")) * _per_feature(scale, x, "scale"), DType.FP32)


@converts("ai.onnx.ml.Normalizer")
def normalize(x: Value, *, norm: str = "MAX") -> Value:
    require(norm in ("MAX", "L1", "L2"), f"the norm must be MAX, L1 or L2, and is {norm!r}")
    rows = _rows(x)
    if norm == "MAX":
        size = ops.reduce_max(rows, [1], keepdims=True)
    elif norm == "L1":
        size = ops.reduce_sum(ops.absolute(rows), [1], keepdims=True)
    else:
        size = ops.sqrt(ops.reduce_sum(rows * rows, [1], keepdims=True))
    return ops.reshape(ops.divide(rows, ops.where(ops.equal(size, 0), 1, size)), x.shape)


@converts("ai.onnx.ml.Imputer")
def impute(
    x: Value,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Value:
    old = replaced_value_float if x.dtype.is_float else replaced_value_int64
    new = _per_feature(
        imputed_value_floats if x.dtype.is_float else imputed_value_int64s, x, "the imputed value"
    )
    return ops.where(ops.is_nan(x) if math.isnan(old) else ops.equal(x, old), new, x)


def _linear(x: Value, coefficients: Sequence[float], intercepts: Sequence[float], count: int) -> Value:
    rows = _rows(x)
    require(
        len(coefficients) == count * rows.shape[1] and len(intercepts) in (0, count),
        f"{len(coefficients)} coefficients and {len(intercepts)} intercepts "
        f"do not give {count} scores for {x.type}",
    )
    weight = constant(np.reshape(coefficients, (count, rows.shape[1])), DType.FP32)
    return ops.dense(rows, weight, constant(intercepts, DType.FP32) if intercepts else None)


def _transformed(scores: Value, name: str) -> Value:
    ops.check_choice("post_transform", name, _TRANSFORMS)
    return _TRANSFORMS[name](scores)


@converts("ai.onnx.ml.LinearRegressor")
def regress(
    x: Value,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Value:
    return _transformed(_linear(x, coefficients, intercepts, targets), post_transform)


@converts("ai.onnx.ml.LinearClassifier")
def classify(
    x: Value,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> tuple[Value, Value]:
    """`multi_class` only records how the model was trained."""
    require(not classlabels_strings, _NO_STRINGS)
    require(len(classlabels_ints) > 1, f"it must have two labels or more, and has {len(classlabels_ints)}")
    scores = _linear(x, coefficients, intercepts, len(classlabels_ints))
    labels = ops.gather(constant(classlabels_ints, DType.INT64), ops.arg_max(scores, 1), 0)
    return labels, _transformed(scores, post_transform)


@converts("ai.onnx.ml.OneHotEncoder")
def encode_one_hot(
    x: Value, *, cats_int64s: Sequence[int] = (), cats_strings: Sequence[str] = (), zeros: int = 1
) -> Value:
    require(not cats_strings, _NO_STRINGS)
    categories = constant(cats_int64s, DType.INT64)
    matches = ops.equal(ops.unsqueeze(ops.cast(x, DType.INT64), [-1]), categories)
    if not zeros:
        is_unknown = tosa.LOGICAL_NOT(ops.reduce(tosa.REDUCE_ANY, matches, [-1], keepdims=True))
        matches = ops.failing_where(is_unknown, "a category is unknown, and zeros is 0", matches)
    return ops.cast(matches, DType.FP32)


@converts("ai.onnx.ml.LabelEncoder", since=2)
def encode_labels(x: Value, /, **attrs: Any) -> Value:
    """The keys and the values may each be a list of floats, a list of integers, or a tensor."""
    keys, values = _listed(attrs, "keys"), _listed(attrs, "values")
    require(keys.size == values.size > 0, f"it has {keys.size} keys and {values.size} values")
    by_kind = attrs.pop("default_float", -0.0), attrs.pop("default_int64", -1)
    default = attrs.pop("default_tensor", by_kind[values.dtype.is_integer])
    attrs.pop("default_string", None)
    require(not attrs, f"its attributes {list(attrs)} are not supported")
    column = ops.unsqueeze(x, [-1])
    matches = ops.equal(column, keys)
    if x.dtype.is_float:
        matches = tosa.LOGICAL_OR(matches, ops.binary(tosa.LOGICAL_AND, ops.is_nan(column), ops.is_nan(keys)))
    last_match = ops.reduce_max(ops.where(matches, ops.positions(keys.size) + 1, 0), [-1])
    return ops.gather(ops.concat([constant(np.reshape(default, 1), values.dtype), values], 0), last_match, 0)


def _listed(attrs: dict[str, Any], role: str) -> Value:
    require(f"{role}_strings" not in attrs, _NO_STRINGS)
    forms = {f"{role}_floats": DType.FP32, f"{role}_int64s": DType.INT64, f"{role}_tensor": None}
    given = [name for name in forms if name in attrs]
    require(len(given) == 1, f"it must have one list of {role}, and has {given}")
    return constant(np.ravel(attrs.pop(given[0])), forms[given[0]])
