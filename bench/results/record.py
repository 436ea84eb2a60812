"""What a benchmark run found, and its stored form. Times are in seconds.

Every release must open every earlier version. Add a field with a default; raise VERSION only when a
field changes its meaning, and convert the older form in `load`.
"""

import os
from typing import Annotated, Literal, NamedTuple, TypeAlias

import msgspec

from spawnfs.base.errors import InputError

FORMAT = "spawnfs-bench"
VERSION = 1
PHASES = ("map", "stage", "run", "collect", "cleanup", "drain", "other")
"""`map` checks a spawn and lays out its view. `drain` ends a batch: it waits for deletion and saves
kept trees. `other` is mostly the batch's start. With several jobs they overlap."""

State: TypeAlias = Literal["warm", "cold"]
_Positive: TypeAlias = Annotated[float, msgspec.Meta(gt=0)]
_Latency: TypeAlias = Annotated[float, msgspec.Meta(ge=0)]


class Delays(NamedTuple):
    """Imitated latencies, in seconds."""

    entry: float = 0
    request: float = 0


class Series(msgspec.Struct, omit_defaults=True):
    """The samples of one design in one state. Times and counts are per spawn."""

    design: str
    state: State
    spawns: int
    """In each sample. In a suite it is 1, and times are those of whole samples."""
    seconds: Annotated[list[_Positive], msgspec.Meta(min_length=1)]
    """Each sample's, round by round. A design that stopped early has fewer."""
    phases: dict[str, float] = {}
    """The median of each of PHASES."""
    later_stage_seconds: list[_Positive] = []
    """For each sample, the median staging time of its spawns after the first."""
    daemon_cpu_seconds: float | None = None
    daemon_memory_bytes: int | None = None
    """The largest resident size after a sample."""
    requests: float | None = None
    """The median of the FUSE requests that reached the daemon."""
    cpu_seconds: float | None = None
    """The mean processor time of the commands, spawnfs and its daemon; not the kernel's threads."""
    metrics: dict[str, Annotated[list[float], msgspec.Meta(min_length=1)]] = {}
    """What else a suite measured in each sample, by name and unit: "peak memory, MB", for one."""
    process_shares: dict[str, list[float]] = {}
    """By role, each of our processes' median share of the processor time, the largest first."""
    busiest_shares: list[_Positive] = []
    """For each sample, the largest share that one of our processes took."""
    saturating_jobs: float | None = None
    """The `-j` at which the busiest would fill a processor: one over its share. That assumes that
    a spawn costs the same at any `-j`. It is too low if the busiest is a launcher, of which each
    job has its own, or if start-up is the larger part of a short batch."""
    requests_by_operation: dict[str, float] = {}
    """The median of each kind of FUSE request, the commonest first."""


class Difference(msgspec.Struct):
    """A spawn whose outputs were not always the same: one such output, and the likely cause."""

    spawn: str
    output: str
    between: str
    cause: str


class Comparison(msgspec.Struct, omit_defaults=True):
    """One workload under several designs."""

    workload: str
    title: str
    series: list[Series]
    jobs: int = 1
    inputs: int | None = None
    fraction_read: float | None = None
    """Only the points of the sweep have it."""
    differences: list[Difference] = []
    busy: float | None = None
    """The share of the machine's processors that other work took during the samples."""
    unread: float | None = None
    """The share of the spawns that read no input through their view."""
    baseline: str | None = None
    """Only a suite has it: the design that the others are divided by."""
    entry_latency: _Latency = 0
    request_latency: _Latency = 0
    steps: dict[str, str] = {}
    """Only a history has it: what each design stands for, in the order in which they came."""

    @property
    def delays(self) -> Delays:
        return Delays(self.entry_latency, self.request_latency)

    def find(self, design: str, state: State = "warm") -> Series | None:
        return next((s for s in self.series if (s.design, s.state) == (design, state)), None)

    def in_state(self, state: State) -> list[Series]:
        return [series for series in self.series if series.state == state]


class Estimate(msgspec.Struct, omit_defaults=True):
    """A figure and, given enough samples, its 95% confidence interval."""

    value: float
    interval: tuple[float, float] | None = None


class TargetResult(msgspec.Struct, omit_defaults=True):
    """A target, beside what was measured. No `measured` means that a design could not run."""

    workload: str
    claim: str
    bound: Literal["at least", "at most"]
    target: float
    measured: Estimate | None = None
    unit: str = "x"

    def holds_at(self, value: float) -> bool:
        return value >= self.target if self.bound == "at least" else value <= self.target

    @property
    def status(self) -> str:
        if self.measured is None:
            return "not measured"
        return "met" if self.holds_at(self.measured.value) else "missed"


class RunRecord(msgspec.Struct):
    """`created` is in UTC. `skipped` says why each absent workload or design could not run."""

    format: str
    version: int
    created: str
    command: str
    host: dict[str, str]
    scale: float
    seconds: float = 0
    comparisons: list[Comparison] = []
    targets: list[TargetResult] = []
    skipped: dict[str, str] = {}
    whole_commands: bool = False
    environment: dict[str, str] = {}
    """The variables of spawnfs's that were set, each of which changes what a design does."""

    @property
    def workloads(self) -> list[Comparison]:
        return [each for each in self.comparisons if each.fraction_read is None]

    @property
    def sweep(self) -> list[Comparison]:
        return [each for each in self.comparisons if each.fraction_read is not None]


class _Header(msgspec.Struct):
    format: str
    version: int


def dump(record: RunRecord) -> str:
    return msgspec.json.encode(record).decode() + "\n"


def load(path: str | os.PathLike[str]) -> RunRecord:
    with open(path, "rb") as file:
        data = file.read()
    name = os.fspath(path)
    try:
        header = msgspec.json.decode(data, type=_Header)
        if header.format != FORMAT:
            raise msgspec.DecodeError(f"its format is not {FORMAT!r}")
        if not 1 <= header.version <= VERSION:
            raise InputError(
                f"{name} has version {header.version}, and this spawnfs reads up to {VERSION}"
            )
        return msgspec.json.decode(data, type=RunRecord)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{name} is not a result of `spawnfs bench --json`: {error}") from None
