"""A JavaScript monorepo: each app is run, bundled or linted with its own part of `node_modules`.

Our packages' versions are fixed, but not their own dependencies', so the report states the counts
of files. `local` is no bare command here: it too looks at each declared input, once in a batch.
"""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from spawnfs import Batch, Spawn
from spawnfs.bench.lab.case import Case
from spawnfs.bench.programs import program
from spawnfs.bench.workloads.fixtures import Fixtures
from spawnfs.bench.workloads.node_modules import NodeModules

_VERSIONS = {
    "@babel/core": "7.26.0", "@babel/preset-env": "7.26.0", "core-js": "3.39.0", "d3": "7.9.0",
    "date-fns": "2.30.0", "esbuild": "0.21.5", "eslint": "8.57.1",
    "eslint-plugin-import": "2.31.0", "eslint-plugin-react": "7.37.2", "express": "4.21.2",
    "lodash": "4.17.21", "lodash-es": "4.17.21", "moment": "2.30.1", "ramda": "0.30.1",
    "rxjs": "7.8.1", "three": "0.160.1", "webpack": "5.97.1",
}  # fmt: skip
_FEWEST, _MOST = 6_000, 15_000
"""Files that a spawn declares."""


class _App(NamedTuple):
    tool: Literal["node", "esbuild", "eslint"]
    packages: Sequence[str]
    """What its source imports. ESLint's plugins are for ESLint."""


_APPS = (
    _App("node", ["express"]),
    _App("esbuild", ["ramda"]),
    _App("eslint", ["express", "eslint-plugin-react"]),
    _App("node", ["date-fns", "rxjs"]),
    _App("esbuild", ["d3", "lodash-es"]),
    _App("node", ["@babel/core", "@babel/preset-env"]),
    _App("eslint", ["ramda", "eslint-plugin-import"]),
    _App("esbuild", ["date-fns", "rxjs"]),
    _App("node", ["core-js", "ramda", "lodash"]),
    _App("eslint", ["moment", "lodash"]),
    _App("esbuild", ["core-js", "three"]),
    _App("node", ["webpack", "moment"]),
    _App("eslint", ["rxjs", "eslint-plugin-import", "eslint-plugin-react"]),
    _App("esbuild", ["express", "moment", "lodash-es"]),
)
_SOURCE = """\
const libraries = [{requires}];
var lines = libraries.map((library) => `${{Object.keys(library).sort()}}\\n`);
require("fs").writeFileSync(process.argv[2], lines.join(""));
"""
_FORMATTER = """\
module.exports = (files) => JSON.stringify(files.map((f) => f.messages.map((m) => m.ruleId)));
"""
_PLUGIN = "eslint-plugin-"


def _spawn(fixtures: Fixtures, name: str, app: _App) -> Spawn:
    """With the app's own files as its inputs."""
    plugins = [each.removeprefix(_PLUGIN) for each in app.packages if each.startswith(_PLUGIN)]
    requires = [f'require("{each}")' for each in app.packages if not each.startswith(_PLUGIN)]
    source = fixtures.write(f"apps/{name}/main.js", _SOURCE.format(requires=", ".join(requires)))
    inputs, output = [source], f"out/{name}"
    # Without these flags, a tool follows a forest's links and loads from outside the sandbox.
    node = [program("node", "nodejs"), "--preserve-symlinks", "--preserve-symlinks-main"]
    if app.tool == "node":
        argv = [*node, source, output]
    elif app.tool == "esbuild":
        flags = ["--bundle", "--minify", "--platform=node", "--preserve-symlinks"]
        argv = [*node, "node_modules/esbuild/bin/esbuild", source, *flags, f"--outfile={output}"]
    else:
        config = {
            "root": True,
            "env": {"node": True, "es2022": True},
            "extends": ["eslint:recommended", *(f"plugin:{each}/recommended" for each in plugins)],
            "settings": {"react": {"version": "18"}},
            "rules": {"no-var": "warn"},
        }
        inputs.append(fixtures.write(f"apps/{name}/.eslintrc.json", json.dumps(config)))
        # The other formats name each file by its absolute path, which differs between designs.
        inputs.append(fixtures.write("rules.js", _FORMATTER))
        flags = ["--format=./rules.js", f"--output-file={output}"]
        argv = [*node, "node_modules/eslint/bin/eslint.js", source, *flags]
    return Spawn(argv, id=name, mnemonic=app.tool, inputs=inputs, outputs=[output])


def _declared(modules: NodeModules, name: str, app: _App) -> list[str]:
    """What the app uses, and then other libraries, as a `package.json` lists more than is used."""
    chance = random.Random(name)
    packages = modules.with_needs([app.tool, *app.packages])
    wanted = chance.randrange(_FEWEST, _MOST)
    for library in chance.sample(list(_VERSIONS), len(_VERSIONS)):
        more = modules.with_needs([*packages, library])
        if modules.count(packages) < wanted and modules.count(more) <= _MOST:
            packages = more
    return packages


def _case(name: str, title: str, fixtures: Fixtures, batch: Batch, inputs: int) -> Case:
    return Case(name, title, fixtures.execroot, lambda _: batch, None, jobs=2, inputs=inputs)


def monorepo(fixtures: Fixtures) -> Iterator[Case]:
    """Below full scale there are fewer apps, and only their packages are installed."""
    chosen = _APPS[: fixtures.scaled(len(_APPS), least=2)]
    apps = {f"{app.tool}-{number}": app for number, app in enumerate(chosen)}
    used = {package for app in chosen for package in (app.tool, *app.packages)}
    modules = NodeModules({p: v for p, v in _VERSIONS.items() if p in used}, fixtures.execroot)
    by_file, by_set, counts = [], [], []
    for name, app in apps.items():
        spawn, packages = _spawn(fixtures, name, app), _declared(modules, name, app)
        files = [path for package in packages for path in modules.files[package]]
        by_file.append(replace(spawn, inputs=[*spawn.inputs, *files]))
        by_set.append(replace(spawn, input_sets=packages))
        counts.append(len(files))
    title = (
        f"Node, esbuild and ESLint, each declaring {min(counts):,} to {max(counts):,} "
        f"of {modules.count(modules.files):,} npm files"
    )
    for form, how, batch in (
        ("files", "file by file", Batch(by_file)),
        ("sets", "as a set for each package", Batch(by_set, modules.files)),
    ):
        yield _case(f"monorepo/{form}", f"{title}, {how}", fixtures, batch, max(counts))
