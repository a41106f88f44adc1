"""The main job on a built-in model: a Sobel edge detector, from ONNX to TOSA to a picture."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tosmith import images, zoo
from tosmith.data import check_destination
from tosmith.errors import FileError
from tosmith.model import compile, load

Result = TypeVar("Result")

_LONGEST_SIDE = 2048  # a larger picture is shrunk
_RUNS = 5


@dataclass(frozen=True)
class Outcome:
    width: int
    height: int
    operators: int
    convert_ms: float
    compile_ms: float
    median_ms: float
    runs: int


def find_edges(source: Path | None, output: Path, engine: str = "cpu", threads: int = 1) -> Outcome:
    check_destination(output, [source] if source else [])
    if not images.writable_format(output):
        raise FileError(f"cannot tell a picture format from the suffix of '{output}'; use .png or .jpg")
    picture = images.read(source) if source else draw_picture()
    shrink = min(1, _LONGEST_SIDE / max(picture.size))
    width, height = (max(1, round(side * shrink)) for side in picture.size)
    layout = images.Layout("NCHW", (1, 1, height, width))
    feed = {"picture": layout.tensor(images.to_pixels(picture, layout, []))}

    proto = zoo.sobel(height, width)
    model, convert_ms = _timed(lambda: load(proto))
    session, compile_ms = _timed(lambda: compile(model, engine, threads))
    edges = session.run(feed)["edges"]
    median_ms = statistics.median(_timed(lambda: session.run(feed))[1] for _ in range(_RUNS))

    images.write(output, np.rint(layout.pixels(edges)).astype(np.uint8))
    return Outcome(width, height, len(model._legal.nodes), convert_ms, compile_ms, median_ms, _RUNS)


def draw_picture() -> Image.Image:
    """A house under mountains, drawn at twice its size and reduced, for smooth outlines."""
    picture = Image.new("RGB", (1280, 960), "skyblue")
    draw = ImageDraw.Draw(picture)
    draw.ellipse((980, 80, 1180, 280), "white")
    draw.polygon([(0, 700), (260, 330), (470, 590), (700, 300), (1100, 700)], "slategray")
    draw.rectangle((0, 700, 1280, 960), "darkgreen")
    draw.rectangle((760, 600, 1100, 860), "wheat")
    draw.polygon([(720, 600), (930, 430), (1140, 600)], "darkred")
    draw.rectangle((810, 700, 890, 860), "saddlebrown")
    draw.rectangle((950, 670, 1050, 770), "navy")
    draw.text((80, 70), "tosmith", "black", ImageFont.load_default(170))
    return picture.reduce(2)


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    result = work()
    return result, (time.perf_counter() - start) * 1000
