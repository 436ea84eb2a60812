"""The judge, on graphs that no build tool made and files that do not exist."""

import builtins
import os

import pytest

from spawnfs.checking.graph import BuildGraph, Step
from spawnfs.checking.judge import judge
from spawnfs.checking.project import Globs, Project
from spawnfs.execution.tracing.accesses import Accesses


class Bare(Project):
    """Any other question raises."""

    last_run = names_of_last_run = seconds = given_files = advise = locate = None
    configures = configured_ns = lists_all_headers = in_depfile = None

    def is_bookkeeping(self, path):
        return False

    def is_opaque(self, step, accesses):
        return False


def step(name, inputs=(), **fields):
    return Step(f"/p/{name}", name, [f"/p/{each}" for each in inputs], [f"/p/{name}"], **fields)


def did(**names):
    return Accesses(**{k: frozenset(f"/p/{n}" for n in v.split()) for k, v in names.items()})


def findings(runs, failed=()):
    graph = BuildGraph(list(runs))
    project = Bare(graph, "/p", ["/p"], is_in_source=True, env={}, ignored=Globs([]))
    with pytest.MonkeyPatch.context() as no_io:
        for name in ("stat", "lstat", "open", "listdir", "scandir", "access", "readlink"):
            no_io.setattr(os, name, None)
        no_io.setattr(builtins, "open", None)
        found = judge(project, runs, set(failed))
    return sorted(f"{each.kind} {each.output[3:]} {each.path[3:]}" for each in found)


def test_each_kind():
    runs = {
        step("gen"): did(written="gen stray x", removed="x"),
        step("o", ["a"]): did(read="a secret gen", written="o x", removed="x"),
    }
    assert findings(runs) == [
        "conflicting-output gen x", "conflicting-output o x", "undeclared-input o secret",
        "undeclared-output gen stray", "unordered-input o gen",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("link", "expected"),
    [("needs", []), ("order_only", ["undeclared-input o a", "undeclared-input o gen"])],
)
def test_a_change_reaches_a_step_through_its_needs_alone(link, expected):
    gen = step("gen", ["a"])
    between = step("between", **{link: [gen]})
    runs = {gen: did(), between: did(), step("o", needs=[between]): did(read="a gen")}
    assert findings(runs) == expected


def test_a_failed_step_is_judged_only_for_a_race():
    failed = step("o")
    runs = {step("gen"): did(), failed: did(read="secret", missed="gen", written="stray")}
    assert findings(runs, [failed]) == ["unordered-input o gen"]


def test_a_long_chain():
    steps = [step("0", ["a"])]
    for n in range(1, 5000):
        steps.append(step(str(n), needs=steps[-1:]))
    runs = {**dict.fromkeys(steps, did(read="a")), steps[-1]: did(read="0 secret")}
    assert findings(runs) == ["undeclared-input 4999 secret"]
