"""The exit code, and the files that reports go to."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from spawnfs.base.errors import InputError
from spawnfs.checking.verdict import Unchecked
from spawnfs.cli.messages import REFUSED
from tests.checking.reports.conftest import INPUT, ORDER, OUTPUT, UNUSED, finding, prepared, verdict
from tests.frontends.ninja.conftest import tree  # noqa: F401

WRITERS = ("--report", "--sarif", "--html", "--write_baseline")


def test_which_findings_fail(conclude):
    for kind, arguments, code in [
        (INPUT, "", 0),
        (OUTPUT, "--check", 1),
        (INPUT, f"--fail_on {ORDER},{INPUT}", 1),
        (INPUT, f"--fail_on {INPUT} --fail_on {ORDER}", 1),
        (OUTPUT, f"--check --fail_on {INPUT}", 0),
        (UNUSED, "--check --unused", 0),
        (UNUSED, f"--fail_on {UNUSED}", 1),
    ]:
        assert conclude(verdict(finding(kind)), *arguments.split()).returncode == code, arguments
    unchecked = verdict(unchecked=[Unchecked("/p/a", "why")])
    assert conclude(unchecked, "--fail_on", INPUT).returncode == 1
    assert conclude(unchecked, "--check", code=2).returncode == 2


def test_what_the_options_ask_of_a_build():
    assert prepared("--fail_on", UNUSED).finds_unused
    assert not prepared("--fail_on", INPUT).finds_unused
    assert prepared("--fail_on", INPUT).wants_a_verdict and not prepared().wants_a_verdict


@pytest.mark.parametrize("kinds", ["stale", "", f"{INPUT},"])
def test_an_unknown_kind_is_refused(kinds):
    with pytest.raises(InputError, match=f"unknown kind .*{INPUT}, {ORDER}.*{UNUSED}"):
        prepared("--fail_on", kinds)


def test_a_file_that_cannot_be_written_is_refused_and_nothing_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old").write_text("spawnfs-baseline 1\n")
    os.symlink("none/r", "dangling")
    os.link("old", "alias")
    for option in WRITERS:
        other = "--sarif" if option == "--report" else "--report"
        for path, why in {
            "none/r": "No such file",
            "dangling": "No such file",
            ".": "Is a directory",
            "old/r": "Not a directory",
            "x" * 300: "too long",
            "": "needs the name",
            "alias": "name the same file",
        }.items():
            with pytest.raises(InputError, match=why):
                prepared(other, "old", option, path)
    for arguments in ("--html new --sarif ./new", "--baseline old --report old"):
        with pytest.raises(InputError, match="name the same file"):
            prepared(*arguments.split())
    assert sorted(os.listdir()) == ["alias", "dangling", "old"]
    assert Path("old").read_text() == "spawnfs-baseline 1\n"


def test_reports_may_share_a_device(conclude):
    assert conclude(verdict(), *(f"{each}=/dev/null" for each in WRITERS)).returncode == 0


def test_a_directory_that_the_build_removes(tmp_path, capsys, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    gate = prepared("--report", "r", "--html", tmp_path / "page")
    (tmp_path / "out").rmdir()
    assert gate.conclude(verdict(finding()), 0) == REFUSED
    said = capsys.readouterr().err
    assert "1 finding" in said and "report to r: its directory was removed during" in said
    assert (tmp_path / "page").exists()


def test_no_format_is_imported_before_the_build():
    script = "import sys, spawnfs.cli.gate; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [each for each in modules if ".reports." in each] == [
        "spawnfs.checking.reports.destinations"
    ]


def test_a_team_adopts_the_check(tree):  # noqa: F811
    known = tree.root / "known"
    tree.write({"x": "", "known": "=======\n"})
    tree.edges({f"{name}:": f"cat ../x > {name}" for name in ("mended", "deleted", "later")})
    assert tree.project.cli("ninja", "-Cbuild", "--baseline", known, env=tree.env).returncode == 125
    assert not (tree.build / "mended").exists()
    known.unlink()
    tree.ours("--write_baseline", known)

    tree.build = tree.root / "elsewhere"
    tree.edges({"mended: ../x": "cat ../x > mended", "later:": "cat ../x > later"})
    said = tree.ours("--check", "--baseline", known, "--write_baseline", known, "mended").stderr
    assert "mended: 2 findings" in said and "1 kept" in said

    log = tree.root / "log"
    log.write_text("earlier\n")
    arguments = ["-Celsewhere", "--quiet", "--check", "--baseline=known", "--report=/dev/stdout"]
    with log.open("a") as file:
        assert tree.project.cli("ninja", *arguments, env=tree.env, stdout=file).returncode == 0
    before, brace, rest = log.read_text().partition("{")
    assert before.startswith("earlier\n")
    assert [each["known"] for each in json.loads(brace + rest)["findings"]] == [True]
