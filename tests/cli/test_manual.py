"""The examples in the pages about running spawns, as they are written there."""

import json
import os
import re

import pytest

from spawnfs.daemon import wire
from tests.daemon.peer import Peer
from tests.support.host import CHECKOUT, unavailable
from tests.support.manual import blocks, commands
from tests.support.project import sh

FIRST, BATCH, FAILURE, IN_PLACE = commands("docs/running.md")
(LASTING_VIEW,) = commands("docs/spawn-file.md")
(ABSOLUTE_PATHS,) = commands("docs/sandboxing.md")
(WORKER,) = commands("docs/workers.md")
(DAEMON,) = commands("docs/reliability.md")
() = commands("docs/protocol.md") + commands("docs/architecture.md")
SOURCES = {"a.c": '#include "a.h"\n', "a.h": "int main(void) { return 0; }\n"}


@pytest.fixture
def typed_alone(typed, own_home):
    """For commands that stop the daemon, or leave a sandbox in the home."""
    return lambda lines: typed(lines, SPAWNFS_HOME=str(own_home))


def is_compiled(path):
    return path.read_bytes().startswith(b"\x7fELF")


def test_the_first_commands(typed, project):
    project.write(SOURCES)
    said = typed(FIRST).stderr
    assert is_compiled(project.root / "a.o")
    assert "a.h: No such file" in said
    (flags,) = re.findall(r"add these flags: (.*)", said)
    assert f"spawnfs run {flags} -- " in FIRST[0]


def test_a_batch(typed, project):
    (spawns,) = blocks("docs/running.md", "json")
    project.write({**SOURCES, "build.json": spawns})
    typed(BATCH)
    assert is_compiled(project.root / "app")


@pytest.mark.slow
def test_looking_into_a_failure(typed_alone, project):
    project.write(SOURCES)
    done = typed_alone(FAILURE)
    assert "to open a shell in it" in done.stderr
    assert "will use linux-sandbox with fuse-cached" in done.stdout


def test_editing_in_place(typed, project):
    project.write({"a.c": "old\n", "logs/yesterday": ""})
    typed(IN_PLACE)
    assert project.read("a.c") == "new\n"
    assert sorted(os.listdir(project.root / "logs")) == ["today", "yesterday"]


def test_a_spawn_file_and_its_result(typed, project):
    batch, result = blocks("docs/spawn-file.md", "json")
    project.write({"src/main.c": SOURCES["a.c"], "vendor/include/a.h": SOURCES["a.h"], "s": batch})
    ours, shown = json.loads(typed(["spawnfs run --json s"]).stdout), json.loads(result)
    assert ours.pop("timings").keys() == shown.pop("timings").keys()
    assert ours == shown


def test_a_lasting_view(typed, project):
    project.write({"src/a.c": "", "build/a.o": ""})
    assert typed(LASTING_VIEW).stdout == "a.c\n"


def test_hiding_absolute_paths(typed, project):
    if not os.path.exists("/lib64"):
        unavailable("the example is for a host that has /lib64")
    project.write({"secret": "seen\n"})
    unhidden = ABSOLUTE_PATHS[0].replace("--sandbox_at_execroot", "").partition("#")[0]
    listed = typed([unhidden, *ABSOLUTE_PATHS]).stdout.split()
    assert listed == ["seen", "dev", "lib", "lib64", "proc", "tmp", "usr"]


@pytest.mark.slow
def test_a_worker(typed_alone, project):
    (spawn,) = blocks("docs/workers.md", "json")
    example = (CHECKOUT / "execution/workers/example.py").read_text()
    project.write({"spawn.json": spawn, "bundle.py": example, "a.txt": "hello\n"})
    assert typed_alone(WORKER).stderr.count("(1 worker with fuse)") == 2
    assert project.read("out/a.txt") == "hello\n"


def test_the_daemons_commands(typed_alone):
    said = typed_alone(DAEMON).stdout
    assert "memory bytes" in said and said.endswith("the daemon has stopped\n")


def test_the_protocols_dialogue(project):
    project.needs("fuse-cached").write({"a.c": ""})
    (dialogue,) = blocks("docs/protocol.md", "text")
    lines = dialogue.replace("/project", str(project.root)).splitlines()
    messages = [json.loads(line[1:]) for line in lines]
    assert messages[1]["revision"] == wire.REVISION
    with Peer(project, hello=False) as peer:
        view = {}
        for request, shown in zip(messages[::2], messages[1::2], strict=True):
            reply = peer.ask(**request | view)
            assert reply.keys() == shown.keys()
            if "view" in reply:
                assert os.listdir(f"{reply['path']}/src") == ["a.c"]
                view = {"view": reply["view"]}


def test_the_example_of_a_test(project):
    (example,) = blocks("docs/architecture.md", "python")
    exec(example, names := {"sh": sh})
    names["test_an_output_lands"](project)
