"""The README's commands, as they are written there."""

import re

import pytest

from spawnfs.staging.stagers.registry import STAGERS
from tests.frontends.bazel import example_workspace
from tests.frontends.ninja.conftest import program
from tests.support.host import CHECKOUT, unavailable
from tests.support.manual import blocks, commands

(NINJA, MAKE, BAZEL), (RUN,), DEMO, FIRST_STEPS, DEVELOPMENT = commands("README.md")
(FINDING,) = blocks("README.md", "text")
C_FILE = "int main(void) { return 0; }\n"


@pytest.fixture
def checkout():
    if not (CHECKOUT / ".venv/installed").exists():
        unavailable("run `make test`, which makes the environment that the README uses")
    return CHECKOUT


def test_ninja(typed, project):
    rules = """
        cmake_minimum_required(VERSION 3.16)
        project(p NONE)
        add_custom_command(OUTPUT copy COMMAND cp ${CMAKE_SOURCE_DIR}/a.c copy)
        add_custom_target(all_of_it ALL DEPENDS copy)
    """
    project.write({"CMakeLists.txt": rules, "a.c": C_FILE})
    done = typed([f"{program('cmake')} -G Ninja -B build", NINJA])
    assert project.read("build/copy") == C_FILE
    assert "undeclared-input: build/copy reads a.c" in done.stderr


def test_make(typed, project):
    project.write({"Makefile": "copy: ; cp a.c copy\n", "a.c": C_FILE})
    assert "undeclared-input: copy reads a.c" in typed([MAKE]).stderr


@pytest.mark.slow
def test_bazel(typed):
    with example_workspace(9) as bazel:
        done = typed([BAZEL], enter=bazel.command(), SPAWNFS_HOME=f"{bazel.scratch}/home")
    assert "1 test passes" in done.stdout and " remote" in done.stderr


def test_run(typed, project):
    project.write({"a.c": C_FILE})
    typed([RUN])
    assert (project.root / "a.o").read_bytes().startswith(b"\x7fELF")


@pytest.mark.slow
def test_the_demo(typed, checkout, tmp_path):
    said = typed(DEMO, checkout, SPAWNFS_DEMO_SCALE="0.002").stdout
    assert re.search(r"undeclared-input: .*\$ touch \w+\.h; .*no work to do", said, re.DOTALL)
    lines = [line.split() for line in said.splitlines() if line]
    assert [words[0] for words in lines if words[2:3] == ["s"]] == ["local", *STAGERS]
    assert "outputs are identical" in said
    verdicts = {words[0]: words[1] for words in lines if words[1:2] in (["escaped:"], ["stopped:"])}
    assert verdicts == {"symlink": "escaped:", "fuse-cached": "stopped:", "fuse": "stopped:"}
    assert list((tmp_path / "tmp").iterdir()) == []
    if list(checkout.glob(".venv/share/real-projects/libpng*1.6.39*")):
        assert FINDING.strip() in said


def test_the_first_steps(typed, checkout, tmp_path):
    done = typed(FIRST_STEPS, checkout)
    assert [path.read_text() for path in tmp_path.glob("tmp/*/b")] == ["hello\n"]
    assert "cat: a: No such file" in done.stderr


def test_ci_runs_the_test_command():
    """It cannot be run from within itself."""
    (command,) = (line.partition("#")[0].strip() for line in DEVELOPMENT)
    assert (CHECKOUT / ".ci/run").read_text().endswith(f"exec {command}\n")
