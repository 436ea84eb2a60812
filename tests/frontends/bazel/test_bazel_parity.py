"""One table of tags and options, under `bazel` and under `spawnfs bazel`."""

import os
import subprocess
import tempfile
import uuid

import pytest

from spawnfs.bench.bazel.offline import runners
from tests.frontends.bazel import last_line, said

PROBE = r"""
can() { name=$1; shift; ("$@") >/dev/null 2>&1 && echo "$name=yes" || echo "$name=no"; }
. %scratch%/outside
can network test "$(readlink /proc/self/ns/net)" = "$NETWORK"
can processes test "$(readlink /proc/self/ns/pid)" = "$PROCESSES"
can hostname test "$(cat /proc/sys/kernel/hostname)" = "$HOSTNAME"
can loopback grep -q 127.0.0.1 /proc/net/fib_trie
can write touch %scratch%/open/file
can write_sources touch "$WORKSPACE/table/open/file"
can secret cat %scratch%/secret/file
can covered cat %scratch%/covered/file
can paired cat %scratch%/point/file
can tmp cat "$IN_TMP"
can undeclared cat table/undeclared
echo "user=$(id -u)"
"""
RULES = """
def _probe(ctx):
    out = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.run_shell(
        inputs = ctx.files._files, outputs = [out], env = {"PATH": "/usr/bin:/bin"},
        command = "sh table/probe.sh > " + out.path, mnemonic = ctx.attr.mnemonic,
        execution_requirements = ctx.attr.requires,
    )
    return DefaultInfo(files = depset([out]))

probe = rule(_probe, attrs = {
    "requires": attr.string_dict(), "mnemonic": attr.string(default = "Probe"),
    "_files": attr.label(default = "//table:files"),
})

def tagged(name, *words, **more):
    native.genrule(
        name = name, srcs = [Label("//table:files")], outs = [name + ".txt"],
        cmd = "sh table/probe.sh > $@", tags = ["-".join(words)] if words else [], **more
    )
"""
HOLD = """
touch %scratch%/open/held.$1; sleep 0.4; ls %scratch%/open | grep -c held > %scratch%/open/saw.$1
sleep 0.1; rm %scratch%/open/held.$1
"""
FILES = {
    "table/probe.sh": PROBE,
    "table/rules.bzl": RULES,
    "table/salt": "",
    "table/undeclared": "",
    "table/open/keep": "",
    "table/BUILD": """
load(":rules.bzl", "probe", "tagged")
filegroup(name = "files", srcs = ["probe.sh", "salt"], visibility = ["//visibility:public"])
tagged("plain")
tagged("offline", "block", "network")
tagged("online", "requires", "network")
tagged("free", "no", "sandbox")
tagged("local", "local")
tagged("kept", "no", "remote")
tagged("root", "requires", "fakeroot")
tagged("property", exec_properties = {"network": "on", "umask": "wrong"})
probe(name = "rule", requires = {"block-network": "1"})
probe(name = "modified", mnemonic = "Modified")
""",
    "stubs/rules_cc/table/BUILD": """
load("@@//table:rules.bzl", "tagged")
tagged("external", "block", "network")
""",
    "apart/hold.sh": HOLD,
    "apart/BUILD": """
load("//:defs.bzl", "script_test")
[
    script_test(name = name + n, body = "sh apart/hold.sh " + n, data = ["hold.sh"], tags = a + b)
    for name, a, second in [
        ("plain", [], []), ("db", ["resources:db:1"], []), ("cpu", ["cpu:2"], []),
        ("exclusive", ["exclusive"], []), ("if_local", ["exclusive-if-local"], []),
        ("mixed", ["resources:disk:1"], ["local"]),
    ]
    for n, b in [("1", []), ("2", second)]
]
""",
}
UNCHECKED = "1 tagged no-sandbox, 1 tagged no-remote, 1 tagged local, 1 as a fake root"
# Each option with what it must change for one target, so that it is known to bite.
ROWS = {
    "defaults": {},
    "old name": {"--noexperimental_sandbox_default_allow_network": "property network=no"},
    "config": {
        "--config=strict": "plain network=no",
        "--sandbox_add_mount_pair=/tmp": "plain tmp=yes",
    },
    "paths": {
        "--modify_execution_info=Modified=+block-network": "modified network=no",
        "--sandbox_writable_path=%scratch%/open": "plain write=yes",
        "--sandbox_writable_path=%workspace%/table/open": "plain write_sources=yes",
        "--sandbox_block_path=%scratch%/secret": "plain secret=no",
        "--sandbox_tmpfs_path=%scratch%/covered": "plain covered=no",
        "--sandbox_add_mount_pair=%scratch%/paired:%scratch%/point": "plain paired=yes",
    },
    "old tmp": {"--noincompatible_sandbox_hermetic_tmp": "plain tmp=yes"},
    "hostname": {"--sandbox_fake_hostname": "plain hostname=no"},
    "username": {"--sandbox_fake_username": "plain user=65534"},
    "no loopback": {"--nosandbox_enable_loopback_device": "offline loopback=no"},
}
ALWAYS = {"offline network=no", "external network=no", "rule network=no", "free write=yes"}
ONLY = {"old tmp": 7, "no loopback": 9}
BAZELS_OWN = ("hostname", "username", "no loopback")


