import numpy as np
import pytest
from PIL import Image


@pytest.mark.parametrize("engine", ["cpu", "reference"])
def test_demo_draws_its_own_picture(tosmith, engine):
    done = tosmith("demo --engine", engine)
    assert done.status == 0
    assert " ms" in done.out
    edges = np.asarray(Image.open("edges.png"))
    assert edges.shape == (480, 640)
    assert 0.01 < (edges > 64).mean() < 0.2


def test_demo_finds_a_step_where_it_is(tosmith):
    Image.fromarray(np.repeat(np.uint8([[0, 48]] * 6), 5, axis=1)).save("step.png")
    assert tosmith("demo step.png -o out.png --engine reference --json").json["width"] == 10
    np.testing.assert_array_equal(Image.open("out.png"), [[0, 0, 0, 32, 96, 96, 32, 0, 0, 0]] * 6)


def test_demo_keeps_the_users_picture(tosmith):
    Image.new("L", (4, 4)).save("edges.png")
    tosmith("demo edges.png").refused("would replace")
    tosmith("demo -o edges.txt").refused("suffix")


def test_demo_replaces_only_its_own_picture_unless_it_is_named(tosmith):
    Image.new("L", (4, 4)).save("p.png")
    assert [tosmith("demo p.png --engine reference").status for _ in range(2)] == [0, 0]
    with Image.open("edges.png") as edges:
        edges.verify()
    Image.new("L", (4, 4), 7).save("edges.png")
    tosmith("demo p.png --engine reference").refused("would be lost", "-o edges.png")
    assert np.asarray(Image.open("edges.png")).max() == 7
    assert tosmith("demo p.png --engine reference -o edges.png").status == 0
