"""Real Bazel 7 and 9, through `spawnfs bazel` and `spawnfs serve`."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from spawnfs.bench.bazel.offline import runners
from spawnfs.execution.workers import example
from tests.frontends.bazel import example_workspace, outputs
from tests.support.host import PYTHON
from tests.support.narrow_hosts import CONTAINER
from tests.support.project import SPAWNFS, Project, eventually, processes_of, sleep_marker
from tests.support.reapi.servers import Served, free_port

MARKER = sleep_marker()
FILES = {
    "node/main.js": "console.log(require('./undeclared.js'))",
    "node/undeclared.js": "module.exports = 'secret'",
    "node/BUILD": f"""
genrule(name = "node", srcs = ["main.js"], outs = ["o"], cmd = "{shutil.which("node")} $< > $@")
""",
    "odd/é ü.txt": "text",
    "odd/BUILD": f"""
load(":rules.bzl", "bundle")
genrule(name = "names", srcs = glob(["*.txt"]), outs = ["é.out"], cmd = 'cat odd/*.txt > "$@"')
genrule(name = "fails", outs = ["never"], cmd = "echo $$TMPDIR is private >&2; exit 3")
genrule(name = "sleeps", outs = ["late"], cmd = "sleep {MARKER}")
genrule(name = "random", outs = ["uuid"], cmd = "cat /proc/sys/kernel/random/uuid > $@")
bundle(name = "bundled", src = "source", worker = "worker")
""",
    "odd/source": "bundle me",
    "odd/worker": f"#!{PYTHON}\n{Path(example.__file__).read_text()}",
    "odd/rules.bzl": """
def _bundle(ctx):
    out, args = ctx.actions.declare_file("bundle"), ctx.actions.args()
    args.add(ctx.file.src).add(out).use_param_file("@%s", use_always = True)
    ctx.actions.run(
        executable = ctx.file.worker, arguments = [args], inputs = [ctx.file.src], outputs = [out],
        execution_requirements = {"supports-workers": "1", "requires-worker-protocol": "json"},
    )
    return DefaultInfo(files = depset([out]))

_FILE = attr.label(allow_single_file = True)
bundle = rule(_bundle, attrs = {"src": _FILE, "worker": _FILE})
""",
}
TAGGED = {
    "tagged/undeclared": "seen",
    "tagged/macro.bzl": """
def probe(name, tags = []):
    native.genrule(name = name, outs = [name + ".txt"], tags = tags, cmd = '''(
        readlink /proc/self/ns/net
        [ -w $$PROBED ] && echo writes || echo reads
        cat tagged/undeclared 2>/dev/null || echo unseen) > $@''')

def offline(name):
    probe(name, ["block-network"])
""",
    "tagged/BUILD": """
