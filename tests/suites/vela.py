"""Vela judges our Ethos-U verdicts: it must compile whatever we call accelerated.

    .venv/bin/python tests/suites/vela.py --layers 100     # that many random layers of each family
    .venv/bin/python tests/suites/vela.py CORPUS           # each quantized model, part by part

The folder has manifest.json and models/. Of the multiply-adds that Vela places on the NPU when it is given
a TFLite file, we must accelerate 95%.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import npu_layers, vela

from tosmith.model.sources import read_source
from tosmith.targets.source_layers import source_layers

_LEAST_SHARE = 0.95


def judge_layers(target, seeds, folder):
    """Returns the number of failures."""
    counts, cautious = Counter(), Counter()
    for family in npu_layers.FAMILIES:
        for seed in seeds:
            model = npu_layers.generate(family, seed)
            ours, theirs = vela.compare(model, target, folder)
            counts[not ours, not theirs] += 1
            if theirs and not ours:
                print(
                    f"FAIL  {target}  {family} {seed}: {theirs}\n      {npu_layers.describe(model)}",
                    flush=True,
                )
            elif ours and not theirs:
                cautious[ours] += 1
    print(
        f"{target}: {counts.total()} layers; both take {counts[True, True]}, "
        f"both refuse {counts[False, False]}, only Vela takes {counts[False, True]}, "
        f"only we take {counts[True, False]}\n  only Vela, by our rule: "
        + ", ".join(f"{rule} {count}" for rule, count in cautious.most_common()),
        flush=True,
    )
    return counts[True, False]


def multiply_adds(path, shapes, target, report, folder):
    """Those that Vela places on the NPU, and those of them that we do. Both count TFLite's layers."""
    if reason := vela.run(path, target, folder):
        raise AssertionError(f"Vela does not compile {path.name}: {reason}")
    # What stays on the CPU keeps its operator and the name of its result.
    on_cpu = {(node.name, node.op) for node in read_source(folder / f"{path.stem}_vela.tflite").graph.nodes}
    layers = source_layers(read_source(path), shapes, [], []).layers
    theirs = [layer for layer in layers if (layer.name, layer.op) not in on_cpu]
    ours = {layer.name for layer in report.layers if layer.verdict == "accelerated"}
    return sum(x.multiply_adds for x in theirs), sum(x.multiply_adds for x in theirs if x.name in ours)


def judge_model(path, shapes, target, folder):
    """Returns whether it fails."""
    report, refused = vela.refused_parts(path, target, folder / "parts", shapes=shapes)
    line = f"{path.name:40} {target}  {report.subgraphs:2} parts  {report.accelerated_share:7.2%} accelerated"
    is_short = False
    if path.suffix == ".tflite":
        theirs, ours = multiply_adds(path, shapes, target, report, folder)
        is_short = ours < _LEAST_SHARE * theirs
        line += f"  {ours:,} of Vela's {theirs:,} multiply-adds"
    print("FAIL" if refused or is_short else "ok  ", line, flush=True)
    for file, reason in refused.items():
        print(f"      {file}: {reason}")
    return bool(refused or is_short)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, nargs="?")
    parser.add_argument("--layers", type=int, default=0, metavar="N")
    parser.add_argument("--seed", type=int, default=0, help="the first of the N seeds")
    parser.add_argument("--target", action="append", choices=vela.ACCELERATORS)
    options = parser.parse_args()
    if not (options.corpus or options.layers):
        parser.error("give a corpus, --layers or both")
    entries = []
    if options.corpus:
        manifest = json.loads((options.corpus / "manifest.json").read_text(encoding="utf-8-sig"))
        entries = [entry for entry in manifest if entry["group"] == "quantized"]
    failures = 0
    for target in options.target or ("ethos-u55", "ethos-u85"):
        with tempfile.TemporaryDirectory() as folder:
            for entry in entries:
                shapes = {name: tuple(shape) for name, shape in entry.get("shapes", {}).items()}
                failures += judge_model(
                    options.corpus / "models" / entry["file"], shapes, target, Path(folder)
                )
            if options.layers:
                failures += judge_layers(target, range(options.seed, options.seed + options.layers), folder)
    print(f"{failures} failures")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
