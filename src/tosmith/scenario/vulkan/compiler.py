"""From GLSL, HLSL or a SPIR-V file to a checked module. Needs no device."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tosmith.scenario.vulkan.reflection import Interface


@dataclass(frozen=True)
class Shader:
    source: Path | str | bytes  # a file, source text, or SPIR-V
    language: str = "GLSL"  # or "HLSL" or "SPIR-V"
    entry: str = "main"
    build_options: str = ""
    include_dirs: tuple[Path, ...] = ()
    constants: Mapping[int, float] = field(default_factory=dict)  # specialization constants, by id
    name: str = ""  # for messages; a file's path by default


@dataclass(frozen=True)
class CompiledShader:
    name: str
    spirv: bytes
    entry: str
    interface: Interface


def compile_shader(shader: Shader) -> CompiledShader:
    """A shader that uses tensors or is no compute shader is not an error here: `interface` says so."""
    raise NotImplementedError
