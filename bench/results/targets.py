"""The performance that spawnfs aims for, and how a run measures up.

What stops those that are missed, as profiled:

- `all-read`, `sparse`, `write`: each spawn's overlay makes a name and an inode for each file that
  is used, forwards each write, and takes about 20 ms to unmount. Keeping an overlay would not help
  real builds: its lower layer must not change, so only identical views could share one. A fresh
  forest, meanwhile, is deleted on an idle core.
- `all-read`, cold: the command waits for a lookup and a read of each file, both through Python.
- `all-read-ro`: no request is made. Opening a FUSE file costs about what following a link does.
- `python-ro`: Python 3.11 asks whether each module is a terminal, and FUSE forwards each such
  `ioctl`. Python 3.14 makes none. As for `node-ro`, a short batch also pays to start its sandbox.
- `compile`: the compiler takes nearly all of our time, so the ratio follows the forest's cost.
- `monorepo`: half of what it loses is the overlay's, and half is the daemon's `lstat` of each
  cached file. The client's share is mostly starting and planning, which no other process shares.
- `fuse`: a file that is read costs about five requests, warm or not. Before each write the kernel
  also asks for extended attributes, which is half its cost, and pyfuse3 has no switch for that.
- `fuse-direct`: both misses are writes, each a request that mostly waits for a halted processor to
  wake. The writeback cache would gather them, but makes each `fstat` of a warm input a request,
  and gained nothing. Nor did a bare loop that only replies, or keeping the processors awake.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Comparison, Estimate, State, TargetResult

BUSIEST_SHARE = "its busiest process's share of the processor time"
_CACHED = "fuse-cached"
# What a host without user namespaces runs by default, and the forest that it could have instead.
_DIRECT, _LANDLOCKED_FOREST = "fuse-direct@landlock-sandbox", "symlink-reuse@landlock-sandbox"


@dataclass(frozen=True)
class Target:
    workload: str
    """Or one case of it, such as `monorepo/files`."""
    design: str
    relation: Literal["faster than", "the time of"]
    other: str
    factor: float
    state: State = "warm"
    whole: bool = False
    """Whether it is set for whole commands, start-up and the spawn file included."""

    @property
    def designs(self) -> list[str]:
        return [self.design, self.other]

    def judge(self, comparison: Comparison) -> TargetResult:
        cold = ", cold" * (self.state == "cold")
        faster = self.relation == "faster than"
        outcome = TargetResult(
            self.workload, f"{self.design}: {self.relation} {self.other}{cold}",
            "at least" if faster else "at most", self.factor,
        )  # fmt: skip
        ours, theirs = (comparison.find(name, self.state) for name in self.designs)
        if ours and theirs:
            above, below = (theirs, ours) if faster else (ours, theirs)
            outcome.measured = stats.ratio(above.seconds, below.seconds)
        return outcome


@dataclass(frozen=True)
class ShareTarget:
    """The most of the processor time that a design's busiest process may take."""

    workload: str
    design: str
    percent: float
    state: State = "warm"
    whole: bool = False

    @property
    def designs(self) -> list[str]:
        return [self.design]

    def judge(self, comparison: Comparison) -> TargetResult:
        claim = f"{self.design}: {BUSIEST_SHARE}"
        outcome = TargetResult(self.workload, claim, "at most", self.percent, unit="%")
        if (ours := comparison.find(self.design, self.state)) and ours.busiest_shares:
            outcome.measured = stats.typical([100 * share for share in ours.busiest_shares])
        return outcome


