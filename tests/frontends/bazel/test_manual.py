"""The commands of docs/bazel.md, as they are written there."""

import json

import pytest

from tests.frontends.bazel import example_workspace
from tests.frontends.ninja.conftest import program
from tests.support.manual import blocks, commands
from tests.support.project import Project

PAGE = "docs/bazel.md"
(CLEAN, TEST), WITH_OPTIONS = commands(PAGE)
(RULE,) = blocks(PAGE, "python")
(FINDING,) = blocks(PAGE, "text")
REST = """
platform(name = "host")
script_test(name = "t", body = "true")
"""
LOAD = 'load(":defs.bzl", "script_test")\n'


@pytest.mark.slow
def test_a_finding_is_named_and_mended(typed):
    program("node")
    with example_workspace(9) as bazel:
        workspace = Project(bazel.workspace, None)
        inside = {"enter": bazel.command(), "SPAWNFS_HOME": f"{bazel.scratch}/home"}
        workspace.write({"main.js": "require('./helper.js')", "helper.js": ""})

        workspace.write({"BUILD": LOAD + RULE + REST})
        failed = typed([CLEAN, f"{TEST}  # fails"], **inside)
        assert FINDING in failed.stderr

        mended = RULE.replace('"main.js"', '"main.js", "helper.js"').replace("$<", "main.js")
        workspace.write({"BUILD": LOAD + mended + REST})
        done = typed([CLEAN, *WITH_OPTIONS], **inside)
        assert "1 test passes" in done.stdout and "no findings" in done.stderr
        assert done.stdout.endswith("no action is running or queued\n")
        assert json.loads(workspace.read("findings.sarif"))["runs"][0]["results"] == []
