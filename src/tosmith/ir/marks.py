"""Marks of weights that were never trained, which follow a model through every file that can hold them.

An ONNX file has its mark in its metadata, a .tosa or .vgf file in its description, and a `Model` as a note.
"""

from collections.abc import Container

from tosmith.errors import Caution

KEY = "tosmith.weights"
SEEDED, UNTRAINED = "seeded", "untrained"
NOTES = {
    SEEDED: "the weights are the zoo's seeded ones, so the model is good for timing, and its answers mean "
    "nothing",
    UNTRAINED: Caution(
        "the weights are untrained: the source graph holds no values for its variables, so they come from "
        "its initialisers; convert it with --checkpoint for the trained ones"
    ),
}


def mark_among(notes: Container[str]) -> str | None:
    return next((mark for mark, note in NOTES.items() if note in notes), None)


def notes_of(mark: str | None) -> list[str]:
    return [NOTES[mark]] if mark in NOTES else []
