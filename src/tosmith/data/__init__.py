"""The files around a run: inputs, outputs and labels."""

from tosmith.data.inputs import Inputs, read_inputs
from tosmith.data.labels import Guess, Labels, Ranking, read_labels
from tosmith.data.outputs import output_writer, packed_labels
from tosmith.data.samples import Samples, read_samples

__all__ = [
    "Guess", "Inputs", "Labels", "Ranking", "Samples", "output_writer", "packed_labels",
    "read_inputs", "read_labels", "read_samples",
]  # fmt: skip
