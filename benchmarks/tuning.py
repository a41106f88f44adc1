"""What tuning gains on each model, beside the noise of the measurement.

    python benchmarks/tuning.py MODEL... --engine cpu --budget 60

Each model is tuned into an empty record of its own. Then three sessions take turns: one tuned and two
untuned. "gain" is the untuned time over the tuned, and "noise" is the same ratio for the untuned pair;
each is the median over the turns. A model is SLOWER if it loses more turns than chance explains,
and by more than both 2% and the noise.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tosmith
from tosmith import bench
from tosmith.bench.benchmark import random_inputs
from tosmith.engines.tuning.racing import Score

TURNS, TURN_SECONDS, LEAST_NOISE = 30, 0.05, 0.02


def turn(session, feeds):
    session.run(feeds)
    seconds, deadline = [], time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < deadline or not seconds:
        session.run(feeds)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def race(sessions, feeds):
    seconds = [[] for _ in sessions]
    for number in range(TURNS):
        for place in range(len(sessions)):
            index = (number + place) % len(sessions)
            seconds[index].append(turn(sessions[index], feeds))
    return seconds


def ratio(above, below):
    return statistics.median(a / b for a, b in zip(above, below, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--engine", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--budget", type=float, default=60)
    options = parser.parse_args()
    settings = {"engine": options.engine, "threads": options.threads}
    print(
        "| Model | Untuned, ms | Tuned, ms | Gain | Noise | Kept | Tried | Tuning, s |",
        "|---" * 8 + "|",
        sep="\n",
    )
    gains, slower = [], []
    for path in options.models:
        model = tosmith.load(path)
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TOSMITH_TUNING"] = folder
            report = bench.tune(model, budget=options.budget, **settings)
            sessions = [
                tosmith.compile(model, tuner=tuner, **settings) for tuner in ("static", "auto", "static")
            ]
        untuned, tuned, again = race(sessions, random_inputs(model))
        gain, noise = ratio(untuned, tuned), ratio(untuned, again)
        gains.append(gain)
        loses = Score(np.array(untuned), np.array(tuned)).is_clear_loss
        if loses and 1 - gain > max(LEAST_NOISE, abs(1 - noise)):
            slower.append(path.name)
        times = " | ".join(f"{1e3 * statistics.median(each):.3f}" for each in (untuned, tuned))
        counts = f"{len(report.kept)} | {report.candidates} | {report.seconds:.0f}"
        print(f"| {path.name} | {times} | {gain:.2f} | {noise:.2f} | {counts} |", flush=True)
        for note in report.notes:
            print(f"note: {path.name}: {note}", file=sys.stderr)
    mean = statistics.geometric_mean(gains)
    print(f"\ngeometric mean {mean:.2f}, worst {min(gains):.2f}; SLOWER: {', '.join(slower) or 'none'}")
    return bool(slower)


if __name__ == "__main__":
    sys.exit(main())
