"""The commands of docs/checking.md, as they are written there."""

import json
import re

import pytest

from spawnfs.checking.reports.baseline_file import load
from tests.frontends.ninja.conftest import program
from tests.support.manual import blocks, commands

PAGE = "docs/checking.md"
MAKE, NINJA, GATE, ONE_WORD, REPORTS = commands(PAGE)
FINDING, BASELINE = blocks(PAGE, "text")
(WORKFLOW,) = blocks(PAGE, "yaml")
(REPORT,) = blocks(PAGE, "json")
FILES = {
    "a.c": '#include "a.h"\n',
    "a.h": "",
    "Makefile": "a.o: a.c\n\tcc -c a.c\n",
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.16)
        project(p NONE)
        add_custom_command(OUTPUT copy COMMAND cp ${CMAKE_SOURCE_DIR}/a.h copy)
        add_custom_target(all_of_it ALL DEPENDS copy)
    """,
}


@pytest.fixture(autouse=True)
def _sources(project):
    project.write(FILES)


def test_make(typed):
    assert typed(MAKE).stderr == FINDING
    assert "'a.o' is up to date" in typed(["touch a.h", "make"], LC_ALL="C").stdout


def test_ninja(typed):
    program("cmake")
    assert "undeclared-input: build/copy reads a.h" in typed(NINJA).stderr


def test_the_gate(typed, project):
    (in_ci,) = re.findall(r"- run: (spawnfs .*)", WORKFLOW)
    done = typed([*GATE, in_ci])
    assert done.stderr.endswith("no findings in 1 command; 1 known from the baseline\n")
    assert '"2.1.0"' in project.read("findings.sarif")
    project.write({"a.c": '#include "a.h"\n#include "b.h"\n', "b.h": ""})
    assert "a.o reads b.h" in typed([f"{in_ci}  # fails"]).stderr


def test_as_cmakes_program(typed, project):
    program("cmake")
    typed(ONE_WORD)
    (finding,) = json.loads(project.read("findings.json"))["findings"]
    assert finding["path"] == f"{project.root}/a.h"


def test_the_reports(typed, project):
    typed(REPORTS)
    written = json.loads(project.read("findings.json").replace(str(project.root), "/p"))
    written["findings"][0]["advice"] = "..."
    assert written == json.loads(REPORT) | {"unchecked": [], "mended": []}
    assert "a.h" in project.read("findings.sarif") and "a.h" in project.read("findings.html")


def test_the_baseline_can_be_read(project):
    project.write({"baseline": BASELINE})
    assert len(load(f"{project.root}/baseline").entries) == 2
