import numpy as np
import pytest
from support.onnx_graphs import operators, parse
from support.onnx_models import assert_matches_onnxruntime

import tosmith

X = np.array([1, -2, 3], np.float32)

BRANCHES = """
g (bool c, int64 k, float[3] x) => (float[?] y) <float[1] two = {2}> {
    e = Exp(x)
    y = If(c) <
        then_branch = a () => (float[?] t) { p = Gather(x, k)  t = Mul(e, p) },
        else_branch = b () => (float[?] f) {
            s = ReduceSum<keepdims = 0>(x)
            big = Greater(s, two)
            f = If(big) <
                then_branch = c () => (float[?] u) { u = Add(e, two) },
                else_branch = d () => (float[?] v) { v = Identity(x) }>
        }>
}"""


@pytest.mark.parametrize("engine", ["reference", "cpu"])
def test_if_reads_outer_tensors_and_runs_only_one_branch(engine):
    for c, k, x in ((True, 1, X), (False, 99, X), (False, 99, X * 3)):
        assert_matches_onnxruntime(parse(BRANCHES), {"c": np.array(c), "k": np.array(k), "x": x}, engine)


def test_if_on_a_shape_converts_only_the_branch_that_runs():
    model = parse("""
    g (float[3] x) => (float[?] y) <int64 three = {3}> {
        n = Size(x)
        c = Equal(n, three)
        y = If(c) <
            then_branch = a () => (float[?] t) { t = Neg(x) },
            else_branch = b () => (float[?] f) { f = RandomNormalLike(x) }>
    }""")
    assert operators(model) == ["NEGATE"]
    assert_matches_onnxruntime(model, {"x": X})


def loop(operands, condition, trips=4, scanned=True):
    """Adds i·x to a sum. `n` and `go` are inputs, and `trips` and `yes` are constants."""
    return parse(f"""
    g (int64 n, bool go, float[3] x) => (float[?] total {", float[?, ?] rows" * scanned})
    <int64 trips = {{{trips}}}, int64 last = {{700}}, bool yes = {{1}}, float bound = {{20}}> {{
        total {", rows" * scanned} = Loop({operands}, x) <
            body = b (int64 i, bool c, float[3] s) => (bool more, float[3] t {", float[3] row" * scanned}) {{
                f = Cast<to = 1>(i)
                p = Mul(f, x)
                t = Add(s, p)
                row = Neg(t)
                top = ReduceMax<keepdims = 0>(t)
                more = {condition}
            }}>
    }}""")


def feeds(n=5, go=True):
    return {"n": np.array(n), "go": np.array(go), "x": X}


@pytest.mark.parametrize(
    ("operands", "condition", "trips", "rolled"),
    [
        ('trips, ""', "Identity(c)", 4, False),
        ("trips, yes", "Identity(c)", 0, False),
        ("trips, yes", "Less(i, last)", 4, False),
        ("trips, yes", "Identity(c)", 300, True),
        ('"", yes', "Less(i, trips)", 3, False),
        ("trips, yes", "Less(i, last)", 2**63 - 1, True),
    ],
)
def test_a_loop_of_known_length_has_scan_outputs(operands, condition, trips, rolled):
    model = loop(operands, condition, trips)
    assert ("WHILE_LOOP" in operators(model)) == rolled
    assert_matches_onnxruntime(model, feeds())


@pytest.mark.parametrize("engine", ["reference", "cpu"])
@pytest.mark.parametrize(
    ("operands", "condition"),
    [("n, go", "Less(top, bound)"), ('n, ""', "Identity(c)"), ("trips, yes", "Less(top, bound)")],
)
def test_the_data_may_end_a_loop(operands, condition, engine):
    model = loop(operands, condition, 2**63 - 1, scanned=False)
    for n, go in ((0, True), (2, True), (50, True), (50, False)):
        assert_matches_onnxruntime(model, feeds(n, go), engine)


def test_ten_thousand_steps_make_a_small_graph():
    model = loop("trips, yes", "Identity(c)", 10_000)
    assert len(operators(model)) < 50
    assert_matches_onnxruntime(model, feeds(), "cpu")


@pytest.mark.parametrize(
    ("operands", "condition", "reason"),
    [
        ("trips, yes", "Less(top, bound)", "depends on the data, and so does the size of its scan outputs"),
        ("n, yes", "Identity(c)", "depends on the data, and so does the size of its scan outputs"),
        ('"", yes', "Identity(c)", "never ends"),
    ],
)
def test_scan_outputs_of_unknown_length_are_refused(operands, condition, reason):
    with pytest.raises(tosmith.TosmithError, match=reason):
        tosmith.load(loop(operands, condition))


SCAN_BODY = """b (float[2] s, float[2] p, float[2] q) => (float[2] t, float[2] u, float[2] v) {
    m = Mul(p, q)  t = Add(s, m)  u = Identity(t)  v = Sub(p, t)
}"""


@pytest.mark.parametrize("length", [3, 300])
def test_scan_follows_its_axes_and_directions(rng, length):
    model = parse(f"""
    g (float[2] s0, float[{length}, 2] a, float[2, {length}] b)
    => (float[2] s1, float[?, ?] y, float[?, ?] z) {{
        s1, y, z = Scan(s0, a, b) <
            body = {SCAN_BODY}, num_scan_inputs = 2,
            scan_input_axes = [0, -1], scan_input_directions = [1, 0],
            scan_output_axes = [1, 0], scan_output_directions = [0, 1]>
    }}""")
    shapes = {"s0": 2, "a": (length, 2), "b": (2, length)}
    assert_matches_onnxruntime(model, {k: rng.normal(size=s).astype(np.float32) for k, s in shapes.items()})


@pytest.mark.parametrize("lengths", ['""', "lengths"])
def test_scan_of_opset_8_has_a_batch_axis(rng, lengths):
    text = f"""
    g (float[2, 2] s0, float[2, 4, 2] a) => (float[2, 2] s1, float[2, 4, 2] y, float[2, 4, 2] z)
    <int64[2] lengths = {{4, 2}}> {{
        s1, y, z = Scan({lengths}, s0, a, a) <body = {SCAN_BODY}, num_scan_inputs = 2, directions = [0, 1]>
    }}"""
    shapes = {"s0": (2, 2), "a": (2, 4, 2)}
    inputs = {k: rng.normal(size=s).astype(np.float32) for k, s in shapes.items()}
    assert_matches_onnxruntime(parse(text, opset=8), inputs)
