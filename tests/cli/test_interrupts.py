"""Ctrl-C ends each command even if it comes at a moment when Python would drop an exception."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from spawnfs.vfs.mounting import unmount
from tests.support.host import mounts_under

# Runs before the command's own script, and sends one SIGINT when `moment` comes.
PREAMBLE = """
import _signal, sys
class Finaliser:
    def __del__(self):
        _signal.raise_signal(_signal.SIGINT)
class Swallower:
    def __init__(self):
        try:
            _signal.raise_signal(_signal.SIGINT)
        except BaseException:
            pass
pending = [{how}]
def hook(event, arguments):
    if pending and {moment}:
        pending.pop()()
sys.addaudithook(hook)
class Finder:
    @staticmethod
    def find_spec(name, *_):
        hook("find", [name])
sys.meta_path.insert(0, Finder)
"""
# What a command must load to get to its first line.
UNAVOIDABLE = {
    "spawnfs": "cli base base.interrupts",
    "sandboxfs": "frontends frontends.sandboxfs frontends.sandboxfs.command base base.interrupts",
    "spawnfs-runner": (
        "frontends frontends.reapi frontends.reapi.runner frontends.reapi.runner.command"
    ),
    "spawnfs.daemon": "daemon daemon.__main__ base base.interrupts",
    "spawnfs.host_process": "host_process base base.interrupts",
}


def importing(module):
    return f"event == 'find' and arguments[0] == {module!r}"


def first_import(program):
    allowed = [f"spawnfs.{name}" for name in UNAVOIDABLE[program].split()]
    return f"event == 'find' and 'spawnfs' in sys.modules and arguments[0] not in {allowed}"


@pytest.fixture
def interrupt(tmp_path, own_home):
    def interrupt(program, *arguments, moment, how="Finaliser"):
        code = PREAMBLE.format(moment=moment, how=how)
        if "." in program:
            code += f"import runpy; runpy.run_module({program!r}, run_name='__main__')"
        else:
            code += (Path(sys.executable).parent / program).read_text()
        return subprocess.run(
            [sys.executable, "-c", code, *arguments],
            env={**os.environ, "SPAWNFS_HOME": str(own_home)},
            # A shell starts a job in the background, such as this suite, with SIGINT ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            cwd=tmp_path,
            input="",
            capture_output=True,
            text=True,
            timeout=20,
        )

    return interrupt


@pytest.mark.parametrize(
    "moment", [first_import("sandboxfs"), importing("msgspec")], ids=["1", "2"]
)
def test_sandboxfs_dies_before_it_mounts(interrupt, tmp_path, moment):
    (tmp_path / "mount").mkdir()
    try:
        done = interrupt("sandboxfs", "mount", moment=moment)
        assert (done.returncode, done.stderr) == (-signal.SIGINT, "")
        assert mounts_under(tmp_path) == []
    finally:
        unmount(str(tmp_path / "mount"))


@pytest.mark.parametrize(
    "command",
    ["spawnfs --version", "spawnfs-runner --host=no", "spawnfs.daemon", "spawnfs.host_process"],
)
def test_the_other_programs_die_in_their_first_import(interrupt, command):
    program, *arguments = command.split()
    done = interrupt(program, *arguments, moment=first_import(program))
    assert (done.returncode, done.stdout, done.stderr) == (-signal.SIGINT, "", "")


@pytest.mark.parametrize(
    ("moment", "how"),
    [
        (importing("click"), "Finaliser"),
        (importing("click"), "Swallower"),
        ("event == 'open' and str(arguments[0]).endswith('spawns.json')", "Finaliser"),
    ],
    ids=["finaliser-in-import", "swallowed-in-import", "finaliser"],
)
def test_spawnfs_unwinds_once_it_has_loaded(interrupt, tmp_path, moment, how):
    (tmp_path / "spawns.json").write_text("[]")
    done = interrupt("spawnfs", "run", "spawns.json", moment=moment, how=how)
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, "spawnfs: interrupted\n")
