"""Writes and runs the JSON scenarios of Arm's ML SDK for Vulkan."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tosmith.scenario.report import Report, Timing

if TYPE_CHECKING:
    from tosmith.scenario.running import run
    from tosmith.scenario.templates import template

__all__ = ["Report", "Timing", "run", "template"]

_MODULES = {"run": "running", "template": "templates"}


def __getattr__(name: str) -> Any:
    # Late, so that a run does not wait for what only a template needs.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
