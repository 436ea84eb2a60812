"""Every built-in workload."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from spawnfs.bench.lab.case import Case, Ground, with_read_only
from spawnfs.bench.workloads import bundling, compilers, interpreters, synthetic


class Workload(NamedTuple):
    cases: Callable[[Ground], Iterator[Case]]
    """Raises UnavailableError if this host lacks a program that it needs."""
    summary: str
    designs: tuple[str, ...] = ()
    """If set, the only designs that it runs unasked, since the others would take minutes."""


_LARGE = ("local", "fuse-cached", "fuse", "symlink", "symlink-reuse")
_SWEPT = ("fuse-cached", "symlink", "symlink-reuse")

WORKLOADS = {
    "compile": Workload(compilers.compile_one, "one gcc compile, 8,000 headers declared"),
    "build": Workload(compilers.build, "a C build with two jobs, 8,000 headers declared"),
    "cache": Workload(compilers.cache, "ccache, with its cache lost and kept between spawns"),
    "python": Workload(interpreters.python, "Python imports from real packages"),
    "node": Workload(interpreters.node, "Node loads from a real node_modules"),
    "workers": Workload(
        bundling.cases,
        "a slow-starting tool, as a worker and as a process",
        tuple(bundling.DESIGNS),
    ),
    "all-read": Workload(synthetic.all_read, "8,000 files, all read; with the FUSE peers"),
    "walk": Workload(synthetic.walk, "8,000 files listed and stat'ed, none read"),
    "forest": Workload(synthetic.forest, "20,000 identical inputs; with cp -rs and rm -rf"),
    "sparse": Workload(synthetic.sparse, "100,000 inputs in a set, the same 1% read", _LARGE),
    "subsets": Workload(synthetic.subsets, "a different 20,000 of 100,000 each time", _LARGE),
    "write": Workload(synthetic.write, "256 MB and 5,000 files written"),
    "set-size": Workload(
        synthetic.set_size, "a known set of 3,000 inputs, and one of 300,000", _LARGE[1:3]
    ),
    "sweep": Workload(
        synthetic.sweep, "input count against share read: the break-even map", _SWEPT
    ),
}
WORKLOADS |= {
    f"{name}-ro": Workload(
        with_read_only(WORKLOADS[name].cases, top), f"{name}, with read_only_dirs"
    )
    for name, top in (("python", "site"), ("node", "app"), ("all-read", "dense"), ("walk", "dense"))
}
DEFAULT = ("compile", "python", "all-read", "sweep")
