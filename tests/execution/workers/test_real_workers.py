"""The example, and a worker made with someone else's library, against one process per spawn."""

import dataclasses
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from spawnfs import Spawn
from spawnfs.bench.workloads.bundling import bundling
from tests.execution.workers.spawns import pid
from tests.support.host import unavailable
from tests.support.project import snapshot

PACKAGE = "@bazel/worker@5.8.1"
SHOUT = """
const fs = require("fs"), worker = require("@bazel/worker");
function build([source, output], inputs) {
  if (inputs && !inputs[source]) throw new Error("no digest for " + source);
  fs.writeFileSync(output, fs.readFileSync(source, "utf8").toUpperCase());
  return true;
}
if (worker.runAsWorker(process.argv)) worker.runWorkerLoop(build);
else build(fs.readFileSync(process.argv[2].slice(1), "utf8").split("\\n"));
"""


def outputs_of(project, spawns, **options):
    shutil.rmtree(project.root / "out", ignore_errors=True)
    results = project.run(spawns, **options)
    assert {result.status for result in results} == {"ok"}, results
    return snapshot(project.root / "out"), results


@pytest.mark.user
@pytest.mark.parametrize("multiplex", [False, True])
@pytest.mark.parametrize("sandboxed", [False, True])
def test_the_example_gives_what_a_process_gives(project, multiplex, sandboxed):
    batch = bundling(project.root, count=4, startup=0, multiplex=multiplex)
    used = set()
    for word in ("first", "other"):
        project.write({"include/0.txt": f"{word}\n"})
        expected, _ = outputs_of(project, batch, spawn_strategy=["sandboxed"])
        made, results = outputs_of(project, batch, worker_sandboxing=sandboxed, jobs=2)
        assert made == expected and len(made) == 4 and word.encode() in made["0.txt"][0]
        used.update(map(pid, results))
    assert len(used) <= (1 if multiplex else 2)


@pytest.fixture(scope="module")
def node_modules():
    if not (shutil.which("node") and shutil.which("npm")):
        unavailable("node and npm are not on PATH")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spawnfs-tests"
    prefix = cache / PACKAGE.replace("/", "-")
    prefix.mkdir(parents=True, exist_ok=True)
    with open(prefix / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            quiet = ["--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts"]
            command = ["npm", "install", *quiet, "--prefix", str(prefix), PACKAGE]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                unavailable(f"npm cannot install {PACKAGE}: {done.stderr[-500:]}")
            (prefix / "installed").touch()
    return prefix / "node_modules"


@pytest.mark.parametrize("sandboxed", [False, True])
def test_a_worker_made_with_bazels_npm_package(project, node_modules, sandboxed):
    project.write({"shout.js": SHOUT, **{f"{n}.txt": f"text {n}" for n in range(3)}})
    shutil.copytree(node_modules, project.root / "node_modules")
    project.write({f"{n}.flags": f"{n}.txt\nout/{n}" for n in range(3)})
    spawns = [
        Spawn(
            [shutil.which("node"), "shout.js", f"@{n}.flags"],
            inputs=["shout.js", "node_modules", f"{n}.txt", f"{n}.flags"],
            tools=["shout.js", "node_modules"],
            outputs=[f"out/{n}"],
            requirements={"supports-workers": "1"},
        )
        for n in range(3)
    ]
    expected, _ = outputs_of(project, spawns, spawn_strategy=["sandboxed"])
    made, results = outputs_of(project, spawns, worker_sandboxing=sandboxed, jobs=1)
    assert made == expected and made["2"][0] == b"TEXT 2"
    undeclared = dataclasses.replace(spawns[2], inputs=["shout.js", "node_modules", "2.flags"])
    failed = project.one(undeclared, worker_sandboxing=sandboxed)
    assert failed.exit_code == 1 and b"no digest for 2.txt" in failed.stderr
    assert set(map(pid, results)) == {pid(failed)}
