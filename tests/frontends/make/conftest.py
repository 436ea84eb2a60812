import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from spawnfs.base.errors import UnavailableError
from spawnfs.bench.programs import from_conda
from tests.frontends.ninja.conftest import Tree, program
from tests.support.host import unavailable


def newest_make():
    """Debian 12 and Ubuntu 24.04 have 4.3."""
    try:
        return from_conda("make", "4.4.1", "make") / "bin/make"
    except UnavailableError as error:
        unavailable(str(error))


class MakeTree(Tree):
    """A project that is built among its sources."""

    tool = "make"

    def __init__(self, project, make):
        super().__init__(project, make)
        self.build, self.make = self.root, str(make)
        self.env = {"PATH": f"{Path(make).parent}:/usr/bin:/bin"}

    def makefiles(self, files):
        """Four spaces at the start of a line stand for a tab."""
        files = {"Makefile": files} if isinstance(files, str) else files
        tabbed = (
            re.sub(r"(?m)^    ", "\t", textwrap.dedent(text).lstrip()) for text in files.values()
        )
        self.write(dict(zip(files, tabbed, strict=True)))
        for name in (each for each in files if each.endswith(".sh")):
            (self.root / name).chmod(0o755)

    def sources(self, names):
        self.write({name: f"{name}\n" for name in names.split()})

    def plain(self, *arguments, **how):
        env = {**os.environ, **self.env, "SPAWNFS_HOME": str(self.project.home)}
        return subprocess.run(
            [*self.prefix, "make", "-C", self.build, *map(str, arguments)], cwd=self.root, env=env,
            capture_output=True, text=True, input="", **how,
        )  # fmt: skip

    def as_under_make(self, *arguments, **how):
        """Builds twice from the same start. Returns our run, once it is shown to equal Make's."""
        start = shutil.copytree(self.root, self.root.with_name("start"), symlinks=True)
        plain, theirs = self.plain(*arguments, **how), self.contents()
        shutil.rmtree(self.root)
        start.rename(self.root)
        done = self.ours(*arguments, code=plain.returncode % 256, **how)
        assert (self.contents(), done.stdout) == (theirs, plain.stdout)
        assert re.split(r"(?m)^spawnfs: ", done.stderr)[0] == plain.stderr
        return done


@pytest.fixture
def tree(project):
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    return MakeTree(project, program("make"))


@pytest.fixture
def newest(tree):
    return MakeTree(tree.project, newest_make())


@pytest.fixture(params=["tree", pytest.param("newest", marks=pytest.mark.root)])
def either(request):
    return request.getfixturevalue(request.param)
