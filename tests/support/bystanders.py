"""A user's files in a home, under names like spawnfs's own."""

import os

import spawnfs
from tests.support.project import Project
from tests.support.routes import fingerprints

SANDBOXES = ["run-2024/notes", "debug-old/notes", "tree-of-life/notes", "run-0123456789abcdef/x"]


BYSTANDERS = [
    "fetched/papers/a.pdf",
    "state/todo",
    *(f"state/sandboxes/{name}" for name in SANDBOXES),
    *(f"state/sandboxes/debug-{n}/notes" for n in range(10)),
    *(f"state/worker-logs/0{n}.log" for n in range(40)),
    *(f"base/spawnfs-{os.geteuid()}/{name}" for name in SANDBOXES),
]


def furnish(home, names=BYSTANDERS):
    """Returns a function that asserts that all of it is as it was."""
    Project(home, home).write({name: name for name in names})
    before = fingerprints(home)

    def check():
        spawnfs.stop_daemon(home=home)
        after = fingerprints(home)
        assert {path: after.get(path) for path in before} == before

    return check
