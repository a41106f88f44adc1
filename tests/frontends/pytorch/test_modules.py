import collections

import numpy as np
import pytest

import tosmith
from tosmith.errors import ConversionError, InputError
from tosmith.frontends.registry import USER_CONVERTERS, Converter
from tosmith.verify import Verifier

pytestmark = pytest.mark.frameworks


def run(model, **inputs):
    return tosmith.compile(model, "reference").run(inputs)


@pytest.fixture
def net(torch):
    nn = torch.nn
    block = nn.Sequential(collections.OrderedDict(conv=nn.Conv2d(2, 3, 3), norm=nn.BatchNorm2d(3)))
    return nn.Sequential(
        collections.OrderedDict(block=block, act=nn.Tanh(), drop=nn.Dropout(), fc=nn.Linear(4, 2))
    )


@pytest.fixture
def program(torch, net):
    return torch.export.export(net.eval(), (torch.ones(1, 2, 6, 6),))


def test_a_training_module_converts_as_in_eval_quietly_and_stays_as_it_was(torch, net, rng, capfd):
    x = rng.normal(size=(1, 2, 6, 6)).astype("f")
    model = tosmith.load(net, example_inputs=x)
    assert capfd.readouterr() == ("", "")
    assert all(part.training for part in net.modules()) and net.block.norm.num_batches_tracked == 0
    assert "training mode" in model.notes[0]
    np.testing.assert_allclose(run(model, input=x)["output"], net.eval()(torch.tensor(x)).detach(), atol=1e-6)


def test_a_program_exported_in_training_is_refused(torch, net):
    for message in ("'block.norm'.*batch's statistics", "'drop'.*at random"):
        with pytest.raises(ConversionError, match=message):
            tosmith.load(torch.export.export(net, (torch.ones(1, 2, 6, 6),)))
        net.block.eval()


def test_inputs_and_outputs_have_the_names_in_forward(torch, module_of):
    def forward(self, Left, right, scale=1):
        return {"sum": (Left + right) * scale, "none": None, "pair": (right, right)}

    x = torch.ones(2)
    model = tosmith.load(module_of(forward), example_inputs={"scale": 2, "right": x, "Left": x})
    assert list(model.inputs) == ["Left", "right"]
    results = run(model, Left=np.float32([1, 2]), right=np.float32([3, 4]))
    assert {name: y.tolist() for name, y in results.items()} == {
        "sum": [8, 12],
        "pair_0": [3, 4],
        "pair_1": [3, 4],
    }


def test_a_tiny_addend_is_kept(torch, module_of):
    model = tosmith.load(module_of(lambda self, x: x / (x + 1e-9)), example_inputs=torch.ones(1))
    assert run(model, x=np.zeros(1, "f"))["output"] == 0


@pytest.mark.parametrize("functional", [False, True])
def test_a_changed_buffer_is_state(torch, module_of, functional):
    module = module_of(lambda self, x: self.total.add_(x) * 2, total=torch.ones(1))
    program = torch.export.export(module, (torch.ones(1),))
    verifier = Verifier(program.run_decompositions() if functional else program)
    session = tosmith.compile(verifier.model, "reference")
    assert [session.run({"x": np.float32([3])})["output"].item() for _ in range(3)] == [8, 14, 20]
    assert verifier.check(engine="reference").passed
    assert module.total == 1


def test_a_tensor_kept_outside_a_buffer_is_refused(torch, module_of):
    def forward(self, x):
        self.total = self.total + x
        return self.total

    module = module_of(forward)
    module.total = torch.ones(1)
    with pytest.raises(ConversionError, match="register_buffer"):
        tosmith.load(module, example_inputs=torch.ones(1))


def test_failures_are_short(torch, module_of):
    for forward, cause in (
        (lambda self, x: x if x.sum() > 0 else -x, "data-dependent"),
        (lambda self, x: torch.linalg.eigvalsh(x), "linalg_eigh"),
    ):
        with pytest.raises(ConversionError, match=cause) as caught:
            tosmith.load(module_of(forward), example_inputs=torch.eye(2))
        assert len(str(caught.value).splitlines()) <= 3
    for examples in (None, {"y": torch.eye(2)}):
        with pytest.raises(InputError, match="example_inputs"):
            tosmith.load(module_of(forward), example_inputs=examples)


def test_cuts_go_by_module_paths(program):
    verifier = Verifier(program, start_at=["block.conv"], end_at=["block", "act"])
    assert list(verifier.model.inputs) == ["block.conv"]
    assert list(verifier.model.outputs) == ["block.norm", "act"]
    assert verifier.check(engine="reference").passed


def test_verify_names_the_module_that_diverges(program, monkeypatch):
    monkeypatch.setitem(USER_CONVERTERS["onnx"]._converters, "Tanh", {0: Converter(lambda x: x * x)})
    assert Verifier(program).check(engine="reference").divergence.layer.name == "act"
