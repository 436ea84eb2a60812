import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from spawnfs.checking.verdict import Location
from tests.support.host import unavailable
from tests.support.project import snapshot

RULES = "rule sh\n  command = $cmd\n  description = $out\n"
CC = """
rule cc
  command = gcc -I. -I../system $flags -MD -MF $out.d -c $in -o $out
  description = $out
  depfile = $out.d
  deps = gcc
"""
# For a project that is not about its toolchain: CMake takes the compiler on trust, untried.
QUICK_CMAKE = ("-GNinja", "-DCMAKE_C_COMPILER_FORCED=1")
NEWEST = Path(sys.prefix, "bin/ninja")
INPUT, ORDER = "undeclared-input", "unordered-input"
OUTPUT, CONFLICT = "undeclared-output", "conflicting-output"


def program(name):
    return shutil.which(name, path="/usr/local/bin:/usr/bin:/bin") or unavailable(f"needs {name}")


def marked(top, marker):
    """The one line of a generator's files that has `  # marker` at its end."""
    patterns = ("CMakeLists.txt", "*.cmake", "meson.build", "BUILD.gn")
    (place,) = (
        Location(str(path), number)
        for pattern in patterns
        for path in top.rglob(pattern)
        for number, line in enumerate(path.read_bytes().splitlines(), 1)
        if line.endswith(f"  # {marker}".encode()) and not path.is_relative_to(top / "build")
    )
    return place


def newest_ninja():
    return NEWEST if NEWEST.exists() else unavailable("needs the `ninja` package from PyPI")


class Tree:
    """Sources in the project's root, and a build directory."""

    tool = "ninja"

    def __init__(self, project, ninja):
        self.project, self.root, self.write = project, project.root, project.write
        self.build = self.root / "build"
        self.ninja = str(ninja)
        self.prefix = ()
        """How to start spawnfs."""
        self.env = {"PATH": f"{Path(ninja).parent}:/usr/bin:/bin", "NINJA_STATUS": "> "}

    def manifest(self, text):
        self.build.mkdir(parents=True, exist_ok=True)
        (self.build / "build.ninja").write_text(RULES + textwrap.dedent(text))

    def edges(self, edges):
        """Maps `outputs: inputs` to a command."""
        lines = (
            f"build {line.replace(':', ': sh', 1)}\n  cmd = {command}\n"
            for line, command in edges.items()
        )
        self.manifest("".join(lines))

    def read(self, name):
        return (self.build / name).read_text()

    def contents(self):
        """Of the sources and the build directory, less Ninja's logs, which hold times."""
        found = {
            **snapshot(self.root),
            **{f"build:{p}": v for p, v in snapshot(self.build).items()},
        }
        return {path: each for path, each in found.items() if ".ninja_" not in path}

    def edit(self, name, text):
        time.sleep(0.02)  # Past the tick in which the outputs were stamped.
        self.write({name: text})

    def run(self, *argv, **how):
        how = {"cwd": self.root, "env": {**os.environ, **self.env}, **how}
        done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **how)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def plain(self, *arguments):
        """What plain Ninja ran."""
        return _ran(self.run(self.ninja, "-C", self.build, *arguments).stdout)

    def ours(self, *arguments, code=0, env=None, **how):
        """With `ran`, `findings` as (kind, output, path), each one's `advice`, and `unchecked`
        outputs with their reasons. Paths are relative to the build directory."""
        report = self.root.with_name("report.json")
        done = self.project.cli(
            self.tool, "-C", self.build, "--report", report, *arguments,
            env={**self.env, **(env or {})}, prefix=self.prefix, **how,
        )  # fmt: skip
        assert done.returncode == code, done.stdout + done.stderr
        document = json.loads(report.read_text())
        assert (document["format"], document["version"]) == (f"spawnfs-{self.tool}", 1)
        done.ran, done.findings = _ran(done.stdout), []
        for each in document["findings"]:
            paths = [each["output"], each["path"]]
            assert all(map(os.path.isabs, paths))
            done.findings.append((each["kind"], *(os.path.relpath(p, self.build) for p in paths)))
        done.advice = [each["advice"] for each in document["findings"]]
        places = [each["location"] for each in document["findings"]]
        done.places = [f"{os.path.relpath(p['file'], self.root)}:{p['line']}" for p in places]
        done.unchecked = {
            os.path.relpath(each["output"], self.build): each["reason"]
            for each in document["unchecked"]
        }
        return done


def _ran(output):
    return sorted(line[2:] for line in output.splitlines() if line.startswith("> "))


@pytest.fixture
def tree(project):
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    return Tree(project, program("ninja"))


@pytest.fixture(params=["the system's", "1.13 or later"])
def either(request, tree):
    """The two write different logs. Debian 12 and Ubuntu 24.04 have 1.11."""
    if request.param == "the system's":
        return tree
    return Tree(tree.project, newest_ninja())
