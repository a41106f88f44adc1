import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image
from support import installing

pytestmark = pytest.mark.slow


def assert_the_main_job_works(stranger):
    assert stranger.tosmith("demo").stderr == ""
    with Image.open(stranger.home / "edges.png") as edges:
        assert edges.getextrema() == (0, 255)
    for model in ("net.onnx", "net.tflite", "net.pbtxt"):
        stranger.tosmith(f"convert {model} -o net.tosa")
        stranger.assert_runs("net.tosa")


@pytest.fixture
def repository(tmp_path):
    return installing.repository(tmp_path / "dépôt git")


@pytest.fixture
def stranger(tmp_path):
    return installing.Stranger(tmp_path / "Zoë's home")


def follow_the_readme(start, repository, programs):
    """Runs the line that begins so, in the clone, with this folder first on PATH."""
    (line,) = (line for line in (repository / "README.md").read_text().splitlines() if line.startswith(start))
    environment = os.environ | {"PATH": f"{programs}:{os.defpath}", "URL": repository.as_uri()}
    installing.succeed("sh", "-c", line, cwd=repository, env=environment)


def test_the_readme_s_first_command_in_a_fresh_clone(repository):
    follow_the_readme("python3 -m venv", repository, Path(sys.executable).parent)
    assert (repository / "edges.png").exists()
    assert installing.succeed("git", "status", "--porcelain", cwd=repository).stdout == ""


def test_from_a_git_url(repository, stranger):
    stranger.install(f"git+{repository.as_uri()}")
    assert_the_main_job_works(stranger)
    assert stranger.attempt("tosmith", "verify", "net.onnx").returncode == 1
    follow_the_readme('pip install "git+', repository, stranger.bin)
    stranger.tosmith("verify net.onnx")


def test_from_a_wheel_and_then_an_extra_as_the_message_says(repository, stranger, tmp_path):
    wheel = installing.wheel(repository, tmp_path)
    sources = {str(path.relative_to(repository / "src")) for path in repository.glob("src/**/*.*")}
    assert sources <= set(zipfile.ZipFile(wheel).namelist())
    stranger.install(wheel)
    assert_the_main_job_works(stranger)

    refusal = stranger.attempt("tosmith", "convert", "net.onnx", "-o", "net.vgf")
    assert refusal.returncode == 1 and not (stranger.home / "net.vgf").exists()
    subprocess.run(refusal.stderr.partition("to install it:")[2], shell=True, check=True)
    stranger.tosmith("convert net.onnx -o net.vgf")
    stranger.assert_runs("net.vgf")

    follow_the_readme("pip wheel", repository, stranger.bin)
    stranger.tosmith("verify net.tflite")
