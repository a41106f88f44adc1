"""What quantizing costs in accuracy, for each way of calibrating.

python benchmarks/quantization.py classifier MODEL PICTURES
python benchmarks/quantization.py landmarks MODEL FACE [FACE ...]

PICTURES is a folder with one JPEG for each class, in the order of their names. Every tenth calibrates, and
the others are scored. Each FACE is a picture that a face fills; random crops of it calibrate and are scored.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import tosmith
from tosmith.evaluate import disagreements, evaluate, open_dataset
from tosmith.quantize import PictureOptions, quantize, read_samples

SETTINGS = [
    {"method": "minmax"},
    {"method": "percentile"},
    {"method": "mse"},
    {"activations": "int16"},
]
CALIBRATION_FACES, SCORED_FACES = 50, 100


def first_outputs(model, samples):
    session = tosmith.compile(model)
    return np.stack([next(iter(session.run(sample).values())).ravel() for sample in samples])


def quantized_forms(model, calibration):
    """Each of the settings, then the default with its own advice followed."""
    for settings in SETTINGS:
        yield " ".join(settings.values()), quantize(model, calibration, **settings)[0]
    advised = quantize(model, calibration)[1]
    raised, _ = quantize(model, calibration, int16=advised.int16, keep_float=advised.keep_float)
    yield f"default, with {' '.join(advised.advice) or 'no advice'}", raised


def classifier(model, folder):
    pictures = PictureOptions((127.5,), (127.5,), crop=0.875)
    samples = read_samples(folder, model, pictures)
    calibration = [sample for k, sample in enumerate(samples) if not k % 10]
    lines = [f"{path.relative_to(folder)} {k}\n" for k, path in enumerate(samples.files) if k % 10]
    with tempfile.TemporaryDirectory() as scratch:
        truth = Path(scratch, "truth.txt")
        truth.write_text("".join(lines), encoding="utf-8")
        scored = open_dataset(folder, model.inputs, truth, pictures)
    exact = evaluate(tosmith.compile(model), scored)
    print(f"top-1 {exact.top1:.1%} on {exact.count} pictures: float")
    for label, quantized in quantized_forms(model, calibration):
        score = evaluate(tosmith.compile(quantized), scored)
        same = 1 - len(disagreements(score, exact)) / score.count
        print(f"top-1 {score.top1:.1%}, {same:.1%} as float: {label}")


def face(pictures, size, rng):
    """Shifted, zoomed, turned, mirrored and dimmed at random, as NCHW from 0 to 1."""
    picture = pictures[rng.integers(len(pictures))].rotate(rng.uniform(-10, 10), Image.Resampling.BILINEAR)
    share = rng.uniform(0.8, 1)
    corner = rng.uniform(0, 1 - share, 2) * picture.size
    box = (*corner, *(corner + np.multiply(picture.size, share)))
    pixels = np.asarray(picture.resize(size, Image.Resampling.BILINEAR, box))[:, :: rng.choice([1, -1])]
    return (pixels.transpose(2, 0, 1)[None] / 255 * rng.uniform(0.7, 1)).astype(np.float32)


def landmarks(model, paths):
    ((name, spec),) = model.inputs.items()
    pictures, rng = [Image.open(path).convert("RGB") for path in paths], np.random.default_rng(0)
    faces = [{name: face(pictures, spec.shape[:1:-1], rng)} for _ in range(CALIBRATION_FACES + SCORED_FACES)]
    calibration, scored = faces[:CALIBRATION_FACES], faces[CALIBRATION_FACES:]
    exact = first_outputs(model, scored).reshape(-1, 3)
    for label, quantized in quantized_forms(model, calibration):
        errors = np.hypot(*(first_outputs(quantized, scored).reshape(-1, 3) - exact)[:, :2].T)
        print(f"mean {errors.mean():.2f} px, largest {errors.max():.2f} px: {label}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["classifier", "landmarks"])
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    arguments = parser.parse_args()
    model = tosmith.load(arguments.model)
    if arguments.task == "classifier":
        classifier(model, arguments.data[0])
    else:
        landmarks(model, arguments.data)


if __name__ == "__main__":
    main()
