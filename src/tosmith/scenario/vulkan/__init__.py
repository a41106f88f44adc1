"""Compute shaders on a real Vulkan device.

Only opening a `Device` needs the `vulkan` extra and a driver, so a scenario can be checked without them:

    compiled = compile_shader(Shader(Path("add.comp")))
    check_dispatch(compiled, bindings, push_constants)
    with Device() as device:
        device.dispatch(compiled, bindings, (groups, 1, 1), push_constants)
"""

from tosmith.scenario.vulkan.bindings import (
    Binding,
    BufferBinding,
    ImageBinding,
    Sampler,
    check_dispatch,
    check_runnable,
)
from tosmith.scenario.vulkan.compiler import CompiledShader, Shader, compile_shader
from tosmith.scenario.vulkan.device import Device
from tosmith.scenario.vulkan.reflection import Declaration, Interface

__all__ = [
    "Binding",
    "BufferBinding",
    "CompiledShader",
    "Declaration",
    "Device",
    "ImageBinding",
    "Interface",
    "Sampler",
    "Shader",
    "check_dispatch",
    "check_runnable",
    "compile_shader",
]
