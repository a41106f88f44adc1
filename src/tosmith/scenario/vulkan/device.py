"""A Vulkan device that runs one dispatch at a time."""

from collections.abc import Sequence
from typing import Self

from tosmith.scenario.vulkan.bindings import Binding, ImageBinding
from tosmith.scenario.vulkan.compiler import CompiledShader


class Device:
    name: str

    def prepare(self, shader: CompiledShader, bindings: Sequence[Binding], groups: Sequence[int]) -> None:
        """Check a dispatch against the device's limits and build its pipeline, without running it."""
        raise NotImplementedError

    def dispatch(
        self,
        shader: CompiledShader,
        bindings: Sequence[Binding],
        groups: Sequence[int],
        push_constants: bytes = b"",
    ) -> None:
        """Read the bindings' memory, run the shader, and write back what it changed."""
        raise NotImplementedError

    def generate_mips(self, image: ImageBinding, given: int = 1) -> None:
        """Fill the levels after the first `given`, each by a linear blit of the one before."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
