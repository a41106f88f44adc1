import collections
import json
import pickle
import zipfile

import numpy as np
import pytest

import tosmith
from tosmith.errors import FileError, InputError
from tosmith.verify import Verifier

pytestmark = pytest.mark.frameworks


class MakesFile:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.fixture
def saved(torch, module_of, tmp_path):
    def forward(self, x):
        return {"scores": self.fc(x).repeat(2, 1)[1:]}

    module = module_of(forward, fc=torch.nn.Linear(3, 3))
    dims = [{0: torch.export.Dim("rows", min=3, max=9)}]
    torch.export.save(
        torch.export.export(module, (torch.ones(4, 3),), dynamic_shapes=dims), tmp_path / "m.pt2"
    )
    return tmp_path / "m.pt2"


def rewrite(path, suffix, change):
    with zipfile.ZipFile(path) as archive:
        records = {name: archive.read(name) for name in archive.namelist()}
    (name,) = (name for name in records if name.endswith(suffix))
    before, records[name] = records[name], change(records[name])
    assert records[name] != before
    with zipfile.ZipFile(path, "w") as archive:
        for name, record in records.items():
            archive.writestr(name, record)


def test_a_dynamic_dimension_takes_any_size_in_its_range(saved):
    verifier = Verifier(saved, shapes={"x": (7, 3)})
    assert verifier.model.outputs["scores"].shape == (13, 3)
    assert verifier.check(engine="reference").passed
    for rows, message in ((2, "at least 3"), (10, "at most 9")):
        with pytest.raises(InputError, match=message):
            tosmith.load(saved, shapes={"x": (rows, 3)})


def test_sizes_that_take_another_branch_are_refused(torch, module_of, tmp_path):
    module = module_of(lambda self, x, y: x + y if x.shape[0] % 3 == 1 else x - y)
    dims = [{0: torch.export.Dim.AUTO}] * 2
    program = torch.export.export(module, (torch.ones(4), torch.ones(4)), dynamic_shapes=dims)
    torch.export.save(program, tmp_path / "m.pt2")
    for source in (program, tmp_path / "m.pt2"):
        assert not tosmith.load(source, shapes={"x": (7,), "y": (7,)}).notes
        with pytest.raises(InputError, match="the export assumed"):
            tosmith.load(source, shapes={"x": (6,), "y": (6,)})
        with pytest.raises(InputError, match="ties it"):
            tosmith.load(source, shapes={"x": (7,), "y": (1,)})


def test_a_named_tuple_needs_no_class(torch, module_of, tmp_path):
    pair = collections.namedtuple("Pair", "low high")
    torch.utils._pytree._register_namedtuple(pair, serialized_type_name="tests.Pair")
    program = torch.export.export(module_of(lambda self, x: pair(x - 1, x + 1)), (torch.ones(2),))
    torch.export.save(program, tmp_path / "m.pt2")
    torch.utils._pytree._deregister_pytree_node(pair)
    results = tosmith.compile(tosmith.load(tmp_path / "m.pt2"), "reference").run({"x": np.ones(2, "f")})
    assert {name: y.tolist() for name, y in results.items()} == {"low": [0, 0], "high": [2, 2]}


def test_sample_inputs_and_guards_are_not_run(saved, tmp_path):
    mark = tmp_path / "ran"
    guards = {"guards_code": [f"open({str(mark)!r}, 'w')"]}
    rewrite(saved, "sample_inputs/model.pt", lambda _: pickle.dumps(MakesFile(mark)))
    rewrite(saved, "models/model.json", lambda text: json.dumps(json.loads(text) | guards))
    verifier = Verifier(saved, shapes={"x": (4, 3)})
    assert verifier.check(engine="reference").passed
    assert "not checked" in verifier.notes[0]
    assert not mark.exists()