@pytest.fixture(scope="module")
def probed(bazel, major):
    """Builds every probe anew, and gives what each could do."""
    for name in ("open", "secret", "covered", "paired", "point"):
        (bazel.scratch / name).mkdir()
    for name in ("secret", "covered", "paired"):
        (bazel.scratch / name / "file").touch()
    with open(bazel.workspace / ".bazelrc", "a") as rc:
        rc.write(
            "build:strict --config=stricter\nbuild:stricter --sandbox_default_allow_network=0\n"
        )
    repository = "rules_cc" + "+" * (major == 9)
    script = "for n in net pid; do readlink /proc/self/ns/$n; done; cat /proc/sys/kernel/hostname"
    outside = subprocess.check_output(bazel.command("sh", "-c", script), text=True).split()

    def probed(*flags, ours):
        (bazel.workspace / "table/salt").write_text(uuid.uuid4().hex)
        flags = [each.replace("%workspace%", str(bazel.workspace)) for each in flags]
        flags = [each.replace("%scratch%", str(bazel.scratch)) for each in flags]
        done = bazel.run("build", "//table:all", f"@@{repository}//table:all", *flags, ours=ours)
        tops = ["table", f"external/{repository}/table"]
        made = [path for top in tops for path in bazel.workspace.glob(f"bazel-bin/{top}/*.txt")]
        return {f"{path.stem} {word}" for path in made for word in path.read_text().split()}, done

    with tempfile.NamedTemporaryFile(dir="/tmp") as in_tmp:
        names = ["NETWORK", "PROCESSES", "HOSTNAME", "WORKSPACE", "IN_TMP"]
        values = zip(names, [*outside, bazel.workspace, in_tmp.name], strict=True)
        (bazel.scratch / "outside").write_text("".join(f"{k}='{v}'\n" for k, v in values))
        yield probed


@pytest.mark.parametrize("row", ROWS)
def test_an_action_can_do_just_what_it_can_in_bazels_sandbox(probed, major, row):
    if ONLY.get(row, major) != major:
        pytest.skip(f"Bazel {major} has no such option")
    flags = list(ROWS[row])
    (theirs, _), (ours, done) = (probed(*flags, ours=each) for each in (False, True))
    assert ALWAYS.union(ROWS[row].values()) <= theirs
    assert ours == theirs
    if row in BAZELS_OWN:
        assert "remote" not in runners(done.stderr) and flags[0] in said(done)
        assert last_line(done).endswith("11 unchecked (11 in Bazel's sandbox)")
    else:
        assert last_line(done).startswith("no findings in 7 checked actions, and 4 unchecked")
        assert sorted(last_line(done)[:-1].partition("(")[2].split(", ")) == sorted(
            UNCHECKED.split(", ")
        )


