"""The listener and a recording view give one record of a command."""

import os
import sys

import pytest

from spawnfs.base.cancel import Cancel
from spawnfs.base.home import Home
from spawnfs.base.paths import Locator
from spawnfs.checking.replay import Replayer
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.tracing.listening import Listening, Tool, Treatment
from spawnfs.frontends.ninja.manifest import Manifest
from spawnfs.frontends.ninja.project import NinjaProject
from spawnfs.frontends.ninja.request import NinjaRequest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
SCRIPT = (
    "cat read empty d/../d/deep link; test -e looked; cat absent; ls d; "
    "echo > new; echo >> old; rm gone; echo > t; mv t moved"
)


def run_of(project, script, passing=()):
    with Listening(Home(project.home), os.environ, lambda _: Treatment()) as listening:
        listening.pass_headers_of(passing)
        argv = ["sh", "-c", 'cd "$0"; /bin/sh -c "$1"; exit', str(project.root), script]
        assert listening.run(Tool(), argv, lambda: None) == 0
        (run,) = listening.spool
    return run


def heard(project):
    return run_of(project, SCRIPT).accesses(Locator("/"), {"absent"})


def replayed(project):
    project.needs("fuse-cached", "linux-sandbox")
    request = NinjaRequest(directory=str(project.root), env=os.environ)
    built = NinjaProject(request, Manifest(request.directory, request.manifest))
    with Runtime(project.options(), lambda _: None) as runtime:
        return Replayer(built, runtime, Cancel()).run(built.graph.steps[0], (), {}, 60).accesses


@pytest.mark.user
@pytest.mark.parametrize("tracer", [heard, replayed])
def test_what_a_command_did(project, tracer):
    project.write(dict.fromkeys(["read", "d/deep", "target", "looked", "gone"], "text"))
    project.write({"empty": "", "old": ""})
    project.write({"build.ninja": f"rule r\n  command = {SCRIPT}\nbuild new: r\n"})
    (project.root / "link").symlink_to("target")
    accesses = tracer(project)

    def names(paths):
        return {os.path.relpath(p, project.root) for p in paths if str(project.root) in p}

    assert names(accesses.read) - {"old"} == {"read", "empty", "d/deep", "target"}
    assert "absent" in names(accesses.missed)
    assert names(accesses.listed) == {"d"}
    assert names(accesses.left) == {"new", "old", "moved"}
    assert names(accesses.removed) - {"t"} == {"gone"}
    assert accesses.is_complete


def test_a_listed_compile_is_heard_without_its_search_for_headers(project):
    project.write({"a.c": "#include <stdio.h>\n"})
    command = "gcc -Ié -I. -c a.c"
    for passing in (["other"], [*map(str, range(2000)), command]):
        run = run_of(project, command, passing)
        assert run.lacks_headers == (command in passing)
        assert any(p.endswith("/stdio.h") for p in run.paths("missed")) != run.lacks_headers
        assert f"{project.root}/a.o" in run.paths("written")


def test_listening_needs_no_function_that_conda_forges_python_lacks(project, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    assert not run_of(project, "true").has_failed
