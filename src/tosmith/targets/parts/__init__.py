"""Writes a model as one file for each part, and a plan that runs them."""

from tosmith.targets.parts.writing import Written, write_parts

__all__ = ["Written", "write_parts"]
