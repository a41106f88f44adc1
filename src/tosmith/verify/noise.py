"""How far a quantized model's output is from that of its float source."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosmith.ir import Array
from tosmith.verify.comparison import Difference, Tolerance, compare

# These tell a broken model from a noisy one. Only a data set can tell whether it is accurate enough.
_LEAST_SNR_DB = 6.0  # noise half as large as the signal
_LEAST_SHARE_EQUAL = 0.9


def compare_quantized(
    name: str, got: Sequence[Array], want: Sequence[Array], step: float | None, steps: float | None
) -> Difference:
    """Real values, over all samples at once. `steps`, if given, is the only rule for a quantized tensor."""
    ours, theirs = np.stack(got), np.stack(want)
    if theirs.dtype.kind != "f":
        equal = float(np.mean(ours == theirs)) if theirs.size else 1.0
        exactly = compare(name, ours, theirs, Tolerance(0))
        text = f"{equal:.1%} of the elements are equal; {_LEAST_SHARE_EQUAL:.0%} must be"
        return replace(exactly, passed=equal >= _LEAST_SHARE_EQUAL, mismatch=text if equal < 1 else None)
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    found = compare(name, ours, theirs, Tolerance(0, steps=1 if steps is None else steps), step=step)
    if found.mismatch:
        return found
    finite = np.isfinite(theirs)
    signal, noise = (float(np.square(x).sum()) for x in (theirs[finite], ours[finite] - theirs[finite]))
    snr = math.inf if not noise else 10 * math.log10(signal / noise) if signal else -math.inf
    if step and steps is not None:
        return replace(found, snr_db=snr)
    return replace(found, passed=found.passed or snr >= _LEAST_SNR_DB, snr_db=snr, least_snr_db=_LEAST_SNR_DB)
