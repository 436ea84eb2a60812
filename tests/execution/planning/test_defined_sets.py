"""A session's input sets: paid for once, and never stale."""

import collections
import itertools
import mmap
import os
import subprocess
import sys
import time

import pytest

from spawnfs import Options, Session, SpawnfsError
from spawnfs.daemon import wire
from spawnfs.daemon.client import DaemonClient
from spawnfs.execution.planning import defined_sets
from spawnfs.vfs import inotify
from spawnfs.vfs.strict_watch import StrictWatch
from tests.support.project import sh
from tests.support.routes import WORKERS, mounted, only

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux watches a set")

SET = {"lib": "lib", "single": "single", "current/f": "current/f"}
SHOW = "cat lib/f lib/in/* single current/f; ls lib/in; stat -Lc %a lib/f"
EDITS = [
    "echo new > lib/f",
    "echo added > lib/in/added",
    "rm lib/in/g",
    "chmod 600 lib/f",
    "sed -i s/old/new/ single",
    "ln -sfn two current",
    "ln lib/in/h twin; echo through a new link > twin",
    "cp -r lib next; echo next > next/f; mv lib last; mv next lib",
]
KEEPERS = ["fuse-cached", "fuse-direct", "copy-reuse", "local", "sandboxed-worker", "remote"]
"""One route for each thing that keeps what it has read of a set."""


@pytest.fixture
def session(route, monkeypatch):
    # A set that changes this often would go unwatched, and so could not be stale.
    monkeypatch.setattr(defined_sets, "_SPAWNS_TO_PAY", 1)
    names = ["lib/f", "lib/in/g", "lib/in/h", "single", "one/f", "two/f"]
    route.write({name: f"old {name}\n" for name in names})
    (route.root / "current").symlink_to("one")
    time.sleep(0.03)  # Or nothing that is read of them would be kept.
    with Session(route.project.options()) as session:
        session.define_input_set("set", SET)
        yield session


def shell(route, script):
    return subprocess.check_output(script, shell=True, cwd=route.root)


def assert_current(route, session):
    result = session.run(route.spawn(SHOW, input_sets=["set"]))
    assert result.status == "ok", result
    assert (result.stderr if route.name in WORKERS else result.stdout) == shell(route, SHOW)


def test_each_kind_of_edit_is_seen(route, session):
    assert_current(route, session)
    for edit in EDITS:
        shell(route, edit)
        time.sleep(0.02)
        assert_current(route, session)