load(":macro.bzl", "probe")
probe("plain")
probe("online", ["requires-network"])
probe("free", ["no-sandbox"])
""",
    "by_macro/BUILD": 'load("//tagged:macro.bzl", "offline")\noffline("offline")\n',
}


@pytest.fixture(scope="module", params=[7, 9])
def bazel(request):
    with example_workspace(request.param) as bazel:
        Project(bazel.workspace, None).write(FILES)
        (bazel.workspace / "odd/worker").chmod(0o755)
        yield bazel


def stored(cache):
    return {path.read_bytes() for path in cache.glob("cas/objects/*/*")}


def test_passes_with_the_outputs_of_a_local_build_and_uploads_no_source(bazel):
    made, targets = [], ["//:all", "//:use_srcdir", "//odd:names"]
    for ours, runner in [(False, "linux-sandbox"), (True, "remote")]:
        bazel.run("clean", ours=ours)
        done = bazel.run("test", *targets, ours=ours)
        assert "1 test passes" in done.stdout and runners(done.stderr) == {runner}
        assert "spawnfs:" not in done.stderr and "WARNING: option" not in done.stderr
        made.append(outputs(bazel))
    assert made[0]["hello"].startswith(b"\x7fELF") and made[0]["tree/void"] is None
    assert made[1] == made[0]

    external = Path(bazel.run("info", "output_base").stdout.strip(), "external")
    lying = [bazel.workspace / "src/hello.c", external / "bazel_tools/tools/test/test-setup.sh"]
    blobs = stored(bazel.scratch / "home/bazel-blobs")
    assert made[0]["hello"] in blobs and blobs.isdisjoint(path.read_bytes() for path in lying)


def test_in_a_container_it_says_what_is_lost_and_still_stops_an_import(bazel):
    start = bazel.command(*CONTAINER, "env", f"SPAWNFS_HOME={bazel.scratch}/narrow", *SPAWNFS)
    arguments = ["test", "-k", "--nocache_test_results", "//:t", "//node"]
    try:
        done = subprocess.run([*start, "bazel", *arguments], capture_output=True, text=True)
    finally:
        subprocess.run([*start, "daemon", "stop"], capture_output=True)
    assert "1 test passes" in done.stdout and done.stderr.count("Cannot find module") == 1
    assert "using landlock-sandbox" in done.stderr and "using copy-reuse" in done.stderr


def test_node_imports_an_undeclared_file_only_in_bazels_own_sandbox(bazel):
    ours = bazel.run("build", "//node", ours=True, check=False)
    assert ours.returncode == 1 and "Cannot find module './undeclared.js'" in ours.stderr
    assert runners(bazel.run("build", "//node").stderr) == {"linux-sandbox"}
    assert outputs(bazel)["node/o"] == b"secret\n"


def test_workers_stay_workers_and_no_result_outlives_clean(bazel):
    made = []
    for _ in range(2):
        bazel.run("clean", ours=True)
        done = bazel.run("build", "//odd:bundled", "//odd:random", ours=True)
        assert runners(done.stderr) == {"worker", "remote"}
        made.append(outputs(bazel))
    assert made[0]["odd/bundle"] == b"bundle me" and made[0]["odd/uuid"] != made[1]["odd/uuid"]


def test_exit_codes_and_output_pass_through(bazel):
    failed = bazel.run("build", "//odd:fails", ours=True, check=False)
    assert failed.returncode == 1 and "/tmp is private" in failed.stderr
    assert bazel.run("build", "--no_such_flag", ours=True, check=False).returncode == 2
    assert bazel.run("run", "//:hello", "--", "--an", "argument", ours=True).stdout
    scratch = f"--test_tmpdir={bazel.scratch}/tests"
    done = bazel.run("test", "--nocache_test_results", scratch, "//:t", ours=True)
    assert runners(done.stderr) == {"remote"}


def test_ctrl_c_ends_the_action(bazel):
    command = bazel.wrapped("build", "//odd:sleeps")
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, process_group=0) as build:
        eventually(lambda: processes_of(MARKER))
        home = f"SPAWNFS_HOME={bazel.scratch}/home"
        listed = subprocess.check_output(["env", home, *SPAWNFS, "actions", "--json"])
        (client,) = [each for each in processes_of("//odd:sleeps") if each.pid != build.pid]
        client.send_signal(signal.SIGINT)
    assert build.returncode == 8 and processes_of(MARKER, patience=10) == []
    action = json.loads(listed)
    assert (action["state"], action["mnemonic"]) == ("running", "Genrule")
    assert action["target"].endswith("//odd:sleeps")


def test_bazels_tags_and_sandbox_options_hold(bazel):
    Project(bazel.workspace, None).write(TAGGED)
    online = subprocess.check_output(bazel.command("readlink", "/proc/self/ns/net")).strip()
    (rc := bazel.scratch / "rc").write_text(
        f"build:strict --nosandbox_default_allow_network --sandbox_writable_path {bazel.scratch}\n"
    )
    (bazel.workspace / "user.bazelrc").write_text(f"import {rc}\n")
    with open(bazel.workspace / ".bazelrc", "a") as file:
        file.write("try-import %workspace%/user.bazelrc\n")

    def seen(*flags):
        for path in paths():
            path.unlink()
        targets = ["//tagged:all", "//by_macro:all", f"--action_env=PROBED={bazel.scratch}"]
        done = bazel.run("build", *flags, *targets, ours=True)
        assert runners(done.stderr) == {"remote"} and "spawnfs:" not in done.stderr
        made = {path.stem: path.read_bytes().split() for path in paths()}
        return {name: (net == online, *rest) for name, (net, *rest) in made.items()}

    def paths():
        return [
            p for top in ("tagged", "by_macro") for p in bazel.workspace.glob(f"bazel-bin/{top}/*")
        ]

    confined, opened = (b"reads", b"unseen"), (b"writes", b"unseen")
    free = (True, b"writes", b"seen")
    assert seen() == {
        "plain": (True, *confined),
        "online": (True, *confined),
        "offline": (False, *confined),
        "free": free,
    }
    assert seen("--config=strict") == {
        "plain": (False, *opened),
        "online": (True, *opened),
        "offline": (False, *opened),
        "free": free,
    }


def test_serve_with_its_printed_lines_compression_and_its_cache(bazel, shared_home):
    project = Project(bazel.workspace, shared_home)
    listen, beside, options = f"unix:{bazel.scratch}/s", [], ["--workspace=.", "--cache_results"]
    if os.geteuid() == 0:  # Only root can join Bazel's network, and stay in its own user namespace.
        listen = f"127.0.0.1:{free_port()}"
        beside = [word for word in bazel.command() if word.startswith(("nsenter", "--net="))]
    with Served(project, listen, bazel.scratch, *options, prefix=beside) as served:
        flags = [line.removeprefix("build ") for line in served.lines]
        flags += ["--remote_cache_compression", "--remote_instance_name=a/b"]
        for runner in ("remote", "remote cache hit"):
            bazel.run("clean")
            done = bazel.run("build", *flags, "//:hello", "//:use_tree", "//odd:bundled")
            assert runner in runners(done.stderr)
            assert (runner == "remote") <= ("worker" in runners(done.stderr))
            assert outputs(bazel)["hello"].startswith(b"\x7fELF")
        assert (bazel.workspace / "src/hello.c").read_bytes() not in stored(served.cache)
