"""Running what tosmith.author builds."""

import numpy as np
import onnx
import onnxruntime

from tosmith import author


def tensor(*shape, dtype=np.float32):
    return author.argument(author.Tensor(dtype, shape))


def run(model, **feeds):
    """ONNX Runtime's outputs, once ONNX's checker has passed the model."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
