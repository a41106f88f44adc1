"""What docs/authoring.md claims beyond the output of its examples."""

import re

import numpy as np
import pytest
from PIL import Image
from support import manual
from support.manual_reader import Reader

from tosmith import author


@pytest.mark.slow
def test_the_gramian_example_computes_its_formula_and_draws_the_picture_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Reader("authoring.md") as reader:
        for step in manual.steps("authoring.md"):
            reader.follow(step)
            if "ours" in reader.names:
                break
    rows, columns = (np.arccos(x.astype(float)) for x in reader.names["series"].values())
    np.testing.assert_allclose(reader.names["ours"], np.cos(rows[:, None] + columns).mean(2), atol=1e-4)
    made, shown = (
        np.asarray(Image.open(x / "gramian.png"), int) for x in (tmp_path, manual.ROOT / "docs/pictures")
    )
    assert np.abs(made - shown).max() <= 1


def test_types_print_as_the_table_says():
    table = manual.section("authoring.md", "Types and operators")
    rows = re.findall(r"^\| `((?:Tensor|Sequence|Optional)\(.*?)` \| `(.*?)`", table, re.M)
    assert len(rows) == 6
    for source, printed in rows:
        assert str(eval(source, {**vars(author), "np": np})) == printed
