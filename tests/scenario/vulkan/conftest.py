import pytest

from tosmith.scenario.vulkan import Device, Shader, compile_shader

PREAMBLE = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#define ID gl_GlobalInvocationID
"""


@pytest.fixture(scope="module")
def device():
    with Device() as opened:
        yield opened


@pytest.fixture
def glsl():
    return lambda body, **options: compile_shader(Shader(PREAMBLE + body, **options))
