import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "edge_detection"


def test_the_tutorial_finds_the_edges_with_either_spelling_of_aliasing(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([EXAMPLE / "run.sh"], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)

    luma = np.asarray(Image.open(tmp_path / "shapes.png")) @ [0.299, 0.587, 0.114] / 255
    windows = np.lib.stride_tricks.sliding_window_view(luma, (3, 3))
    kernel = np.outer([1, 2, 1], [-1, 0, 1])
    edges = np.hypot(*(np.tensordot(windows, k) for k in (kernel, kernel.T)))
    for result in ("output.npy", "older/output.npy"):
        np.testing.assert_allclose(np.load(tmp_path / result)[0, :, :, 0], edges, atol=1e-5)
    np.testing.assert_allclose(Image.open(tmp_path / "edges.png"), 255 * edges / edges.max(), atol=1)

    script = "import sys; from tosmith import scenario; scenario.run('scenario.json'); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert not {"onnx", "PIL", "vulkan", "tosmith.scenario.vulkan"}.intersection(imported)
