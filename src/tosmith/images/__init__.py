"""Pictures and textures. Pillow is imported only once a picture is read or written."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tosmith.images.layout import Layout, PictureOptions
from tosmith.images.scaling import to_bytes

if TYPE_CHECKING:
    from tosmith.images.pictures import cropped, read, to_pixels, writable_format, write

__all__ = ["Layout", "PictureOptions", "cropped", "read", "to_bytes", "to_pixels", "writable_format", "write"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("tosmith.images.pictures"), name)
