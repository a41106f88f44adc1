"""Many models under many settings: their times and accuracy, in a database and a report."""

from tosmith.sweep.comparing import Comparison, Regression, compare
from tosmith.sweep.database import read_results
from tosmith.sweep.exports import write_csv, write_json
from tosmith.sweep.report import pareto_front, write_html
from tosmith.sweep.results import Result
from tosmith.sweep.running import run_sweep

__all__ = [
    "Comparison", "Regression", "Result", "compare", "pareto_front", "read_results", "run_sweep", "write_csv",
    "write_html", "write_json",
]  # fmt: skip
