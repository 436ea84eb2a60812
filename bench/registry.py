"""Every built-in workload and suite."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from spawnfs import Batch
from spawnfs.bench.lab.case import BatchRequest, Case
from spawnfs.bench.lab.designs import WORKER_DESIGNS
from spawnfs.bench.lab.suite import SuiteRun
from spawnfs.bench.suites import bazel, load, ninja, overhead, uploads, watched
from spawnfs.bench.workloads import bundling, compilers, headers, interpreters, monorepo, synthetic
from spawnfs.bench.workloads.fixtures import Fixtures


class Workload(NamedTuple):
    cases: Callable[[Fixtures], Iterator[Case]]
    """Raises UnavailableError if this host lacks a program that it needs."""
    summary: str
    designs: tuple[str, ...] = ()
    """If set, the only designs that it runs unasked, since the others would take minutes."""


class Suite(NamedTuple):
    measure: Callable[[SuiteRun], None]
    summary: str
    takes_designs: bool = False
    parts: int = 1
    """How many comparisons it makes, for each design that it is given."""


def _with_read_only(name: str, directory: str) -> Workload:
    """The workload `name`, with `directory` among each spawn's `read_only_dirs`."""

    def batch(case: Case, request: BatchRequest) -> Batch:
        plain = case.batch(request)
        return replace(plain, spawns=[replace(s, read_only_dirs=[directory]) for s in plain.spawns])

    def cases(fixtures: Fixtures) -> Iterator[Case]:
        for case in WORKLOADS[name].cases(fixtures):
            yield replace(
                case, name=f"{name}-ro", title=f"{case.title}, with read_only_dirs",
                batch=partial(batch, case), peers=(), repeats_cold=False,
            )  # fmt: skip

    return Workload(cases, f"{name}, with read_only_dirs")


_VIRTUAL = ("fuse-cached", "fuse-direct", "fuse")
_LARGE = ("local", *_VIRTUAL, "symlink", "symlink-reuse")
_SWEPT = ("fuse-cached", "symlink", "symlink-reuse")

WORKLOADS: dict[str, Workload] = {
    "compile": Workload(compilers.compile_one, "one gcc compile, 8,000 headers declared"),
    "build": Workload(compilers.build, "a C build with two jobs, 8,000 headers declared"),
    "headers": Workload(headers.headers, "real compiles, each with its own 100 or more headers"),
    "cache": Workload(compilers.cache, "ccache, with its cache lost and kept between spawns"),
    "python": Workload(interpreters.python, "Python imports from real packages"),
    "node": Workload(interpreters.node, "Node loads from a real node_modules"),
    "monorepo": Workload(
        monorepo.monorepo,
        "Node, esbuild and ESLint, each on its own part of a node_modules",
        ("local", "fuse-cached", "symlink-reuse"),
    ),
    "workers": Workload(
        bundling.workers, "a slow-starting tool, as a worker and as a process", (*WORKER_DESIGNS,)
    ),
    "actions": Workload(synthetic.actions, "2,000 shared inputs and 50 of its own, a tenth read"),
    "all-read": Workload(synthetic.all_read, "8,000 files, all read; with the FUSE peers"),
    "walk": Workload(synthetic.walk, "8,000 files listed and stat'ed, none read"),
    "forest": Workload(synthetic.forest, "20,000 identical inputs; with cp -rs and rm -rf"),
    "sparse": Workload(synthetic.sparse, "100,000 inputs in a set, the same 1% read", _LARGE),
    "subsets": Workload(synthetic.subsets, "a different 20,000 of 100,000 each time", _LARGE),
    "write": Workload(synthetic.write, "256 MB and 5,000 files written"),
    "set-size": Workload(
        synthetic.set_size, "a known set of 3,000 inputs, and one of 300,000", _VIRTUAL
    ),
    "sweep": Workload(
        synthetic.sweep, "input count against share read: the break-even map", _SWEPT
    ),
    "python-ro": _with_read_only("python", "site"),
    "node-ro": _with_read_only("node", "app"),
    "all-read-ro": _with_read_only("all-read", "dense"),
    "walk-ro": _with_read_only("walk", "dense"),
}
DEFAULT = ("compile", "python", "all-read", "sweep")
SMALL = "actions"
"""The workload of `history`, and the default under a delay, where the others take many minutes."""
DELAYED_DESIGNS = ("fuse-cached", "fuse", "symlink", "symlink-reuse")
HISTORY = "history"

SUITES = {
    "overhead": Suite(
        overhead.measure, "trivial spawns: in a batch, alone, and in a session", parts=3
    ),
    "load": Suite(
        load.measure, "32 clients at once, then 2,000,000 inputs", takes_designs=True, parts=2
    ),
    "uploads": Suite(uploads.measure, "the memory of `spawnfs serve` under uploads", parts=3),
    "ninja": Suite(ninja.generated, "`spawnfs ninja` against Ninja, on generated graphs", parts=3),
    "ninja:DIR": Suite(
        partial(watched.project, "ninja"), "the same, on a build directory, which it cleans"
    ),
    "make:DIR": Suite(
        partial(watched.project, "make"),
        "`spawnfs make` against Make, in a directory that it cleans",
    ),
    "bazel-genrules": Suite(bazel.genrules, "`spawnfs bazel` against Bazel 9, on 300 genrules"),
    "bazel-new": Suite(bazel.new_inputs, "the same, on one action with 20,000 new sources"),
    "bazel-shared": Suite(
        partial(bazel.many_inputs, shared=True), "the same, on ten actions that share 20,000 inputs"
    ),
    "bazel-differing": Suite(
        partial(bazel.many_inputs, shared=False), "the same, on ten actions with differing inputs"
    ),
    "bazel-noop": Suite(bazel.nothing_to_do, "the same, on 1,000 genrules that are up to date"),
    "bazel:DIR": Suite(bazel.project, "the same, on a copy of a workspace, with Bazel 7"),
    "bazel-sandboxfs": Suite(bazel.sandboxfs, "the sandboxfs command against Bazel 6's forests"),
}


def suite_named(name: str) -> Suite | None:
    """`ninja:build` names the suite `ninja:DIR`."""
    head, colon, _ = name.partition(":")
    return SUITES.get(f"{head}:DIR" if colon else name)


def history_of(name: str) -> str | None:
    """The workload that `history` or `history:WORKLOAD` runs, or None for any other name."""
    head, colon, workload = name.partition(":")
    return (workload if colon else SMALL) if head == HISTORY else None
