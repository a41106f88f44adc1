import signal

import pytest
from support.child_processes import finished, processor_seconds, started, wait_until
from support.scenarios import bindings, buffer, dispatch, graph, tensor, write

ENDLESS = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer B { float b[]; };
void main() { float x = b[0]; for (int i = 0; i < 60000; i++) x = sin(x) + 1.0; b[0] = x; }
"""


def interrupted(path, *flags):
    """Either scenario would take minutes, and both are under way within the first two seconds."""
    with started(["-m", "tosmith", "scenario", "run", "--scenario", path, *flags]) as child:
        wait_until(lambda: child.poll() is not None or processor_seconds(child) > 2)
        child.send_signal(signal.SIGINT)
        status, _, err = finished(child)
    assert "Traceback" not in err
    assert not (path.parent / "y.npy").exists()
    return status


@pytest.mark.slow
def test_ctrl_c_ends_repeated_graphs(tmp_path, x):
    resources = [graph("doubler.vgf"), tensor("x", x.shape, src="x.npy"), tensor("y", x.shape, dst="y.npy")]
    path = write(tmp_path, resources, [dispatch("x", "y")] * 10)
    assert interrupted(path, "--repeat", 10**6, "--engine", "reference") == 130


@pytest.mark.toolchains
def test_ctrl_c_does_not_wait_for_a_shader(tmp_path):
    (tmp_path / "s.comp").write_text(ENDLESS)
    resources = [{"shader": {"uid": "s", "type": "GLSL", "src": "s.comp"}}, buffer("b", 4, dst="y.npy")]
    command = {"dispatch_compute": {"shader_ref": "s", "rangeND": [60000, 100], "bindings": bindings("b")}}
    assert interrupted(write(tmp_path, resources, [command])) == 130