def test_an_option_that_a_wrapper_script_adds_holds(bazel, probed):
    wrapper = bazel.workspace.parent / "bin/bazel"
    text = wrapper.read_text()
    try:
        wrapper.write_text(text.replace('"$@"', '"$@" --nosandbox_default_allow_network'))
        assert {"plain network=no", "online network=yes"} <= probed(ours=True)[0]
    finally:
        wrapper.write_text(text)


def test_a_tag_that_is_added_during_a_long_analysis_holds(bazel, probed, major):
    if major != 9:
        pytest.skip("one Bazel is enough for a test that must wait")
    wrapper, build = bazel.workspace.parent / "bin/bazel", bazel.workspace / "table/BUILD"
    texts = {path: path.read_text() for path in (wrapper, build)}
    edit = """grep -q '"plain")' table/BUILD || exit $code; sleep 2
        sed -i 's/"plain")/"plain", "block", "network")/' table/BUILD; exit $code"""
    try:
        build.write_text(texts[build] + "# Bazel loads this again.")
        wrapper.write_text(texts[wrapper].replace(" exec ", " ") + f"code=$?; {edit}")
        assert "plain network=no" in probed(ours=True)[0]
    finally:
        for path, text in texts.items():
            path.write_text(text)


def test_a_tag_holds_from_the_first_build_after_any_edit(bazel, probed):
    """The list of actions is kept from build to build, and plain Bazel may come between."""
    build = bazel.workspace / "table/BUILD"
    text = build.read_text()
    try:
        for is_seen_first_by_plain_bazel in (False, True):
            build.write_text(text)
            for _ in range(2):
                assert "plain network=yes" in probed(ours=True)[0]
            build.write_text(text.replace('("plain")', '("plain", "block", "network")'))
            if is_seen_first_by_plain_bazel:
                probed(ours=False)
            assert "plain network=no" in probed(ours=True)[0]
    finally:
        build.write_text(text)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="Bazel would run one test at a time")
@pytest.mark.parametrize(
    ("name", "flags", "ends"),
    [
        ("db", ["--local_resources=db=1"], "in 2 checked actions"),
        ("cpu", ["--local_resources=cpu=3"], "in 2 checked actions"),
        ("plain", ["--local_resources=cpu=1"], "in 2 checked actions"),
        ("plain", ["--local_test_jobs=1"], "in 2 checked actions"),
        ("plain", ["--jobs=1"], "in 2 checked actions"),
        ("plain", ["--default_test_resources=db=2", "--local_resources=db=3"], "checked actions"),
        ("if_local", [], "in 2 checked actions"),
        ("exclusive", [], "(2 tagged exclusive or no-remote-exec)"),
        ("mixed", ["--local_resources=disk=1"], "(1 sharing a resource, 1 tagged local)"),
    ],
)
def test_tests_that_bazel_keeps_apart_never_meet(bazel, probed, name, flags, ends):
    seen, done = held_at_once(bazel, name, flags)
    assert seen == [1, 1] and last_line(done).endswith(ends)


def test_tests_that_bazel_runs_together_do_meet(bazel, probed):
    (bazel.workspace / "apart/hold.sh").write_text(
        f"cd {bazel.scratch}/open; touch held.$1; echo 2 > saw.$1\n"
        "while [ ! -e held.1 ] || [ ! -e held.2 ]; do sleep 0.05; done\n"
    )
    try:
        flags = ["--local_resources=db=2", "--local_resources=cpu=2", "--test_timeout=60"]
        assert held_at_once(bazel, "db", flags)[0] == [2, 2]
    finally:
        (bazel.workspace / "apart/hold.sh").write_text(
            HOLD.replace("%scratch%", str(bazel.scratch))
        )
        for each in bazel.scratch.glob("open/held.*"):
            each.unlink()


def held_at_once(bazel, name, flags):
    tests = [f"//apart:{name}{n}" for n in "12"]
    flags = ["--jobs=2", *flags, "-t-", f"--sandbox_writable_path={bazel.scratch}/open"]
    done = bazel.run("test", *tests, *flags, ours=True)
    return [int((bazel.scratch / f"open/saw.{n}").read_text()) for n in "12"], done
