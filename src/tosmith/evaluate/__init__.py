"""A classifier's accuracy on a data set."""

from tosmith.evaluate.dataset import Dataset
from tosmith.evaluate.opening import open_dataset
from tosmith.evaluate.score import Prediction, Score, Unreadable, disagreements
from tosmith.evaluate.scoring import evaluate
from tosmith.images import PictureOptions

__all__ = [
    "Dataset", "PictureOptions", "Prediction", "Score", "Unreadable", "disagreements", "evaluate",
    "open_dataset",
]  # fmt: skip
