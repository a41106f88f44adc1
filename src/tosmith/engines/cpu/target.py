"""The processors that code is generated for."""

import platform
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tosmith.engines.schedule.machine import Machine
from tosmith.errors import ExecutionError
from tosmith.ir import DType


@dataclass(frozen=True)
class Target:
    architecture: str
    cpu: str  # as `zig cc -mcpu` takes it
    lanes: int  # 32-bit elements in a vector register
    registers: int
    needs: frozenset[str] = frozenset()  # as /proc/cpuinfo lists them
    dot_types: tuple[DType, ...] = ()  # of which one instruction multiplies and adds a lane's worth

    @property
    def machine(self) -> Machine:
        # Cores with AVX-512 have a level 2 cache of 1 MiB or more; most others have half of that or more.
        return Machine(self.dot_types, (1 << 20) if self.lanes == 16 else (1 << 19))


_AVX2 = frozenset({"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"})
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}

_NAMING_LINES = r"^(model name|cpu family|model|CPU implementer|CPU part)\s*: (.*)$"

_V4 = "x86_64_v4-prefer_256_bit"
_BYTES, _HALVES = (DType.INT8,), (DType.INT16,)

# For each architecture, the best first.
TARGETS = {
    "avx512-vnni": Target(
        "x86_64", f"{_V4}+avx512vnni+fast_dpwssd", 16, 32, _AVX512 | {"avx512_vnni"}, _BYTES + _HALVES
    ),
    "avx512": Target("x86_64", _V4, 16, 32, _AVX512, _HALVES),
    "avx2-vnni": Target(
        "x86_64", "x86_64_v3+avxvnni+fast_dpwssd", 8, 16, _AVX2 | {"avx_vnni"}, _BYTES + _HALVES
    ),
    "avx2": Target("x86_64", "x86_64_v3", 8, 16, _AVX2, _HALVES),
    "sse2": Target("x86_64", "x86_64", 4, 16, dot_types=_HALVES),
    "neon-dot": Target("aarch64", "generic+dotprod", 4, 32, frozenset({"asimddp"}), _BYTES),
    "neon": Target("aarch64", "generic", 4, 32),
}


@cache
def host_targets() -> list[Target]:
    """Those that this machine can run, the best first."""
    if platform.system() == "Linux":
        features = set(Path("/proc/cpuinfo").read_text().split())
        found = [t for t in TARGETS.values() if t.architecture == platform.machine() and t.needs <= features]
        if found:
            return found
    raise ExecutionError(
        f"the cpu engine runs on Linux on x86-64 and AArch64, and this is {platform.system()} on "
        f"{platform.machine()}; use --engine reference"
    )


def processor_name(cpuinfo: str | None = None) -> str:
    """An Arm processor gives only the numbers of its makers and cores, of which it may have several kinds."""
    text = Path("/proc/cpuinfo").read_text() if cpuinfo is None else cpuinfo
    facts = re.findall(_NAMING_LINES, text, re.MULTILINE)
    return ", ".join(
        value if name == "model name" else f"{name} {value}" for name, value in dict.fromkeys(facts)
    )
