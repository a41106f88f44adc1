import inspect
import pydoc
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from onnx import defs
from support.authoring import run, tensor

from tosmith import author

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "author_stubs.py"))


@pytest.mark.parametrize(
    ("domain", "version"), [("", defs.onnx_opset_version()), ("ai.onnx.ml", defs.onnx_ml_opset_version())]
)
def test_every_operator_has_a_constructor(domain, version):
    op = author.opset(version, domain)
    made = {inspect.getdoc(getattr(op, name)).split(",")[0] for name in dir(op)}
    names = {schema.name for schema in defs.get_all_schemas() if schema.domain == domain}
    assert {name for name in names if not defs.get_schema(name, version, domain).deprecated} <= made


def test_help_shows_the_signature_and_the_attributes():
    text = pydoc.render_doc(author.opset(17).leaky_relu, renderer=pydoc.plaintext)
    assert "leaky_relu(X: Var, *, alpha: float = 0.01) -> Var" in text
    assert "alpha: Coefficient" in text


def test_a_missing_operator_says_where_it_is():
    with pytest.raises(AttributeError, match="it is in opsets 20 to"):
        author.opset(17).gelu(tensor(2))


@pytest.mark.parametrize("version", [11, 13, 18])
def test_split_takes_the_number_of_parts(version):
    x = tensor(6)
    parts = author.opset(version).split(x, outputs_count=3)
    assert run(author.build({"x": x}, {"y": parts[1]}), x=np.arange(6, dtype="f"))[0].tolist() == [2, 3]


def test_stubs_are_current_for_the_opsets_that_they_cover():
    text = SCRIPT["STUBS"].read_text(encoding="utf-8")
    covered = [(int(n), "ai.onnx.ml" if ml else "") for ml, n in re.findall(r"class (Ml)?Opset(\d+)", text)]
    assert len(covered) > 15
    for version, domain in covered:
        if version in SCRIPT["VERSIONS"][domain]:
            assert SCRIPT["opset_class"](version, domain) in text, "run scripts/author_stubs.py"
