import numpy as np
from support import arm
from support.onnx_models import single

import tosmith


def test_a_concat_of_int16_is_written_so_that_arms_validator_takes_it(tmp_path):
    parts = np.int16([[-32768, 1]]), np.int16([[32767]])
    source, _ = single("Concat", *parts, axis=1)
    tosmith.load(source).save(tmp_path / "net.tosa")
    arm.validate(tmp_path / "net.tosa")
    np.testing.assert_array_equal(*arm.run_reference_model(tmp_path / "net.tosa", parts), np.hstack(parts))
