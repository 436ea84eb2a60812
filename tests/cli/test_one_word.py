"""`spawnfs-ninja` and `spawnfs-make`, where a generator or an IDE takes the path of the tool."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.frontends.ninja.conftest import program

BIN = Path(sys.executable).parent
FAULTS = {
    "ninja": {"build.ninja": "rule r\n  command = cp secret o\nbuild o: r\n"},
    "make": {"Makefile": "all: ; $(MAKE) o && make o\no: ; cp secret o\n"},
}
NESTED = """cmake_minimum_required(VERSION 3.24)
project(p NONE)
include(FetchContent)
FetchContent_Declare(dep URL ${CMAKE_SOURCE_DIR}/dep.tar)
FetchContent_MakeAvailable(dep)
include(ExternalProject)
ExternalProject_Add(ep SOURCE_DIR ${CMAKE_SOURCE_DIR}/dep INSTALL_COMMAND ""
  CMAKE_ARGS -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM})
add_custom_command(OUTPUT o COMMAND cp ${CMAKE_SOURCE_DIR}/secret o)
add_custom_target(x ALL DEPENDS o)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def run(project):
    project.write({"secret": ""})

    def run(*argv, options="", code=0, **more):
        env = {
            "PATH": f"{project.root}/bin:/usr/bin:/bin",
            "SPAWNFS_HOME": str(project.home),
            **more,
        }
        done = subprocess.run(
            argv, cwd=project.root, env={**env, "SPAWNFS_OPTIONS": options}, capture_output=True,
            text=True,
        )  # fmt: skip
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return run


def outputs_in(report):
    return [os.path.basename(each["output"]) for each in json.loads(report)["findings"]]


@pytest.mark.parametrize("tool", FAULTS)
def test_a_shim_with_the_tools_own_name(project, run, tool):
    project.write(FAULTS[tool])
    (project.root / "bin").mkdir()
    (project.root / "bin" / tool).symlink_to(BIN / f"spawnfs-{tool}")
    options = "--check --report 'a report'"
    assert run(tool, "--version", options=options).stdout == run(program(tool), "--version").stdout
    assert run(tool, options=options, code=1).stderr.count("spawnfs: 1 finding") == 1
    assert outputs_in(project.read("a report")) == ["o"]


def test_options_that_cannot_be_split(run):
    assert "SPAWNFS_OPTIONS" in run(BIN / "spawnfs-make", options="'", code=125).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("tool", "generator"), [("ninja", "Ninja"), ("make", "Unix Makefiles")])
def test_as_cmakes_program_with_nested_builds(project, run, tool, generator):
    inner = "cmake_minimum_required(VERSION 3.24)\nproject(e NONE)\n"
    project.write({"CMakeLists.txt": NESTED, "dep/CMakeLists.txt": inner})
    run("tar", "cf", "dep.tar", "dep")
    options = f"--check --report {project.root}/report"
    given = f"-DCMAKE_MAKE_PROGRAM={BIN}/spawnfs-{tool}"
    run(program("cmake"), "-G", generator, "-Bbuild", given, options=options)
    assert not (project.root / "report").exists()
    done = run(program("cmake"), "--build", "build", options=options, code=1)
    assert (done.stdout + done.stderr).count(" commands\n") == 1
    assert outputs_in(project.read("report")) == ["o"]


@pytest.mark.slow
def test_as_mesons_ninja(project, run):
    target = (
        "custom_target(output: 'o', command: ['cp', meson.current_source_dir() / 'secret', 'o'],"
    )
    project.write({"meson.build": f"project('p')\n{target} build_by_default: true)"})
    given = {"options": "--check", "NINJA": str(BIN / "spawnfs-ninja")}
    run(program("meson"), "setup", "build", **given)
    assert "at meson.build:2" in run(program("meson"), "compile", "-Cbuild", code=1, **given).stderr
