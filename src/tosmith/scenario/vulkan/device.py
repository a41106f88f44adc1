"""A Vulkan device that runs one dispatch at a time. Between dispatches, host memory is the only copy."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from tosmith.errors import ExecutionError
from tosmith.scenario.vulkan.batch import Batch
from tosmith.scenario.vulkan.bindings import (
    Binding,
    BufferBinding,
    ImageBinding,
    check_dispatch,
    check_image,
    match_bindings,
)
from tosmith.scenario.vulkan.buffers import check_buffers, upload_buffers
from tosmith.scenario.vulkan.compiler import CompiledShader
from tosmith.scenario.vulkan.context import Context, load_vulkan
from tosmith.scenario.vulkan.images import DeviceImage, check_use, without_stencil
from tosmith.scenario.vulkan.pipeline import Pipeline
from tosmith.scenario.vulkan.reflection import Kind


class Device:
    """The best device that the loader offers. Close it, or use it in a `with`."""

    def __init__(self) -> None:
        self._vk = load_vulkan()
        self._lifetime = ExitStack()
        with self._explained("cannot open a Vulkan device"), ExitStack() as on_failure:
            on_failure.enter_context(self._lifetime)
            self._open: Context | None = Context(self._vk, self._lifetime)
            on_failure.pop_all()
        self._pipelines: dict[tuple[bytes, str], Pipeline] = {}
        self.name = self._context.name

    def prepare(self, shader: CompiledShader, bindings: Sequence[Binding], groups: Sequence[int]) -> None:
        """Check a dispatch against the device's limits and build its pipeline, without running it."""
        context = self._context
        buffers, images = _sorted_out(shader, bindings)
        with self._explained(f"shader '{shader.name}'"):
            context.check_shader(shader, groups)
            check_buffers(context, buffers)
            for image, kind in images.items():
                check_use(context, image, kind)
            if (shader.spirv, shader.entry) not in self._pipelines:
                self._pipelines[shader.spirv, shader.entry] = Pipeline(context, self._lifetime, shader)

    def dispatch(
        self,
        shader: CompiledShader,
        bindings: Sequence[Binding],
        groups: Sequence[int],
        push_constants: bytes = b"",
    ) -> None:
        """Read the bindings' memory, run the shader, and write back what it changed."""
        check_dispatch(shader, bindings, push_constants)
        self.prepare(shader, bindings, groups)
        buffers, images = _sorted_out(shader, bindings)
        with self._batch(f"shader '{shader.name}'") as batch:
            descriptors: dict[tuple[int, int], Any] = {
                (buffer.set, buffer.id): descriptor
                for buffer, descriptor in upload_buffers(batch, buffers).items()
            }
            written = []
            for views in _by_image(images):
                resident = DeviceImage(batch, next(iter(views)), views.values())
                for view, kind in views.items():
                    descriptors[view.set, view.id] = resident.descriptor(view, kind)
                if "storage image" in views.values():
                    written.append(resident)
            batch.barrier()
            self._pipelines[shader.spirv, shader.entry].record(batch, descriptors, groups, push_constants)
            batch.barrier()
            for resident in written:
                resident.download()

    def generate_mips(self, image: ImageBinding, given: int = 1) -> None:
        """Fill the levels after the first `given`, each from the one before: linearly, unless integers."""
        check_image(image)
        with self._batch("cannot make mip levels") as batch:
            check_use(self._context, image, "source of mips")
            resident = DeviceImage(batch, image, kinds=())
            for level in range(max(given, 1), image.mips):
                batch.barrier()
                resident.shrink_into(level)
            batch.barrier()
            resident.download()

    def close(self) -> None:
        self._open = None
        self._lifetime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _context(self) -> Context:
        if self._open is None:
            raise ExecutionError("the Vulkan device is closed")
        return self._open

    @contextmanager
    def _batch(self, subject: str) -> Iterator[Batch]:
        with self._explained(subject), ExitStack() as lifetime:
            batch = Batch(self._context, lifetime)
            yield batch
            batch.run()

    @contextmanager
    def _explained(self, subject: str) -> Iterator[None]:
        try:
            yield
        except ExecutionError as error:
            raise ExecutionError(f"{subject}: {error}") from None
        except (self._vk.VkError, self._vk.VkException) as error:
            raise ExecutionError(f"{subject}: the driver answers {type(error).__name__}") from None


def _sorted_out(
    shader: CompiledShader, bindings: Sequence[Binding]
) -> tuple[dict[BufferBinding, Kind], dict[ImageBinding, Kind]]:
    matches = match_bindings(shader, bindings)
    buffers = {binding: declared.kind for declared, binding in matches if isinstance(binding, BufferBinding)}
    images = {
        without_stencil(binding): declared.kind
        for declared, binding in matches
        if isinstance(binding, ImageBinding)
    }
    return buffers, images


def _by_image(images: dict[ImageBinding, Kind]) -> list[dict[ImageBinding, Kind]]:
    """An image that is bound in several places is one image on the device."""
    views: dict[object, dict[ImageBinding, Kind]] = defaultdict(dict)
    for image, kind in images.items():
        views[image.memory.ctypes.data, image.format_name, image.extent(0), image.mips][image] = kind
    return list(views.values())
