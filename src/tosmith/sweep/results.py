"""What a sweep records."""

from dataclasses import dataclass, field
from typing import Literal

from tosmith.sweep.points import label

Status = Literal["pending", "done", "failed", "skipped"]


@dataclass(frozen=True)
class Accuracy:
    """`top1` and `top5` are shares of the `samples`."""

    top1: float
    top5: float | None
    samples: int
    unreadable: int


@dataclass(frozen=True)
class Measurement:
    repetitions: int
    median_ms: float
    p90_ms: float
    min_ms: float
    spread: float
    arena_bytes: int | None
    weight_bytes: int | None
    multiply_adds: int
    model_sha256: str
    versions: dict[str, str]
    hardware: dict[str, str]


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str | None = None
    measurement: Measurement | None = None
    accuracy: Accuracy | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Result:
    """One point, as the exports have it. `data_sha256` stands for the data set and its preprocessing."""

    model: str
    precision: str
    engine: str
    device: str
    conv: str
    layout: str
    tuner: str
    threads: int
    status: Status
    reason: str | None = None
    median_ms: float | None = None
    p90_ms: float | None = None
    min_ms: float | None = None
    spread: float | None = None
    repetitions: int | None = None
    warmup: int | None = None
    top1: float | None = None
    top5: float | None = None
    samples: int | None = None
    unreadable: int | None = None
    seeded: bool = False
    multiply_adds: int | None = None
    arena_bytes: int | None = None
    weight_bytes: int | None = None
    model_sha256: str | None = None
    data_sha256: str | None = None
    seconds: float | None = None
    recorded: str | None = None
    pictures: dict[str, object] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    hardware: dict[str, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """The model's name, the engine, and each setting that is not the default."""
        return label(self.model, vars(self))
