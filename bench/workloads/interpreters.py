"""Workloads that spend their time finding and loading modules."""

import importlib.util
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from spawnfs import Spawn
from spawnfs.base.errors import UnavailableError
from spawnfs.bench.lab.case import Case
from spawnfs.bench.programs import program, sandboxed_python
from spawnfs.bench.workloads.fixtures import Fixtures

_PACKAGES = ("click", "markdown_it", "mdurl", "pygments", "rich", "typing_extensions")
_PYTHON = """\
import sys
sys.path.insert(0, "site")
import click, rich.console, rich.markdown, rich.progress, rich.traceback
with open(sys.argv[1], "w", encoding="utf-8") as file:
    text = rich.markdown.Markdown("# Imports\\n```c\\nint main(void);\\n```")
    rich.console.Console(file=file, width=60).print(text)
"""
_NODE = """\
const names = ["@npmcli/arborist", "pacote", "semver", "tar"];
const lines = names.map((name) => `${name} ${Object.keys(require(name)).sort()}\\n`);
require("fs").writeFileSync(process.argv[2], lines.join(""));
"""


def _count(*places: Path) -> int:
    return sum(len(files) for place in places for _, _, files in os.walk(place))


def python(fixtures: Fixtures) -> Iterator[Case]:
    """The packages are spawnfs's own dependencies, so they are always at hand."""
    paths = []
    for name in _PACKAGES:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin:
            origin = Path(spec.origin)
            place = origin.parent if spec.submodule_search_locations else origin
            paths.append(fixtures.link(f"site/{place.name}", place))
    argv = [sandboxed_python(), "-I", "-S", "-B", "-c", _PYTHON]
    count = _count(*(fixtures.execroot / path for path in paths))
    title = f"Python imports rich and click, {count:,} files declared"
    yield replace(fixtures.case("python", title, Spawn(argv), paths, 3), inputs=count)


def node(fixtures: Fixtures) -> Iterator[Case]:
    """The `node_modules` is npm's own."""
    runtime = program("node", "nodejs")
    modules = Path(program("npm", "npm")).resolve().parent.parent / "node_modules"
    if not modules.is_dir():
        raise UnavailableError(f"npm has no {modules}", "install the npm that comes with Node.js")
    # A copy, since a distribution's npm links to modules outside its own tree.
    copy = fixtures.execroot / "app/node_modules"
    if not copy.exists():
        shutil.copytree(modules, copy, ignore_dangling_symlinks=True)
    main = fixtures.write("app/main.js", _NODE)
    # Without these flags, Node follows a forest's links and loads from outside the sandbox.
    spawn = Spawn([runtime, "--preserve-symlinks", "--preserve-symlinks-main", main], inputs=[main])
    count = _count(copy)
    title = f"Node loads npm's libraries from a node_modules of {count:,} files"
    yield replace(fixtures.case("node", title, spawn, ["app/node_modules"], 2), inputs=count)