@only(*KEEPERS)
def test_writes_through_a_mapping_that_stays_open_are_seen(route, session):
    assert_current(route, session)
    with open(route.root / "lib/f", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        for text in (b"one", b"two", b"six"):
            mapping[:3] = text
            assert_current(route, session)


@only("fuse-cached", "copy-reuse")
def test_a_mount_over_a_part_is_seen(route, session):
    route.write({"far/g": "far"})
    (route.root / "lib/late").mkdir()
    spawn = sh("cat lib/late/* || true", input_sets=["set"])
    assert session.run(spawn).stdout == b""
    with mounted(route.root / "far", route.root / "lib/late"):
        assert session.run(spawn).stdout == b"far"
        route.write({"far/g": "unheard"})
        assert session.run(spawn).stdout == b"unheard"
    assert session.run(spawn).stdout == b""


@only("fuse-cached")
def test_past_the_limit_on_watches_each_spawn_checks(route, session, monkeypatch):
    monkeypatch.setattr(inotify, "allowance", lambda: 0)
    test_each_kind_of_edit_is_seen(route, session)


@only(*KEEPERS)
def test_a_file_that_has_gone_is_named_and_may_come_back(route, session):
    assert_current(route, session)
    (route.root / "single").unlink()
    result = session.run(route.spawn(SHOW, input_sets=["set"]))
    assert result.status == "error" and "'single'" in result.error
    route.write({"single": "back\n"})
    assert_current(route, session)


@only("local")
def test_local_leaves_the_execroot_once_that_no_longer_shows_the_set(route, session):
    session.define_input_set("renamed", {"current/f": "one/f"})
    spawn = sh("cat current/f", input_sets=["renamed"])
    assert session.run(spawn).stdout == b"old one/f\n"
    shell(route, "ln -sfn two current")
    assert session.run(spawn).stdout == b"old one/f\n"


@only("fuse-cached")
def test_a_spawn_may_write_into_a_set_as_in_a_batch(route, session):
    assert_current(route, session)
    assert session.run(sh("echo o > lib/in/o", input_sets=["set"], outputs=["lib/in/o"])).outputs
    assert_current(route, session)
    with pytest.raises(SpawnfsError, match="reads its own output 'one/f'"):
        session.run(sh("true", input_sets=["set"], outputs=["one/f"]))


def test_names_and_declarations_are_checked(project, tmp_path):
    (link := tmp_path / "link").symlink_to(project.root)
    with Session(Options(execroot=link, home=project.home)) as session:
        session.define_input_set("s", {"a": {"content": "first"}})
        with pytest.raises(SpawnfsError, match="input set 's' is defined twice"):
            session.define_input_set("s", {"a": {"content": "second"}})
        with pytest.raises(SpawnfsError, match=r"input set 'bad': .*\.\."):
            session.define_input_set("bad", ["../a"])
        for call in (session.run, session.start):
            with pytest.raises(SpawnfsError, match="there is no input set 'bad'"):
                call(sh("true", input_sets=["bad"]))
        assert session.run(sh("cat a", input_sets=["s"])).stdout == b"first"
        link.unlink()
        link.symlink_to(tmp_path)
        with pytest.raises(SpawnfsError, match="the execroot now leads to"):
            session.run(sh("cat a", input_sets=["s"]))


FILES = [f"many/{number // 20}/member-{number}" for number in range(200)]


@pytest.fixture
def looks(monkeypatch):
    """Counts this process's system calls on the set's files and directories, by name."""
    counts = collections.Counter()

    def counted(name, real):
        def call(path, *arguments, **keywords):
            counts[name] += "/execroot/many" in str(path) and "/state/" not in str(path)
            return real(path, *arguments, **keywords)

        return call

    for name in ("stat", "lstat", "open", "listdir", "scandir", "readlink"):
        monkeypatch.setattr(os, name, counted(name, getattr(os, name)))
    return counts


@only("fuse-cached", "symlink-reuse", "local", "remote")
def test_later_spawns_look_at_none_of_a_set_s_files(route, looks):
    route.write(dict.fromkeys(FILES, "x"))
    time.sleep(0.03)
    with Session(route.project.options()) as session:
        session.define_input_set("many", FILES)

        def cost(**fields):
            looks.clear()
            assert session.run(route.spawn("touch o", outputs=["o"], **fields)).status == "ok"
            return looks.total()

        # The second asks whether any file that the first one opened has a writer.
        costs = [cost(input_sets=["many"]) for _ in range(3)]
        cost()  # A spawn with no set must not make anybody forget it.
        costs += [cost(input_sets=["many"]) for _ in range(2)]
    assert costs[0] >= len(FILES) and costs[2:] == [0, 0, 0]


def test_the_daemon_is_sent_a_set_once_and_keeps_one_batch_until_an_edit(alone, monkeypatch):
    alone.using("fuse-cached", "linux-sandbox").write(dict.fromkeys(FILES, "x"))
    time.sleep(0.03)
    sent, call = [], DaemonClient.call
    monkeypatch.setattr(DaemonClient, "call", lambda *each: sent.append(each[1]) or call(*each))
    spawn = sh("cat many/*/*", input_sets=["many"])

    def batches(count):
        start = len(sent)
        assert {len(session.run(spawn).stdout) for _ in range(count)} == {len(FILES)}
        return {each.batch for each in sent[start:] if getattr(each, "sets", None)}

    with Session(alone.options()) as session:
        session.define_input_set("many", FILES)
        (first,) = batches(2)
        requests = alone.status()["requests"]["fuse-cached"]
        assert batches(8) == {first}
        later = alone.status()["requests"]["fuse-cached"]
        assert [later[name] - requests[name] for name in ("lookup", "read")] == [0, 0]
        alone.write({FILES[0]: "y"})
        (second,) = batches(3)
    assert len({None, first, second}) == 3
    assert [type(each) for each in sent if b"member-" in wire.frame(each)] == [wire.DefineSet]


@only("copy")
def test_a_set_that_every_spawn_opens_whole_is_watched_ever_more_rarely(route, monkeypatch):
    route.write(dict.fromkeys(FILES[:80], "x"))
    walks, cover = [], StrictWatch.cover
    monkeypatch.setattr(StrictWatch, "cover", lambda *each: walks.append(1) or cover(*each))
    with Session(route.project.options()) as session:
        session.define_input_set("many", FILES[:80])
        assert {session.run(sh("true", input_sets=["many"])).status for _ in range(16)} == {"ok"}
    assert len(walks) == 3


def test_a_file_that_is_written_without_pause_does_not_hold_a_watch_up(tmp_path):
    watch, heard = inotify.Inotify(), []
    watch.add(str(tmp_path), inotify.ENTRIES)
    (tmp_path / "0").touch()
    for _, name in itertools.islice(watch.events(), 5):
        heard.append(name)
        (tmp_path / str(len(heard))).touch()
    later = [name for _, name in watch.events()]
    watch.close()
    assert (heard, later) == (["0"], ["1"])
