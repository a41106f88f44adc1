"""Write ONNX models in Python, with types checked at the line that is wrong."""
