"""The systems and processors that a bundle can be built for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from tosmith.engines.cpu.target import TARGETS, Target
from tosmith.errors import InputError


@dataclass(frozen=True)
class Processor:
    target: Target
    flags: str  # for the user's own GCC or Clang


@dataclass(frozen=True)
class Triple:
    name: str
    architecture: str  # as Zig calls it
    abi: str  # what follows "musl" or "gnu" in Zig's name for it
    baseline: str  # the processor for all but the kernels, which must run anywhere to be able to refuse
    default: str
    instruction_sets: Mapping[str, Processor]  # the best first
    cores: Mapping[str, Processor]

    @property
    def is_android(self) -> bool:
        return self.name.endswith("android")

    def processor(self, cpu: str) -> Processor:
        known = {**self.instruction_sets, **self.cores}
        if cpu not in known:
            raise InputError(f"--cpu for {self.name} must be one of {', '.join(known)}, and is {cpu!r}")
        return known[cpu]


def _cores(like: Target, names: str, *needs: str) -> dict[str, Processor]:
    return {
        name: Processor(
            replace(like, cpu=name.replace("-", "_"), needs=like.needs | set(needs)),
            f"-mcpu={name}" + " -mfpu=neon" * (like.architecture == "arm"),
        )
        for name in names.split()
    }


_X86 = {
    "avx512-vnni": Processor(TARGETS["avx512-vnni"], "-march=x86-64-v4 -mavx512vnni"),
    "avx512": Processor(TARGETS["avx512"], "-march=x86-64-v4"),
    "avx2-vnni": Processor(TARGETS["avx2-vnni"], "-march=x86-64-v3 -mavxvnni"),
    "avx2": Processor(TARGETS["avx2"], "-march=x86-64-v3"),
    "sse2": Processor(TARGETS["sse2"], ""),
}
_AARCH64 = {
    "neon-dot": Processor(TARGETS["neon-dot"], "-march=armv8.2-a+dotprod"),
    "neon": Processor(TARGETS["neon"], ""),
}
_AARCH64_CORES = {
    **_cores(TARGETS["neon"], "cortex-a35 cortex-a53 cortex-a57 cortex-a72 cortex-a73"),
    **_cores(
        TARGETS["neon-dot"],
        "cortex-a55 cortex-a75 cortex-a76 cortex-a77 cortex-a78 cortex-x1 neoverse-n1",
        *("atomics", "asimdhp", "asimdrdm", "lrcpc"),
    ),
}
_VFP = Target("arm", "generic+v7a+vfp3d16-neon-d32", 4, 8)
_NEON = Target("arm", "generic+v7a+vfp3+neon", 4, 16, frozenset({"neon"}))
_ARMV7 = {
    "neon": Processor(_NEON, "-march=armv7-a -mfpu=neon"),
    "vfp": Processor(_VFP, "-march=armv7-a -mfpu=vfpv3-d16"),
}
_ARMV7_CORES = {
    **_cores(_NEON, "cortex-a8 cortex-a9"),
    **_cores(_NEON, "cortex-a7 cortex-a15", "vfpv4", "idiva"),
}

TRIPLES = {
    triple.name: triple
    for triple in (
        Triple("x86_64-linux", "x86_64", "", "x86_64", "sse2", _X86, {}),
        Triple("aarch64-linux", "aarch64", "", "generic", "neon", _AARCH64, _AARCH64_CORES),
        Triple("armv7-linux", "arm", "eabihf", _VFP.cpu, "neon", _ARMV7, _ARMV7_CORES),
        Triple("aarch64-android", "aarch64", "", "generic", "neon", _AARCH64, _AARCH64_CORES),
    )
}
_MACHINES = {"x86_64": "x86_64", "aarch64": "aarch64", "armv7l": "armv7", "armv8l": "armv7"}


def triple_named(name: str) -> Triple:
    if name not in TRIPLES:
        raise InputError(f"--triple must be one of {', '.join(TRIPLES)}, and is {name!r}")
    return TRIPLES[name]


def triple_and_cpu(machine: str, features: Collection[str], android: bool = False) -> tuple[str, str]:
    """The best for a device, from its `uname -m` and the words of its /proc/cpuinfo.

    Android on another processor than AArch64 gets a Linux bundle, whose runner is static too.
    """
    if machine not in _MACHINES:
        raise InputError(f"bundles run on {', '.join(_MACHINES)}, and the device is {machine!r}")
    system = "android" if android and machine == "aarch64" else "linux"
    triple = TRIPLES[f"{_MACHINES[machine]}-{system}"]
    sets = triple.instruction_sets
    return triple.name, next(name for name in sets if sets[name].target.needs <= set(features))
