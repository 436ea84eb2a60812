"""Real Bazel 7 and 9, through `spawnfs bazel` and `spawnfs serve`."""

import contextlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import psutil

from spawnfs.bench.bazel.offline import runners
from spawnfs.execution.workers import example
from tests.frontends.bazel import last_line, outputs, said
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
load("//:defs.bzl", "script_binary")
load(":rules.bzl", "bundle")
genrule(name = "names", srcs = glob(["*.txt"]), outs = ["é.out"], cmd = 'cat odd/*.txt > "$@"')
genrule(name = "fails", outs = ["never"], cmd = "echo $$TMPDIR is private >&2; exit 3")
genrule(name = "sleeps", outs = ["late"], cmd = "sleep {MARKER}")
genrule(name = "random", outs = ["uuid"], cmd = "cat /proc/sys/kernel/random/uuid > $@")
genrule(name = "absolute", outs = ["far"], cmd = "cat %scratch%/../workspace/odd/source > $@")
script_binary(name = "program", body = 'read line; echo "$line $1"; exit 42')
bundle(name = "bundled", src = "source", worker = "worker")
""",
    "broken/BUILD": 'print("loading")\nfilegroup(name = "b", srcs = ["//no"])',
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


def stored(cache):
    return {path.read_bytes() for path in cache.glob("cas/objects/*/*")}


def test_passes_with_the_outputs_of_a_local_build_and_uploads_no_source(bazel):
    made, targets = [], ["//:all", "//:use_srcdir", "//odd:names"]
    for ours, runner in [(False, "linux-sandbox"), (True, "remote")]:
        bazel.run("clean", ours=ours)
        done = bazel.run("test", *targets, ours=ours)
        assert "1 test passes" in done.stdout and runners(done.stderr) == {runner}
        assert "WARNING: Option" not in done.stderr and said(done).count("\n") == ours
        made.append(outputs(bazel))
    assert made[0]["hello"].startswith(b"\x7fELF") and made[0]["tree/void"] is None
    assert made[1] == made[0]

    external = Path(bazel.run("info", "output_base").stdout.strip(), "external")
    lying = [bazel.workspace / "src/hello.c", external / "bazel_tools/tools/test/test-setup.sh"]
    blobs = stored(bazel.scratch / "home/bazel-blobs")
    assert made[0]["hello"] in blobs and blobs.isdisjoint(path.read_bytes() for path in lying)


def test_in_a_container_it_says_what_is_lost_and_still_stops_an_import(bazel):
    start = bazel.command(*CONTAINER, "env", f"SPAWNFS_HOME={bazel.scratch}/é %41", *SPAWNFS)
    arguments = ["test", "-k", "--nocache_test_results", "//:t", "//node", "//odd:absolute"]
    try:
        done = subprocess.run([*start, "bazel", *arguments], capture_output=True, text=True)
    finally:
        subprocess.run([*start, "daemon", "stop"], capture_output=True)
    assert "1 test passes" in done.stdout and done.stderr.count("Cannot find module") == 1
    assert "using landlock-sandbox" in done.stderr and "using copy-reuse" in done.stderr
    assert "//odd:absolute reads odd/source" in done.stderr


def test_node_imports_an_undeclared_file_only_in_bazels_own_sandbox(bazel):
    ours = bazel.run("build", "//node", ours=True, check=False)
    assert ours.returncode == 1 and "Cannot find module './undeclared.js'" in ours.stderr
    assert runners(bazel.run("build", "//node").stderr) == {"linux-sandbox"}
    assert outputs(bazel)["node/o"] == b"secret\n"


def test_workers_stay_workers_and_no_result_outlives_clean(bazel):
    (bazel.workspace / "odd/worker").chmod(0o755)
    made = []
    for _ in range(2):
        bazel.run("clean", ours=True)
        done = bazel.run("build", "//odd:bundled", "//odd:random", ours=True)
        assert runners(done.stderr) == {"worker", "remote"}
        assert last_line(done) == "no findings in 1 checked action, and 1 unchecked (1 in a worker)"
        made.append(outputs(bazel))
    assert made[0]["odd/bundle"] == b"bundle me" and made[0]["odd/uuid"] != made[1]["odd/uuid"]


def errors(done):
    return [line for line in done.stderr.splitlines() if line.startswith("ERROR")]


def test_exit_codes_and_output_pass_through(bazel):
    failed = bazel.run("build", "//odd:fails", ours=True, check=False)
    assert failed.returncode == 1 and "/tmp is private" in failed.stderr
    for words in (["--no_such_flag"], ["--config=none"], ["//no:such"], ["//broken:b"]):
        ours, plain = (bazel.run("build", *words, ours=each, check=False) for each in (True, False))
        assert (ours.returncode, errors(ours)) == (plain.returncode, errors(plain))
        assert errors(plain) and not said(ours)
    assert "loading" in ours.stderr
    done = bazel.run("build", "-k", "//broken:b", "//odd:random", ours=True, check=False)
    assert (done.returncode, last_line(done)) == (1, "no findings in 1 checked action")
    words = bazel.wrapped("run", "//odd:program", "--", "--an 'argument")
    done = subprocess.run(words, input="typed\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (42, "typed --an 'argument\n")
    scratch = f"--test_tmpdir={bazel.scratch}/tests"
    done = bazel.run("test", "--nocache_test_results", scratch, "//:t", ours=True)
    assert runners(done.stderr) == {"remote"}


def wrapper_in(build):
    (wrapper,) = psutil.Process(build.pid).children()
    return wrapper


def test_ctrl_c_ends_the_action(bazel):
    command = bazel.command(
        "setsid", *bazel.wrapped("build", "//odd:sleeps")[len(bazel.command()) :]
    )
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as build:
        eventually(lambda: processes_of(MARKER))
        home = f"SPAWNFS_HOME={bazel.scratch}/home"
        listed = subprocess.check_output(["env", home, *SPAWNFS, "actions", "--json"])
        os.killpg(wrapper_in(build).pid, signal.SIGINT)
        assert build.stderr.read().count("Bazel caught interrupt") == 1
    assert build.returncode == 8 and processes_of(MARKER, patience=10) == []
    action = json.loads(listed)
    assert (action["state"], action["mnemonic"]) == ("running", "Genrule")
    assert action["target"].endswith("//odd:sleeps")


def test_a_terminal_gets_bazels_progress_and_one_key_interrupts_it_once(bazel):
    ours, theirs = pty.openpty()
    words = bazel.wrapped("build", "--color=yes", "--curses=yes", "//odd:sleeps")
    # Inside the namespaces, or the key would end `nsenter` too, and hang the terminal up.
    command = bazel.command("setsid", "--ctty", "--wait", *words[len(bazel.command()) :])
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as build:
        os.close(theirs)
        eventually(lambda: processes_of(MARKER))
        os.write(ours, b"\x03")
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", 0) as terminal:
            while data := terminal.read(1 << 16):
                shown += data
    assert shown.count(b"Bazel caught interrupt") == 1 and b"\x1b[K" in shown
    assert processes_of(MARKER, patience=10) == [] and build.returncode == 8


def test_a_killed_wrapper_takes_its_build_along(bazel):
    with subprocess.Popen(bazel.wrapped("build", "//odd:sleeps")) as build:
        eventually(lambda: processes_of(MARKER))
        wrapper_in(build).kill()
    assert processes_of(MARKER, patience=10) == processes_of("//odd:sleeps", patience=30) == []
    bazel.run("info", check=False)  # Now and then this crashes Bazel 9's server.


def test_if_the_endpoint_dies_the_build_fails_and_the_next_works(bazel):
    # With a target that we decline, Bazel would take every action that we fail to its own sandbox.
    command = bazel.wrapped("--unwatched=odd:names", "build", "//odd:sleeps", "//odd:names")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as build:
        eventually(lambda: processes_of(MARKER))
        (host,) = processes_of(bazel.scratch / "home", word="spawnfs.host_process")
        host.kill()
        assert "the process that runs Bazel's actions has ended" in build.stderr.read()
    assert build.returncode == 125 and processes_of(MARKER, patience=10) == []
    bazel.run("clean")
    assert runners(bazel.run("build", "//odd:random", ours=True).stderr) == {"remote"}


def test_switching_keeps_bazels_server_and_its_analysis(bazel):
    server = bazel.run("info", "server_pid").stdout
    bazel.run("build", "//:all", "//odd:absolute")
    for ours in (True, False, True):
        (bazel.workspace / "bazel-bin/odd/far").unlink()
        done = bazel.run("build", "//:all", "//odd:absolute", ours=ours)
        counts = re.findall(r"(\d+) (?:packages loaded|targets configured)", done.stderr)
        assert set(counts) == {"0"} and ("odd/source" in said(done)) == ours
    assert bazel.run("info", "server_pid").stdout == server


def test_serve_with_its_printed_lines_compression_and_its_cache(bazel, shared_home):
    (bazel.workspace / "odd/worker").chmod(0o755)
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