TARGETS: Sequence[Target | ShareTarget] = (
    Target("compile", _CACHED, "faster than", "symlink", 4),
    Target("compile", _CACHED, "the time of", "local", 1.2),
    Target("compile", "fuse", "faster than", "symlink", 2),
    Target("compile", "copy-reuse@landlock-sandbox", "the time of", "local", 1.3),
    Target("build", _CACHED, "the time of", "local", 1.05),
    Target("sparse", _CACHED, "faster than", "symlink", 50),
    Target("sparse", _CACHED, "the time of", "symlink-reuse", 1),
    Target("sparse", "fuse", "faster than", "symlink", 10),
    Target("subsets", _CACHED, "faster than", "symlink-reuse", 5),
    Target("all-read", _CACHED, "faster than", "symlink", 2),
    Target("all-read", _CACHED, "the time of", "symlink-reuse", 2),
    Target("all-read", _CACHED, "the time of", "symlink", 1.2, "cold"),
    Target("all-read", _CACHED, "faster than", "buildbox-fuse", 3),
    Target("all-read", "fuse", "the time of", "bindfs", 2),
    Target("write", _CACHED, "the time of", "symlink-reuse", 1.2),
    Target("forest", "symlink-reuse", "faster than", "symlink", 5),
    Target("forest", "symlink", "the time of", "cp-rs", 1),
    Target("workers", "sandboxed-worker", "faster than", "process", 10, "cold"),
    Target("all-read-ro", _CACHED, "the time of", "symlink-reuse", 0.95, whole=True),
    Target("walk-ro", _CACHED, "the time of", "symlink-reuse", 0.95, whole=True),
    Target("python-ro", _CACHED, "the time of", "symlink-reuse", 1, whole=True),
    Target("python-ro", _CACHED, "the time of", "local", 1.05, whole=True),
    Target("node-ro", _CACHED, "the time of", "symlink-reuse", 1, whole=True),
    Target("node-ro", _CACHED, "the time of", "local", 1.05, whole=True),
    Target("all-read", _CACHED, "the time of", "symlink-reuse", 1.2, whole=True),
    Target("subsets", _CACHED, "faster than", "symlink-reuse", 5, whole=True),
    Target("sparse", _CACHED, "faster than", "symlink", 60, whole=True),
    Target("write", _CACHED, "the time of", "symlink-reuse", 1.15, whole=True),
    Target("monorepo/files", _CACHED, "the time of", "local", 1.15, whole=True),
    Target("monorepo/files", _CACHED, "faster than", "symlink-reuse", 2, whole=True),
    ShareTarget("monorepo/files", _CACHED, 6, whole=True),
    Target("monorepo/sets", _CACHED, "the time of", "local", 1.15, whole=True),
    Target("monorepo/sets", _CACHED, "faster than", "symlink-reuse", 2, whole=True),
    ShareTarget("monorepo/sets", _CACHED, 6, whole=True),
    ShareTarget("headers", _CACHED, 3, whole=True),
    Target("all-read", _DIRECT, "the time of", _LANDLOCKED_FOREST, 1.5, whole=True),
    Target("write", _DIRECT, "the time of", _LANDLOCKED_FOREST, 3, whole=True),
    Target("compile", _DIRECT, "the time of", "local", 1.15, whole=True),
)


def set_for(*, whole: bool) -> list[Target | ShareTarget]:
    return [target for target in TARGETS if target.whole == whole]


def _registered_name(target: Target | ShareTarget) -> str:
    return target.workload.partition("/")[0]


def workloads(*, whole: bool) -> list[str]:
    names = dict.fromkeys(map(_registered_name, set_for(whole=whole)))
    return list(names) if whole else [*names, "set-size"]


def designs_for(
    workload: str, states: Collection[State] = ("warm", "cold"), *, whole: bool
) -> list[str]:
    """The designs that the targets of a workload name."""
    if workload == "set-size":
        return [_CACHED]
    chosen = [t for t in set_for(whole=whole) if _registered_name(t) == workload]
    return list(dict.fromkeys(name for t in chosen if t.state in states for name in t.designs))


def judge(comparisons: Sequence[Comparison], *, whole: bool = False) -> list[TargetResult]:
    """The outcome of each target whose workload ran with no imitated delay."""
    ran = {each.workload: each for each in comparisons if not any(each.delays)}
    outcomes = [t.judge(ran[t.workload]) for t in set_for(whole=whole) if t.workload in ran]
    if "set-size/large" in ran and not whole:
        outcomes += _judge_set_size(ran["set-size/small"], ran["set-size/large"])
    return outcomes


def _judge_set_size(small: Comparison, large: Comparison) -> list[TargetResult]:
    claim = f"{_CACHED}: staging {large.inputs:,} inputs against {small.inputs:,}"
    staging = TargetResult("set-size", claim, "at most", 2)
    memory = TargetResult(
        "set-size", f"{_CACHED}: daemon memory per input", "at most", 500, unit=" B"
    )
    few, many = small.find(_CACHED), large.find(_CACHED)
    if few and many:
        staging.measured = stats.ratio(many.later_stage_seconds, few.later_stage_seconds)
        grown = (many.daemon_memory_bytes or 0) - (few.daemon_memory_bytes or 0)
        memory.measured = Estimate(grown / ((large.inputs or 0) - (small.inputs or 0)))
    return [staging, memory]