@pytest.mark.parametrize(
    ("record", "old", "new", "message"),
    [
        ("weights_config.json", b'"use_pickle": false', b'"use_pickle": true', "pickled object"),
        ("model.json", b"Integer(2)", b"print(2)", "the size"),
        ("model.json", b"Integer(2)", b"Add('print(2)')", "the size"),
        ("model.json", b"torch.ops.aten.repeat.default", b"torch.os.getcwd", "the operator"),
        ("model.json", b"torch.ops.aten.repeat.default", b"torch.ops.aten.from_file.default", "the operator"),
        ("model.json", b'"name": "x"', b'"name": "x=print(2)"', "the name"),
        ("model.json", b"fc.bias", b'fc.\\"+print(2)+\\"', "the name"),
        ("model.json", b"scores", b"'+print(2)+'", "the key"),
    ],
)
def test_what_could_run_as_code_is_refused(saved, record, old, new, message):
    rewrite(saved, record, lambda text: text.replace(old, new))
    with pytest.raises(FileError, match=f"could run code: .*{message}"):
        tosmith.load(saved)


@pytest.mark.parametrize(
    ("record", "length", "message"),
    [("model.json", 99, "damaged"), ("weight_0", 8, "damaged"), ("weight_0", 0, "no values for 'fc.weight'")],
)
def test_a_short_record_is_refused(saved, record, length, message):
    rewrite(saved, record, lambda data: data[:length])
    with pytest.raises(FileError, match=message):
        tosmith.load(saved, shapes={"x": (4, 3)})


def test_a_file_gives_the_names_and_results_of_its_program(torch, module_of, tmp_path):
    def forward(self, pair, steps, *, gain):
        self.total.add_(1)
        y = self.block(self.block(pair[0])) * self.table[1:].T.sum(1) + self.total + self.half_precision
        return {
            "best one": tuple(y.max(1)),
            "none": None,
            "rest": (y.clamp(max=np.inf) * steps * gain).split(2, 1),
        }

    block = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.ReLU(inplace=True))
    module = module_of(forward, block=block, total=torch.ones(1), half_precision=torch.ones(3).bfloat16())
    module.table = torch.randn(3, 4).T
    program = torch.export.export(module, ((torch.ones(2, 3), torch.ones(0)), 2), {"gain": torch.ones(())})
    torch.export.save(program, tmp_path / "m.pt2")
    torch.export.save(program.run_decompositions(), tmp_path / "functional.pt2")
    feed = {"pair_0": np.float32([[1, 2, 3], [3, -2, 1]]), "pair_1": np.ones(0, "f"), "gain": np.float32(3)}

    def two_runs(source, **cut):
        session = tosmith.compile(tosmith.load(source, **cut), "reference")
        return [session.run({name: feed[name] for name in session.inputs}) for _ in range(2)]

    expected = two_runs(program)
    assert list(expected[0]) == ["best one_0", "best one_1", "rest_0", "rest_1"]
    np.testing.assert_equal(two_runs(tmp_path / "m.pt2"), expected)
    np.testing.assert_equal(two_runs(tmp_path / "functional.pt2"), expected)
    cut = {"end_at": ["block.0@1", "block", "add_1"]}
    np.testing.assert_equal(two_runs(tmp_path / "m.pt2", **cut), two_runs(program, **cut))
    assert Verifier(tmp_path / "m.pt2").check(engine="reference").passed


def test_a_derived_dimension_keeps_its_range_and_jit_follows_the_sizes(torch, module_of, tmp_path):
    def forward(self, x, y):
        return x + y.view(-1, 2).mean(1) + torch.arange(x.shape[0]) / x.shape[0] ** 0.5

    module, rows = module_of(forward), torch.export.Dim("rows", max=9)
    program = torch.export.export(
        module, (torch.ones(4), torch.ones(8)), dynamic_shapes=[{0: rows}, {0: 2 * rows}]
    )
    torch.export.save(program, tmp_path / "m.pt2")
    for source in (program, tmp_path / "m.pt2"):
        session = tosmith.jit(source, engine="reference")
        for count in (2, 9):
            x, y = torch.randn(count), torch.randn(2 * count)
            np.testing.assert_allclose(
                session.run({"x": x.numpy(), "y": y.numpy()})["output"], module(x, y), 1e-5
            )
        for sizes, message in (((3, 8), "makes it 6"), ((10, 20), "at most 9")):
            with pytest.raises(InputError, match=message):
                tosmith.load(source, shapes={"x": sizes[:1], "y": sizes[1:]})


def test_an_operator_that_is_not_installed_is_named(saved):
    rewrite(saved, "model.json", lambda text: text.replace(b"aten.repeat.", b"aten.newfangled."))
    with pytest.raises(FileError, match=r"aten\.newfangled\.default, which is not installed"):
        tosmith.load(saved)
