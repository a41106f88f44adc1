"""The mark of the zoo's untrained weights, which follows a model through every file that can hold it.

An ONNX file has it in its metadata, a .tosa or .vgf file in its sidecar, and a `Model` among its notes.
"""

KEY, VALUE = "tosmith.weights", "seeded"
NOTE = "the weights are the zoo's seeded ones, so the model is good for timing, and its answers mean nothing"
