import json

import numpy as np
import pytest

from tosmith import scenario

pytestmark = pytest.mark.toolchains


def test_what_arms_runner_passes_over_does_not_stop_a_run(tmp_path):
    (tmp_path / "count.comp").write_text(
        "layout(binding = 0) buffer B { uint b[]; }; void main() { b[gl_WorkGroupID.x] = gl_WorkGroupID.x; }"
    )
    buffer = {
        "uid": "b",
        "size": 12,
        "shader_access": "writeonly",
        "dst": "b.npy",
        "format": "VK_FORMAT_R32_UINT",
    }
    resources = [
        {"shader": {"uid": "count", "src": "count.comp", "type": "GLSL"}},
        {"shader": {"uid": "spare", "src": "missing.spv", "type": "SPIR-V"}},
        {"buffer": buffer},
    ]
    dispatch = {"shader_ref": "count", "rangeND": [3], "bindings": [{"set": 0, "id": 0, "resource_ref": "b"}]}
    path = tmp_path / "scenario.json"
    path.write_text(json.dumps({"resources": resources, "commands": [{"dispatch_compute": dispatch}]}))
    report = scenario.run(path)
    assert np.load(tmp_path / "b.npy").view(np.uint32).tolist() == [0, 1, 2]
    assert report.notes == ("resources[1].shader: no command uses 'spare', so it is not read",)
