"""`remote` and `dynamic` against the embedded endpoint."""

import json
import os
import tempfile
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import spawnfs
from spawnfs import Batch, Spawn, SpawnfsError
from spawnfs.base.cancel import Cancel
from spawnfs.execution.executor import Executor
from spawnfs.execution.planning.plan import plan
from tests.support.project import Project, eventually, processes_of, sh, sleep_marker, snapshot
from tests.support.reapi.servers import edit, free_port, refuse

SOURCES = {"src/a": "same", "src/b": "same", "src/sp ace/é": "x", "src/empty": "", "hidden": "no"}


def batch(salt):
    make = """
        cat src/a lib/a params > out/joined; ./tool > out/tool; chmod +x out/tool
        find . -path ./out -prune -o -printf '%y %p %l\\n' | sort > out/listing
        mkdir -p out/tree/void out/tree/deep/er; cp src/a out/tree/deep/er/1; cp src/a out/tree/2
        ln -s ../joined out/tree/link; ln -s nowhere out/link; : > out/zero; mkdir out/plain
        chmod u+w seeded; echo more >> seeded; echo "$SALT"; echo err >&2
    """
    inputs = {
        "src": {"tree": "src"},
        "seeded": "src/a",
        "params": {"content": "p"},
        "tool": {"content": "#!/bin/sh\necho tool", "executable": True},
        "link": {"symlink": "src/a"},
    }
    outputs = ["out/joined", "out/tool", "out/listing", "out/link", "out/zero", "out/plain"]
    env = {"PATH": "/usr/bin:/bin", "SALT": salt}
    first = sh(
        make,
        env=env,
        inputs=inputs,
        input_sets=["lib"],
        outputs=[*outputs, "seeded"],
        output_dirs=["out/tree", "out/void"],
        writable_dirs=["scratch/dir"],
    )
    second = sh(
        "find out | sort > last; echo $SALT", env=env, inputs=["out/tree"], outputs=["last"]
    )
    return Batch([first, second], {"lib": {"lib": {"tree": "src"}}})


@pytest.mark.user
@pytest.mark.parametrize("engine", ["server", "buildbox"])
def test_three_strategies_agree_and_the_second_remote_run_is_a_hit(
    tmp_path, shared_home, request, engine
):
    server = request.getfixturevalue(engine)
    spawns, seen = batch(str(uuid.uuid4())), []
    for number, strategy in enumerate(["sandboxed", "remote", "remote", "dynamic"]):
        project = Project(tmp_path / str(number), shared_home)
        project.write(SOURCES)
        results = project.run(spawns, spawn_strategy=[strategy], remote_executor=server.url)
        assert [result.status for result in results] == ["ok", "ok"], results
        if strategy == "remote":
            assert [result.details["cache_hit"] for result in results] == [number == 2] * 2
        seen.append((snapshot(project.root), [(r.stdout, r.stderr, r.outputs) for r in results]))
    assert seen[0][0]["out/joined"] == (b"samesamep", False)
    assert seen[1:] == [seen[0]] * 3


def test_equal_contents_are_two_files(remote):
    remote.write({"x/a": "same", "x/b": "same", "y/a": "same", "y/b": "same"})
    script = "stat -c '%i %h %F' x/a x/b y/a; chmod u+w x/a; echo new > x/a; cat x/b y/a"
    *files, contents = remote.output(sh(script, inputs=["x", "y"])).split("\n")
    assert len(set(files)) == 3 and all(line.endswith(" 1 regular file") for line in files)
    assert contents == "samesame"


@pytest.mark.parametrize(
    ("spawn", "status", "code", "landed"),
    [
        (sh("echo > o; exit 7", outputs=["o"]), "failed", 7, ["o"]),
        (sh("kill -9 $$"), "failed", 137, []),
        (sh("echo > o", outputs=["o", "never"]), "failed", 1, ["o"]),
        (Spawn(["no-such-program"]), "failed", 127, []),
        (sh("sleep 600", timeout=0.2), "timeout", 142, []),
        (sh("mkfifo o", outputs=["o"]), "error", None, []),
    ],
)
def test_failures_pass_through_and_are_not_cached(remote, spawn, status, code, landed):
    for _ in range(2):
        result = remote.one(spawn)
        assert (result.status, result.exit_code, result.outputs) == (status, code, landed)
        assert not result.details["cache_hit"]
    assert os.listdir(remote.root) == landed


def test_the_cache_can_be_bypassed(remote):
    script = f"cat /proc/sys/kernel/random/uuid # {uuid.uuid4()}"
    first = remote.output(sh(script))
    assert remote.output(sh(script)) == first
    assert remote.output(sh(script), remote_accept_cached=False) != first
    uncached = sh(script, requirements={"no-cache": ""})
    assert remote.output(uncached) != remote.output(uncached)


def test_an_input_changed_between_runs_is_seen(remote):
    for text in ("one", "two"):
        remote.write({"in": text})
        assert remote.output(sh("cat in", inputs=["in"])) == text


def test_a_set_is_read_again_after_a_spawn_writes_into_it(remote):
    remote.write({"set/old": "old"})
    spawns = [
        sh("echo new > set/new", outputs=["set/new"]),
        sh("cat set/old set/new", input_sets=["s"]),
    ]
    assert remote.run(Batch(spawns, {"s": ["set"]}))[1].stdout == b"oldnew\n"


