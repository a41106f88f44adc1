import numpy as np
import pytest
from support.onnx_graphs import parse
from support.onnx_models import assert_matches_onnxruntime

import tosmith

FEEDS = {"x": np.arange(10, dtype=np.float32).reshape(5, 2), "k": np.array(-2)}


def model(body):
    return parse(f"""
    g (float[5, 2] x, int64 k) => (float[] y)
    <int64 one = {{1}}, int64 two = {{2}}, int64 back = {{-2}}, int64[2] sizes = {{1, 4}}, bool yes = {{1}}>
    {{ {body} }}""")


@pytest.mark.parametrize(
    "body",
    [
        "s = SplitToSequence(x, two)  y = SequenceAt(s, two)",
        "s = SplitToSequence(x, sizes)  y = SequenceAt(s, one)",
        "s = SplitToSequence<axis = -1>(x)  y = SequenceAt(s, back)",
        "s = SplitToSequence<keepdims = 0>(x)  y = SequenceAt(s, k)",
        "s = SplitToSequence(x)  t = SequenceErase(s, back)  u = SequenceErase(t)"
        "  y = ConcatFromSequence<axis = 1>(u)",
        "n = Neg(x)  s = SequenceConstruct(x, x, x)  t = SequenceInsert(s, n, back)"
        "  y = ConcatFromSequence<axis = -1, new_axis = 1>(t)",
        "s = SplitToSequence(x, two)  n = SequenceLength(s)  f = Cast<to = 1>(n)  y = Mul(x, f)",
        """s = SplitToSequence(x, two)  m = ReduceMax(x)
        t = SequenceMap(s, m) <body = b (float[] p, float[] q) => (float[] r) { r = Sub(p, q) }>
        y = ConcatFromSequence<axis = 0>(t)""",
        """e = SequenceEmpty()
        s = Loop(two, yes, e) <body = b (int64 i, bool c, seq(float[]) p) => (bool d, seq(float[]) q) {
            d = Identity(c)  row = Gather(x, i)  q = SequenceInsert(p, row)
        }>
        y = ConcatFromSequence<axis = 0>(s)""",
        "o = Optional(x)  h = OptionalHasElement(o)  e = OptionalGetElement(o)  n = Neg(x)"
        "  y = Where(h, e, n)",
        "o = Optional<type = float[]>()  h = OptionalHasElement(o)  n = Neg(x)  y = Where(h, x, n)",
    ],
)
def test_sequences_and_optionals_inside_a_model(body):
    assert_matches_onnxruntime(model(body), FEEDS)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("s = SequenceConstruct(x)  y = SequenceAt(s, one)", "position 1 is outside a sequence of 1"),
        ("s = SplitToSequence(x, two)  y = SequenceAt(s, k)", "position comes from input 'k'"),
        ("y = SplitToSequence(x)", "output 'y' is not a tensor"),
        ("y = SequenceAt(x, one)", "must be a sequence"),
    ],
)
def test_what_is_not_static_is_refused(body, reason):
    with pytest.raises(tosmith.TosmithError, match=reason):
        tosmith.load(model(body))
