"""Every model of a corpus that Arm's converter can pack must survive our VGF, and we must read Arm's.

    .venv/bin/python tests/suites/vgf_corpus.py CORPUS [PART_OF_A_NAME ...]

The folder has manifest.json, models/ and expected/, whose recorded inputs are used.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import arm, ml_sdk

import tosmith


def run(model, arrays):
    """Arm's file has no description, so it takes each input in the type that carries it."""
    feeds = {name: x.astype(spec.dtype) for (name, spec), x in zip(model.inputs.items(), arrays, strict=True)}
    return list(tosmith.compile(model, engine="reference").run(feeds).values())


def same(got, wanted):
    pairs = zip(got, wanted, strict=True)
    return all(np.array_equal(a.astype(b.dtype), b, equal_nan=b.dtype.kind == "f") for a, b in pairs)


def check(corpus, entry, folder):
    selection = {key: entry.get(key) for key in ("shapes", "start_at", "end_at")}
    model = tosmith.load(corpus / "models" / entry["file"], **selection)
    model.save(folder / "net.tosa")
    try:
        theirs = ml_sdk.model_converter(folder / "net.tosa", folder / "arm.vgf")
    except arm.Refused as refusal:
        return "not packed by Arm", str(refusal).splitlines()[1][:120]
    model.save(folder / "net.vgf")
    ours = tosmith.load(folder / "net.vgf")
    if (dict(ours.inputs), dict(ours.outputs)) != (dict(model.inputs), dict(model.outputs)):
        return "FAIL", f"the interface changes from {model} to {ours}"
    if ml_sdk.interface(folder / "net.vgf") != ml_sdk.interface(theirs):
        return "FAIL", "its bindings are not those of Arm's file"
    record = np.load(corpus / "expected" / f"{entry['file']}.npz")
    arrays = [record[f"in{entry['inputs'].index(name)}"] for name in model.inputs]
    before = run(model, arrays)
    results = [run(read, arrays) for read in (ours, tosmith.load(theirs))]
    if all(same(got, before) for got in results):
        return "ok", ""
    # Opening a file optimizes it again, which may round floats in another order.
    reopened = run(tosmith.load(folder / "net.tosa"), arrays)
    close = all(np.allclose(a, b, rtol=1e-6, atol=1e-6) for a, b in zip(reopened, before, strict=True))
    if close and all(same(got, reopened) for got in results):
        return "ok", "equal to its .tosa file, which is within 1e-6 of the model before"
    return "FAIL", "our file or Arm's gives other outputs"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("select", nargs="*", default=[""])
    options = parser.parse_args()
    counts = Counter()
    for entry in json.loads((options.corpus / "manifest.json").read_text(encoding="utf-8-sig")):
        if any(part in entry["file"] for part in options.select):
            with tempfile.TemporaryDirectory() as folder:
                try:
                    verdict, detail = check(options.corpus, entry, Path(folder))
                except tosmith.TosmithError as error:
                    verdict, detail = "FAIL", error
            counts[verdict] += 1
            print(f"{verdict}  {entry['file']}  {detail}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return bool(counts["FAIL"] or not counts["ok"])


if __name__ == "__main__":
    sys.exit(main())
