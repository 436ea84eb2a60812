"""A spawn that starts after an edit to an input set sees that edit."""

import dataclasses
import mmap
import os
import subprocess
import time
import uuid

import pytest

from spawnfs import Batch
from spawnfs.base.cancel import Cancel
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.executor import Executor
from spawnfs.execution.planning.plan import plan
from spawnfs.vfs import backing, inotify
from tests.support.routes import WORKERS, mounted, only

SHOW = "cat {0}/f {0}/in/* {1} {2}; ls {0}/in; stat -Lc %a {0}/f"
SET = {"tree": "top/lib", "named": "top/single", "linked": "current/f"}
EDITS = [
    "echo new > top/lib/f",
    "sed -i s/old/new/ top/lib/in/g",
    "echo new > top/lib/in/added",
    "rm top/lib/in/added",
    "chmod 600 top/lib/f",
    "echo new > top/single",
    "echo newer > elsewhere/twin",
    "ln -sfn two current",
    "cp -r top/lib top/next; echo newer > top/next/f; mv top/lib top/last; mv top/next top/lib",
    "cp -r top next; echo newest > next/single; mv top last; mv next top",
]


@pytest.fixture
def w(route):
    names = ["top/lib/f", "top/lib/in/g", "top/lib/in/h", "top/single", "one/f", "two/f"]
    route.write({name: f"old {name}\n" for name in names})
    (route.root / "elsewhere").mkdir()
    os.link(route.root / "top/lib/in/h", route.root / "elsewhere/twin")
    (route.root / "current").symlink_to("one")
    time.sleep(0.03)  # Or nothing that is read of them would be kept.
    return route


def run_between(route, edits, show=SHOW):
    """What each spawn of one batch saw, with an edit before all but the first, and the truth."""
    spawn = dataclasses.replace(route.spawn(show.format(*SET)), input_sets=["set"])
    seen, true, batch = [], [], uuid.uuid4().hex
    with Executor(route.project.options()) as executor:
        tasks = plan(Batch([spawn] * (len(edits) + 1), {"set": SET}), route.root)
        for task, edit in zip(tasks, [lambda: None, *edits], strict=True):
            edit()
            time.sleep(0.02)
            task.layout.inputs.batch = batch
            strategy = executor.strategies.select(task)
            strategy.make(attempt := Attempt.first(task, Cancel()))
            result = attempt.result
            assert result.status == "ok", result
            seen.append((result.stderr if route.name in WORKERS else result.stdout).decode())
            true.append(shell(route, show.format(*SET.values()))())
    return seen, true


def shell(route, script):
    return lambda: subprocess.check_output(script, shell=True, cwd=route.root, text=True)


@pytest.mark.user
def test_each_kind_of_edit_is_seen(w):
    seen, true = run_between(w, [shell(w, each) for each in EDITS])
    assert seen == true
    assert len(set(true)) >= len(EDITS)


@only("fuse-cached", "copy-reuse")
def test_a_write_through_a_mapping_is_seen_once_it_is_closed(w):
    def edit():
        with open(w.root / "top/lib/f", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            mapping[:3] = b"new"

    seen, true = run_between(w, [edit])
    assert seen == true


@only("copy-reuse")
def test_past_the_limit_on_watches_every_spawn_checks(w, monkeypatch):
    monkeypatch.setattr(inotify, "allowance", lambda: 8)
    seen, true = run_between(w, [shell(w, each) for each in EDITS])
    assert seen == true


@only("fuse-cached", "copy-reuse")
def test_so_does_each_where_another_program_serves_the_files(w):
    (w.root / "top").rename(w.root / "far")
    with mounted(w.root / "far", w.root / "top"):
        seen, true = run_between(w, [shell(w, "echo newer > far/lib/in/added")])
    assert seen == true


@only("fuse-cached")
def test_a_mount_between_two_batches_is_not_hidden_by_the_first_ones_watches(w):
    (w.root / "top/lib/late").mkdir()
    w.write({"far/f": "old"})
    show = "cat {}/late/* 2>/dev/null || true"
    run_between(w, [], show)
    with mounted(w.root / "far", w.root / "top/lib/late"):
        seen, _ = run_between(w, [shell(w, "echo new > far/g")], show)
    assert seen == ["old", "oldnew\n"]


@only("copy-reuse")
def test_a_set_is_read_once_while_only_its_neighbours_change(w, monkeypatch):
    listed, listing = [], backing.Resolver.listing
    monkeypatch.setattr(
        backing.Resolver, "listing", lambda *each: listed.append(each[1]) or listing(*each)
    )
    run_between(w, [shell(w, "echo > top/output; echo > beside")] * 3)
    assert listed.count(f"{w.root}/top/lib/in") == 1