def test_no_remote_moves_on_to_the_next_strategy(remote):
    spawns = [sh(":"), sh(":", requirements={"no-remote": ""})]
    results = remote.run(spawns, spawn_strategy=[])
    assert [result.strategy for result in results] == ["remote", "linux-sandbox"]


def test_bad_inputs_are_named(remote):
    assert "'gone'" in remote.one(sh(":", inputs=["gone"])).error
    assert "not UTF-8" in remote.one(sh(":", inputs={"\udcff": {"empty": True}})).error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"remote_executor": None}, "--remote_executor is not set"),
        ({"remote_executor": "ftp://127.0.0.1"}, "is not grpc://"),
        ({"remote_header": ["novalue"]}, "NAME=VALUE"),
        ({"remote_header": ["@/no/such"]}, "cannot read /no/such"),
        ({"remote_header": ["a b=c"]}, "name of a header"),
        ({"tls_certificate": "/dev/null"}, "has no TLS"),
        ({"remote_executor": "grpcs://127.0.0.1:1", "tls_certificate": "/dev/null"}, "not in PEM"),
        ({"remote_executor": "grpcs://127.0.0.1:1", "tls_client_key": "k"}, "both"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(remote, options, message):
    with pytest.raises(SpawnfsError, match=message):
        remote.run(sh(":"), **options)


def test_an_unreachable_server_is_a_clear_error(project, sockets):
    flags = [f"--remote_executor=unix:{sockets}/none", "--remote_retries=1", "--json"]
    done = project.cli("run", *flags, "-o", "o", "--", "touch", "o")
    assert done.returncode == 125
    assert f"{sockets}/none failed with UNAVAILABLE after 2 attempts" in done.stderr
    assert len(json.loads(done.stdout)["attempts"]) == 2
    assert os.listdir(project.root) == []


def test_cancelling_kills_the_action_on_the_server(remote):
    marker, cancel = sleep_marker(), Cancel()
    tasks = plan(Batch([Spawn(["sleep", marker])]), remote.root)
    trigger = threading.Thread(
        target=lambda: (eventually(lambda: processes_of(marker)), cancel.set())
    )
    trigger.start()
    with Executor(remote.options()) as executor:
        (attempt,) = executor.run(tasks, cancel)
    trigger.join()
    assert (attempt.result.status, attempt.result.error) == ("skipped", "cancelled")
    assert processes_of(marker, patience=30) == []


def race(project, winner, code):
    """The loser writes its outputs and never ends. The winner ends once the loser has got there."""
    marker = sleep_marker()
    # Both sandboxes show /var/tmp, and only ours may write there.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as gate, ThreadPoolExecutor(1) as pool:
        script = f"""
            if [ -w {gate} ]; then side=sandboxed; else side=remote; fi
            echo $side | tee o; touch d/$side
            [ $side = {winner} ] || exec sleep 600.$0
            until [ -d {gate}/open ]; do sleep 0.01; done; exit {code}
        """
        spawn = Spawn(["/bin/sh", "-ec", script, marker[4:]], outputs=["o"], output_dirs=["d"])
        options = {"spawn_strategy": ["dynamic"], "sandbox_writable_path": [gate]}
        running = pool.submit(project.one, spawn, **options)
        eventually(lambda: processes_of(marker))
        os.mkdir(f"{gate}/open")
        result = running.result()
    assert processes_of(marker, patience=30) == []
    return result


@pytest.mark.parametrize("code", [0, 3])
@pytest.mark.parametrize(("winner", "loser"), [("sandboxed", "remote"), ("remote", "sandboxed")])
def test_only_the_winner_lands(remote, winner, loser, code):
    result = race(remote, winner, code)
    assert (result.exit_code, result.stdout) == (code, f"{winner}\n".encode())
    assert result.details["race"] == {winner: "won", loser: "cancelled"}
    assert sorted(snapshot(remote.root)) == ["d", f"d/{winner}", "o"]
    assert remote.read("o") == f"{winner}\n"


def test_dynamic_survives_a_server_that_is_down(remote):
    options = {"remote_executor": f"grpc://127.0.0.1:{free_port()}", "remote_retries": 0}
    result = remote.one(sh("echo hi"), spawn_strategy=["dynamic"], **options)
    assert (result.status, result.strategy, result.stdout) == ("ok", "linux-sandbox", b"hi\n")


def test_dynamic_names_both_errors(remote, proxy):
    proxy.always["GetCapabilities"] = refuse("PERMISSION_DENIED")
    result = remote.one(sh("cat gone", inputs=["gone"]), spawn_strategy=["dynamic"])
    assert result.status == "error"
    assert "sandboxed: input 'gone'" in result.error and "PERMISSION_DENIED" in result.error


def test_dynamic_runs_the_one_branch_that_a_spawn_allows(remote):
    spawns = [sh(":", requirements={name: ""}) for name in ("no-remote", "no-sandbox")]
    results = spawnfs.run(spawns, remote.options(spawn_strategy=["dynamic"]))
    assert [r.details["race"] for r in results] == [{"sandboxed": "won"}, {"remote": "won"}]


def test_a_cache_only_server_is_refused(remote, proxy):
    proxy.always["GetCapabilities"] = edit(lambda r: r.ClearField("execution_capabilities"))
    assert "does not execute actions" in remote.one(sh(":")).error
