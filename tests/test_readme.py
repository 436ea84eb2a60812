"""The README's commands, as they are written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from spawnfs.staging.stagers.registry import STAGERS
from tests.frontends.bazel import example_workspace
from tests.frontends.ninja.conftest import program
from tests.support.host import CHECKOUT, mounts_under, unavailable

README = (CHECKOUT / "README.md").read_text()
# A new block fails here, until it has a test.
WAYS, DEMO, FIRST_STEPS, DEVELOPMENT = (
    block.splitlines() for block in re.findall(r"```sh\n(.*?)```", README, re.DOTALL)
)
NINJA, MAKE, BAZEL, RUN = WAYS
(FINDING,) = re.findall(r"```text\n(.*?)\n```", README, re.DOTALL)
C_FILE = "int main(void) { return 0; }\n"


@pytest.fixture
def typed(project, tmp_path):
    """Runs lines in one shell. Each must succeed, unless its comment says that it fails."""
    project.needs("fuse-cached", "linux-sandbox")
    (temporary := tmp_path / "tmp").mkdir()
    search = f'PATH="{Path(sys.executable).parent}:$PATH"'

    def run(lines, where=project.root, enter=(), **env):
        checked = [f"{line}\n[ $? {'!' * ('# fails' in line)}= 0 ] || exit 1" for line in lines]
        env = {**os.environ, "SPAWNFS_HOME": str(project.home), "TMPDIR": str(temporary), **env}
        done = subprocess.run(
            [*enter, "sh", "-c", "\n".join([search, *checked])],
            cwd=where, env=env, capture_output=True, text=True,
        )  # fmt: skip
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    yield run
    assert mounts_under(temporary) == []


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


def test_make_and_the_way_to_a_gate(typed, project):
    """Also the commands of docs/checking.md that follow installing."""
    project.write({"Makefile": "copy: ; cp a.c copy\n", "a.c": C_FILE})
    page = (CHECKOUT / "docs/checking.md").read_text().partition("## Options")[0]
    lines = re.findall(r"^(?:      - run: )?(spawnfs make .*)", page, re.MULTILINE)
    done = typed([MAKE, *lines])
    assert "undeclared-input: copy reads a.c" in done.stderr
    assert done.stderr.endswith("no findings in 1 command; 1 known from the baseline\n")
    assert '"2.1.0"' in project.read("findings.sarif")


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
        assert FINDING in said


def test_the_first_steps(typed, checkout, tmp_path):
    done = typed(FIRST_STEPS, checkout)
    assert [path.read_text() for path in tmp_path.glob("tmp/*/b")] == ["hello\n"]
    assert "cat: a: No such file" in done.stderr


def test_ci_runs_the_test_command():
    """It cannot be run from within itself."""
    (command,) = (line.partition("#")[0].strip() for line in DEVELOPMENT)
    assert (CHECKOUT / ".ci/run").read_text().endswith(f"exec {command}\n")
