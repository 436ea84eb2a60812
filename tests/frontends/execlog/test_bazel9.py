"""Logs that real Bazel 9 wrote replay with the output digests that they record."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from tests.frontends.bazel import example_workspace
from tests.support.project import snapshot

RULES = """
def _odd(ctx):
    alias = ctx.actions.declare_file("alias.txt")
    ctx.actions.symlink(output = alias, target_file = ctx.file.made)
    exe = ctx.actions.declare_file("odd.sh")
    script = '#!/bin/sh\\ncd "$0".runfiles; find -L . -type f | sort | xargs cksum'
    ctx.actions.write(exe, script, is_executable = True)
    runfiles = ctx.runfiles(
        files = [alias] + ctx.files.data,
        symlinks = {"renamed": ctx.file.made},
        root_symlinks = {"top/renamed": ctx.file.made},
    )
    return DefaultInfo(executable = exe, runfiles = runfiles)

odd = rule(_odd, executable = True, attrs = {
    "made": attr.label(allow_single_file = True),
    "data": attr.label_list(allow_files = True),
})
"""
TARGETS = """
odd(name = "odd", made = ":gen", data = [":tree", "@bazel_tools//tools/genrule:genrule-setup.sh"])
use(name = "use_odd", tools = [":odd"], cmd = '"$1"')
use(name = "use_names", srcs = ["é", "Ã©"], cmd = 'cat "$@"')
filegroup(name = "many", srcs = glob(["many/*"]))
[use(name = "many%d" % n, srcs = [":many"], cmd = 'cat "$@"') for n in range(3)]
"""
FORMATS = ["json", "compact"]


@pytest.fixture(scope="module")
def built():
    """The execroot, and the directory that holds a log in each format."""
    with example_workspace(9) as bazel:
        top = bazel.workspace
        (top / "odd.bzl").write_text(RULES)
        (top / "BUILD").write_text(
            f'load(":odd.bzl", "odd")\n{(top / "BUILD").read_text()}{TARGETS}'
        )
        # The second is a real name that looks like the first, misspelled.
        (top / "é").write_text("1")
        (top / "Ã©").write_text("2")
        (top / "many").mkdir()
        for number in range(40):
            (top / f"many/é{number}").write_text(f"{number}\n")
        for name in FORMATS:
            bazel.run("clean")
            flag = f"--execution_log_{name}_file={bazel.scratch}/{name}"
            bazel.run("test", "//:all", "//:use_srcdir", flag)
        yield Path(bazel.run("info", "execution_root").stdout.strip()), bazel.scratch


def recorded_digests(log):
    """Read apart from the importer. A test's XML report holds its duration, so it never repeats."""
    spawns = json.loads("[" + log.read_text().replace("\n}{", "\n},{") + "]")
    return {
        output["path"]: output.get("symlinkTargetPath") or output["digest"]["hash"]
        for spawn in spawns
        for output in spawn["actualOutputs"]
        if not output["path"].endswith("test.xml")
    }


def digest(path):
    if path.is_symlink():
        return str(path.readlink())
    return hashlib.sha256(path.read_bytes()).hexdigest()


def replay(project, built, name):
    execroot, logs = built
    before = snapshot(execroot)
    done = project.cli("import-execlog", logs / name, "--execroot", execroot, "-o", "spawns.json")
    assert done.returncode == 0, done.stderr
    ran = project.needs("copy", "linux-sandbox").cli("run", "--json", "spawns.json")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    expected = recorded_digests(logs / "json")
    assert len(expected) >= 14
    assert {path: digest(project.root / path) for path in expected} == expected
    assert snapshot(execroot) == before
    return done.stderr


@pytest.mark.parametrize("name", FORMATS)
def test_replay_has_the_recorded_digests(project, built, name):
    assert "every input matches" in replay(project, built, name)
    document = json.loads(project.read("spawns.json"))
    (shared,) = [key for key, inputs in document["input_sets"].items() if "many/é7" in inputs]
    assert len(document["input_sets"][shared]) == 40
    assert sum(shared in spawn.get("input_sets", ()) for spawn in document["spawns"]) == 3


def test_both_formats_give_the_same_inputs(project, built):
    def inputs(name):
        done = project.cli("import-execlog", built[1] / name, "--execroot", built[0])
        document = json.loads(done.stdout)
        return {
            tuple(spawn.get("outputs", ())): {
                path
                for part in [spawn.get("inputs", ())]
                + [document["input_sets"][each] for each in spawn.get("input_sets", ())]
                for path in part
            }
            for spawn in document["spawns"]
            if spawn["mnemonic"] != "TestRunner"
        }

    assert inputs("json") == inputs("compact")


@pytest.mark.parametrize("name", FORMATS)
def test_replay_needs_no_runfiles_trees_on_disk(project, built, name):
    for tree in built[0].glob("bazel-out/*/bin/*.runfiles"):
        if name == "compact" or tree.name != "odd.sh.runfiles":
            tree.rename(f"{tree}.away")
    try:
        assert "every input matches" in replay(project, built, name)
    finally:
        for tree in built[0].glob("bazel-out/*/bin/*.away"):
            tree.rename(str(tree).removesuffix(".away"))


@pytest.mark.parametrize("name", FORMATS)
def test_changed_inputs_are_named(project, built, name, tmp_path):
    copy = shutil.copytree(built[0], tmp_path / "copy", ignore_dangling_symlinks=True)
    source = copy / "src/inc/hello.h"
    source.write_text(source.read_text().swapcase())
    (copy / "data/sp ace.txt").unlink()
    done = project.cli("import-execlog", built[1] / name, "--execroot", copy, "--strict")
    assert done.returncode == 1
    assert [line.split(None, 1) for line in done.stderr.splitlines() if line[0] == " "] == [
        ["missing", "data/sp ace.txt"],
        ["changed", "src/inc/hello.h"],
    ]
