#!/bin/sh
# Finds the edges in a picture, through a VGF and a scenario. Needs the `vgf` extra.
# Usage: run.sh [PICTURE]. Its files go to the current folder.
set -eu
here=$(dirname "$0")

python "$here/sobel.py"
tosmith convert sobel.onnx --io-layout nhwc -o sobel.vgf
tosmith image "${1:-shapes.png}" input.dds --format VK_FORMAT_R32G32B32A32_SFLOAT --size 640x480

tosmith scenario template sobel.vgf --input input.dds --output output.npy -o scenario.json
tosmith scenario run --scenario scenario.json
tosmith image output.npy edges.png

# The same, with aliasing spelled as it was in the first releases of Arm's runner.
cp "$here/alias_target.json" older.json
tosmith scenario run --scenario older.json --output older
cmp output.npy older/output.npy
