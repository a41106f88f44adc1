import doctest
import re
from pathlib import Path

import numpy as np
from PIL import Image

from tosmith import author

PAGE = Path(__file__).parents[2] / "docs" / "authoring.md"


def test_every_example_gives_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = PAGE.read_text(encoding="utf-8")
    assert text.count("```python\n>>> ") == text.count("```python")
    examples = doctest.DocTestParser().get_doctest(text, {}, PAGE.name, str(PAGE), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples, clear_globs=False).failed == 0

    rows, columns = (np.arccos(x.astype(float)) for x in examples.globs["series"].values())
    np.testing.assert_allclose(examples.globs["ours"], np.cos(rows[:, None] + columns).mean(2), atol=1e-4)
    made, shown = (
        np.asarray(Image.open(x / "gramian.png"), int) for x in (tmp_path, PAGE.parent / "pictures")
    )
    assert np.abs(made - shown).max() <= 1


def test_types_print_as_the_table_says():
    rows = re.findall(r"^\| `((?:Tensor|Sequence|Optional)\(.*?)` \| `(.*?)`", PAGE.read_text("utf-8"), re.M)
    assert len(rows) == 6
    for source, printed in rows:
        assert str(eval(source, {**vars(author), "np": np})) == printed
