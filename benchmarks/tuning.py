"""What tuning gains on each model, beside the noise of the measurement.

    python benchmarks/tuning.py MODEL... --engine cpu --budget 60

Each model is tuned into an empty record of its own. Then four tuned and four untuned sessions take turns,
because two sessions of the same code differ too. "Gain" is the untuned time over the tuned, and "noise" is
twice its standard error over the sessions. A model is SLOWER if it loses by more than both 2% and the noise.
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

SESSIONS, TURNS, TURN_SECONDS, LEAST_NOISE = 4, 24, 0.05, 0.02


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
    return np.array(seconds)


def gain_and_noise(seconds):
    """Each turn is measured against its own mean, which takes out the machine's slow changes."""
    logs = np.log(seconds)
    by_session = np.median(logs - logs.mean(axis=0), axis=1)
    untuned, tuned = by_session[0::2], by_session[1::2]
    error = np.sqrt((untuned.var(ddof=1) + tuned.var(ddof=1)) / SESSIONS)
    return np.exp(untuned.mean() - tuned.mean()), 2 * error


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
                tosmith.compile(model, tuner=tuner, **settings) for tuner in ("static", "auto") * SESSIONS
            ]
        seconds = race(sessions, random_inputs(model))
        gain, noise = gain_and_noise(seconds)
        gains.append(gain)
        if 1 - gain > max(LEAST_NOISE, noise):
            slower.append(path.name)
        times = " | ".join(f"{1e3 * np.median(seconds[first::2]):.3f}" for first in (0, 1))
        counts = f"{len(report.kept)} | {report.candidates} | {report.seconds:.0f}"
        print(f"| {path.name} | {times} | {gain:.2f} | {noise:.1%} | {counts} |", flush=True)
        for note in report.notes:
            print(f"note: {path.name}: {note}", file=sys.stderr)
    mean = statistics.geometric_mean(gains)
    print(f"\ngeometric mean {mean:.2f}, worst {min(gains):.2f}; SLOWER: {', '.join(slower) or 'none'}")
    return bool(slower)


if __name__ == "__main__":
    sys.exit(main())
