import subprocess

import click
import pytest

from spawnfs.checking.verdict import Finding, Location, Verdict
from spawnfs.cli import flags, gate

INPUT, ORDER, CONFLICT = "undeclared-input", "unordered-input", "conflicting-output"
OUTPUT, UNUSED = "undeclared-output", "unused-input"
HOSTILE = "<script>document.title='x'</script>\"&{0}[a](b) #%\t\n\x1b[2J\udcffé"


def finding(kind=INPUT, output="a.o", path="a.h", line=1, *, top="/p", other="", **fields):
    """Relative paths start at `top`."""
    output, path, other = (f"{top}/{p}" if p[:1] not in "/" else p for p in (output, path, other))
    place = Location(f"{top}/Makefile", line)
    fields = {"advice": "declare {it}", "location": place, "cause": place, **fields}
    return Finding(kind, output, path, other, **fields)


def verdict(*findings, top="/p", clean=(), **fields):
    """The steps of the findings were checked, and so were those in `clean`."""
    checked = sorted({each.output for each in findings} | {f"{top}/{each}" for each in clean})
    fields = {"source_dir": top, "build_dir": top, "other_outputs": [], **fields}
    return Verdict(list(findings), checked=len(checked), checked_outputs=checked, **fields)


def prepared(*arguments):
    """A gate, as a build is about to start."""
    command = click.command()(flags.with_flags(gate.OPTIONS)(lambda **_: None))
    made = gate.Gate("make", command.make_context("make", list(map(str, arguments))).params)
    made.prepare()
    return made


@pytest.fixture
def conclude(capsys, tmp_path, monkeypatch):
    """Passes a verdict through a gate, in an empty directory. `/p/` is cut from the words."""
    monkeypatch.chdir(tmp_path)

    def run(verdict, *arguments, code=0):
        code = prepared(*arguments).conclude(verdict, code)
        said = capsys.readouterr().err.replace("/p/", "")
        return subprocess.CompletedProcess(arguments, code, stderr=said)

    return run
