"""Standard streams that are paused, closed or full."""

import json
import os
import signal

import pytest

from tests.support.project import eventually


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_paused_reader_holds_the_spawns_back(project, room, flags):
    script = f"touch {room}/$0; yes | head -c 1000000"
    project.write({"s": json.dumps([{"argv": ["sh", "-c", script, str(n)]} for n in range(40)])})
    with project.start("run", "-j2", "--spawn_strategy=local", *flags, "s") as run:
        counts = []

        def is_at_rest():
            counts.append(len(os.listdir(room)))
            return counts[-1] and counts[-50:] == [counts[-1]] * 50

        eventually(is_at_rest)
        assert counts[-1] <= 6
        assert len(run.stdout.read()) >= 40_000_000
    assert run.returncode == 0


def test_a_signal_ends_a_run_whose_reader_has_paused(project):
    script = "yes | head -c 1000000"
    with project.start("run", "--json", "--", "sh", "-c", script, stderr=-2) as run:
        run.stdout.read(1)
        run.terminate()
        assert run.wait(40) == 128 + signal.SIGTERM


def redirected(project, redirection, *arguments):
    return project.cli(*arguments, prefix=["sh", "-c", f'exec "$@" {redirection}', "sh"])


@pytest.mark.parametrize(
    ("closed", "flags"), [(">&-", []), (">&-", ["--json"]), ("2>&-", []), ("<&- >&- 2>&-", [])]
)
def test_closed_streams(alone, closed, flags):
    script = "echo said; echo warned >&2; echo made > out"
    done = redirected(alone, closed, "run", *flags, "-o", "out", "--", "sh", "-c", script)
    assert (done.returncode, alone.read("out")) == (0, "made\n")
    assert redirected(alone, closed, "daemon", "status").returncode == 0
    assert redirected(alone, closed, "run", "--no-such-option").returncode == 125


@pytest.mark.parametrize(
    ("redirection", "arguments", "cause"),
    [
        ("<&-", ["run", "-"], "standard input: it is closed"),
        ("<&-", ["view", "create", "v", "-"], "standard input: it is closed"),
        (">/dev/full", ["run", "--", "echo"], "No space left"),
        ("1</dev/null", ["run", "--json", "--", "true"], "Bad file descriptor"),
        ("2>/dev/full", ["run", "missing.json"], ""),
    ],
)
def test_a_stream_that_is_needed_and_cannot_work(project, redirection, arguments, cause):
    done = redirected(project, redirection, *arguments)
    assert done.returncode == 125 and cause in done.stderr
    assert "Exception" not in done.stderr
