"""A VGF of a graph, a shader and a graph, which meet in aliased memory."""

from dataclasses import replace

import numpy as np
import pytest
from support import ml_sdk
from support.scenarios import bindings, buffer, dispatch, faults, graph, group, image, run, tensor

from tosmith import scenario
from tosmith.formats import vgf
from tosmith.formats.vgf.encoder import encode
from tosmith.formats.vgf.package import (
    Binding,
    Category,
    DescriptorSet,
    DescriptorType,
    Language,
    Module,
    ModuleKind,
    Segment,
)

DIMS = [1, 2, 3, 4]
AFFINE = """#version 450
layout(constant_id = 0) const float scale = 1.0;
layout(push_constant) uniform Push { float shift; };
layout(set = 0, binding = 0) buffer In { float x[]; };
layout(set = 0, binding = 1) buffer Out { float y[]; };
void main() { y[gl_GlobalInvocationID.x] = x[gl_GlobalInvocationID.x] * scale + shift; }
"""
SCALE = [{"id": 0, "value": 3.0}]
PUSH = [{"push_data_ref": "shift", "shader_target": "affine"}]
RESOURCES = [
    graph(
        "three.vgf",
        specialization_constants_map=[{"shader_target": "affine", "specialization_constants": SCALE}],
        push_constants_size=4,
    ),
    tensor("x", DIMS, src="x.npy"),
    tensor("y", DIMS, dst="y.npy"),
    {"raw_data": {"uid": "shift", "src": "shift.npy"}},
]
SHADER = {"shader": {"uid": "s", "type": "GLSL", "src": "affine.comp"}}


@pytest.fixture
def save(tmp_path, x):
    np.save(tmp_path / "shift.npy", np.float32([0.5]))
    (tmp_path / "affine.comp").write_text(AFFINE)

    def save(code):
        doubler = vgf.read_package(tmp_path / "doubler.vgf")
        [segment], first = doubler.segments, len(doubler.resources)
        between = replace(doubler.resources[doubler.inputs[0].resource], category=Category.INTERMEDIATE)
        kinds = (DescriptorType.TENSOR_ARM, DescriptorType.STORAGE_BUFFER)
        added = [replace(between, descriptor_type=kind, alias_group=k) for k in (0, 1) for kind in kinds]

        def wired(segment, name, source, target):
            slots = Binding(0, source), Binding(1, target)
            sets = (DescriptorSet(0, slots),)
            return replace(segment, name=name, descriptor_sets=sets, inputs=slots[:1], outputs=slots[1:])

        shader = Segment(ModuleKind.SHADER, "", 1, (), (), (), dispatch_shape=(24, 1, 1))
        segments = (
            wired(segment, "before", doubler.inputs[0].resource, first),
            wired(shader, "shader", first + 1, first + 3),
            wired(segment, "after", first + 2, doubler.outputs[0].resource),
        )
        module = Module(ModuleKind.SHADER, "affine", "main", Language.GLSL if code else Language.SPIRV, code)
        package = replace(
            doubler,
            modules=(*doubler.modules, module),
            resources=(*doubler.resources, *added),
            segments=segments,
        )
        (tmp_path / "three.vgf").write_bytes(encode(package))
        return tmp_path / "three.vgf"

    return save


@pytest.mark.parametrize("code", [AFFINE, None], ids=["glsl", "none"])
def test_the_template_of_a_shader_segment_is_that_of_vgf_dump(save, code):
    assert scenario.template(save(code)) == ml_sdk.vgf_dump(save(code), "--scenario-template")


def test_a_module_without_code_needs_a_substitution(tmp_path, save):
    save(None)
    assert (
        "shader_substitutions"
        in faults(tmp_path, RESOURCES, [dispatch("x", "y")])["commands[0].dispatch_graph"]
    )


@pytest.mark.toolchains
@pytest.mark.parametrize("code", [AFFINE, None], ids=["own", "substituted"])
def test_graphs_and_a_shader_run_in_turn_as_in_arms_runner(tmp_path, x, save, code):
    save(code)
    substitutions = [] if code else [{"shader_ref": "s", "target": "affine"}]
    command = dispatch("x", "y", push_constants=PUSH, shader_substitutions=substitutions)
    report = run(tmp_path, [*RESOURCES, SHADER], [command])
    assert [timing.name for timing in report.timings] == ["g/before", "g/shader", "g/after"]
    ml_sdk.scenario_runner(tmp_path / "scenario.json", "--output", "arm")
    for result in ("y.npy", "arm/y.npy"):
        np.testing.assert_allclose(np.load(tmp_path / result), 2 * ((2 * x + 1) * 3 + 0.5) + 1, rtol=1e-6)


@pytest.mark.toolchains
def test_a_shader_feeds_a_graph_through_aliases(tmp_path, x, save):
    resources = [
        graph("doubler.vgf"),
        RESOURCES[3],
        {"shader": SHADER["shader"] | {"specialization_constants": SCALE, "push_constants_size": 4}},
        image("picture", 3, 2, src="x.dds", **group(id="first")),
        buffer("in", 96, **group(id="first")),
        buffer("out", 96, **group(id="second")),
        tensor("x", DIMS, **group(id="second")),
        tensor("y", DIMS, dst="y.npy"),
    ]
    compute = {
        "shader_ref": "s",
        "rangeND": [24],
        "bindings": bindings("in", "out"),
        "push_data_ref": "shift",
    }
    run(tmp_path, resources, [{"dispatch_compute": compute}, dispatch("x", "y")])
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), 2 * (3 * x + 0.5) + 1, rtol=1e-6)

    del compute["push_data_ref"]
    assert (
        "push constants"
        in faults(tmp_path, resources, [{"dispatch_compute": compute}])["commands[0].dispatch_compute"]
    )
