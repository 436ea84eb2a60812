"""Spawns for the test worker, `tool.py`."""

from pathlib import Path

import psutil

from spawnfs import Spawn
from tests.support.host import PYTHON

BARE_PYTHON = [PYTHON, "-I", "-S"]
TOOL = Path(__file__).with_name("tool.py")
MULTIPLEX = ["multiplex-workers", "multiplex-sandboxing"]


def install(project):
    project.write({"tool.py": TOOL.read_bytes()})
    return project


def request(script, *supports, protocol="proto", inputs=(), flags=(), require=(), **fields):
    given = inputs if isinstance(inputs, dict) else {path: path for path in inputs}
    return Spawn(
        [*BARE_PYTHON, "tool.py", f"--{protocol}", *flags, "@flags"],
        inputs={"tool.py": "tool.py", "flags": {"content": script}, **given},
        requirements={
            "requires-worker-protocol": protocol,
            **{f"supports-{feature}": "1" for feature in supports or ["workers"]},
            **dict.fromkeys(require, ""),
        },
        **fields,
    )


def meeting(directory, name, count):
    """Shell that goes on only once `count` requests are under way together."""
    enough = f"[ $(ls {directory} | wc -l) -ge {count} ]"
    return f"touch {directory}/{name}; until {enough}; do sleep 0.01; done"


def pid(result):
    assert result.strategy == "worker", result
    return result.details["worker"]["pid"]


def said(result):
    assert result.status == "ok", result
    return result.stderr.decode()


def is_gone(process_id):
    return not psutil.pid_exists(process_id)
