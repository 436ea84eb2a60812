"""What an output replaces, and spawnfs did not make, is kept in the home."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from spawnfs import Session
from spawnfs.staging.outputs.ledger import _RECORD, Ledger, _find
from tests.support.project import Project, sh, snapshot
from tests.support.routes import LANDINGS, fingerprints, only

DAY = 86400


def folders(project):
    return sorted(project.home.glob("replaced/*"))


@pytest.mark.user
def test_a_users_files_are_kept_as_they_were(route, caplog):
    route.write({"src/a": "a", "src/deep/b": "b", "notes": "notes"})
    (route.root / "src/empty").mkdir()
    (route.root / "src/a").chmod(0o600)
    (route.root / "link").symlink_to("notes")
    before = fingerprints(route.root)
    script = "echo new > src/made; echo new > notes; echo new > link"
    result = route.run(script, outputs=["notes", "link"], output_dirs=["src"])
    assert (result.status, sorted(result.details["replaced"])) == ("ok", ["link", "notes", "src"])
    kept = Path(result.details["replaced"]["src"]).parent
    assert (kept.parent.parent, fingerprints(kept)) == (route.project.home / "replaced", before)
    assert kept.parent.stat().st_mode & 0o777 == 0o700
    assert sum(str(kept.parent) in line and "30 days" in line for line in caplog.messages) == 1
    assert (
        "replaced" not in route.run(script, outputs=["notes", "link"], output_dirs=["src"]).details
    )


@only(*LANDINGS)
def test_of_an_earlier_output_only_what_the_user_touched_is_kept(route):
    script = "mkdir d/s d/t; echo 1 > d/s/f; echo 1 > d/s/g; echo 1 > d/t/h"
    route.said(script, output_dirs=["d"])
    route.write({"d/s/f": "edited", "d/mine": "mine"})
    kept = route.run(script, output_dirs=["d"]).details["replaced"]["d"]
    assert snapshot(kept) == {"s": None, "s/f": (b"edited", False), "mine": (b"mine", False)}


def test_so_is_a_file_that_a_program_adds_at_once(project):
    with Session(project.options()) as session:
        session.run(sh("true", output_dirs=["d"]))
        for n in range(30):
            project.write({"d/mine": str(n)})
            kept = session.run(sh("true", output_dirs=["d"])).details["replaced"]["d"]
            assert Path(kept, "mine").read_text() == str(n)


@pytest.mark.parametrize("end", ["exit 3", "exec sleep 60"])
def test_a_failed_command_replaces_only_an_earlier_output(route, end):
    route.said("echo earlier > log", outputs=["log"])
    route.write({"notes": "precious", "d/f": "precious"})
    (route.root / "link").symlink_to("notes")
    script = f"for f in log notes link d/f; do echo partial > $f; done; {end}"
    fields = {"outputs": ["log", "notes", "link"], "output_dirs": ["d"]}
    result = route.run(script, timeout=2 if "sleep" in end else None, **fields)
    assert result.status in ("failed", "timeout")
    assert set(result.outputs) == {"log"} or result.status == "timeout"
    assert list(map(route.read, ["notes", "link", "d/f"])) == ["precious"] * 3


@pytest.mark.parametrize("strategy", ["sandboxed", "local"])
def test_what_cannot_be_kept_is_not_replaced(alone, strategy):
    alone.write({"mine": "mine", "../home/replaced": "in the way"})
    before = fingerprints(alone.root)
    spawn = sh("echo new > new; echo new > mine", outputs=["new", "mine"])
    result = alone.one(spawn, spawn_strategy=[strategy])
    assert (result.status, "cannot be kept in" in result.error) == ("error", True)
    assert fingerprints(alone.root) == before


@pytest.mark.user
def test_a_refusal_takes_back_what_was_kept_for_another_output(alone):
    if os.geteuid() == 0:
        pytest.skip("root can read any directory")
    alone.write({"a": "a", "d/closed/f": "f"})
    (alone.root / "d/closed").chmod(0)
    result = alone.one(sh("echo > a", outputs=["a"], output_dirs=["d"]))
    (alone.root / "d/closed").chmod(0o700)
    assert (result.status, "closed: Permission denied" in result.error) == ("error", True)
    assert (alone.read("a"), alone.read("d/closed/f"), folders(alone)) == ("a", "f", [])


def test_on_another_filesystem_it_is_copied(own_home):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as top:
        project = Project(Path(top), own_home)
        project.write({"d/f": "mine"})
        os.mkfifo(project.root / "d/pipe")
        (project.root / "d/link").symlink_to("f")
        (project.root / "d/f").chmod(0o640)
        was = (project.root / "d/f").stat()
        kept = Path(project.one(sh("true", output_dirs=["d"])).details["replaced"]["d"])
    now = (kept / "f").stat()
    assert (now.st_mode, now.st_mtime_ns) == (was.st_mode, was.st_mtime_ns)
    assert ((kept / "link").read_text(), (kept / "pipe").is_fifo()) == ("mine", True)


def test_one_line_serves_a_run_and_nothing_kept_is_overwritten(alone, host):
    alone.write({str(n): "mine" for n in range(30)})
    batch = [{"argv": ["touch", str(n)], "outputs": [str(n)]} for n in range(30)]
    assert alone.cli("run", "-", stdin=batch).stderr.count("30 days") == 1
    with Session(alone.options()) as session:
        (alone.root / "a").symlink_to(host)
        session.run(sh("rm -f a; echo > a", outputs=["a"]))
        for text in ("first", "second"):
            subprocess.run(["rm", "-r", alone.root / "a"], check=True)
            alone.write({"a/file": text})
            session.run(sh("echo > a/file", outputs=["a/file"]))
    kept = [path.read_text() for path in alone.home.glob("replaced/*/*/a/file")]
    assert (sorted(kept), (host / "file").read_text()) == (["first", "host", "second"], "host")


def test_it_is_kept_for_thirty_days_and_only_that_goes(alone):
    def replace(days_ago):
        alone.write({"o": "mine"})
        os.utime(alone.root / "o", (1, 1))
        place = Path(alone.one(sh("echo > o", outputs=["o"])).details["replaced"]["o"])
        os.utime(place.parents[1], (time.time() - days_ago * DAY,) * 2)
        return place.parents[1]

    recent, _ = replace(29), replace(31)
    (own := alone.home / "replaced/2020").mkdir(0o700)
    os.utime(own, (1, 1))
    alone.output(sh("true"))
    assert folders(alone) == [own, recent]


def test_no_output_may_replace_it(alone):
    alone.home.mkdir()
    result = alone.one(sh("true", output_dirs=["replaced"]), execroot=alone.home)
    assert "overlaps spawnfs's own directory" in result.error


def test_a_record_of_the_last_release_still_marks_an_earlier_output(tmp_path):
    (output := tmp_path / "o").write_text("made")
    with open(tmp_path / "ledger", "w+b") as file:
        key, offset = _find(file.fileno(), str(output))
        status = output.stat()
        os.pwrite(file.fileno(), _RECORD.pack(key, status.st_ino, status.st_mtime_ns), offset)
    assert Ledger(str(tmp_path / "ledger")).made(str(output))
