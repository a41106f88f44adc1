"""What an NPU will take of a model, and why it leaves the rest."""

from tosmith.targets.checking import check
from tosmith.targets.report import Cause, Fault, LayerVerdict, Report
from tosmith.targets.target_file import target_names

__all__ = ["Cause", "Fault", "LayerVerdict", "Report", "check", "target_names"]
