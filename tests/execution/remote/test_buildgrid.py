"""`remote` against BuildGrid, a server that shares no code with spawnfs."""

import random
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from spawnfs import Batch, Spawn
from spawnfs.base.cancel import Cancel
from spawnfs.execution.executor import Executor
from spawnfs.execution.planning.plan import plan
from tests.execution.remote.buildgrid_farm import INSTANCES, buildgrid
from tests.support.project import Project, eventually, processes_of, sh, sleep_marker, snapshot

pytestmark = pytest.mark.xdist_group("buildgrid")

# BuildGrid takes batches of just under 4 MiB, and timeouts of up to two hours.
LARGE = random.Random(0).randbytes(5 << 20)
TOO_LONG = 2 * 3600 + 1
RANDOM = "cat /proc/sys/kernel/random/uuid"


@pytest.fixture(scope="module")
def farm(shared_home):
    with buildgrid(shared_home) as farm:
        yield farm
    assert processes_of(farm.url, patience=5) == []


@pytest.fixture
def remote(project, farm):
    project.defaults = {"remote_executor": farm.url, "spawn_strategy": ["remote"]}
    return project


def every_kind_of_file():
    make = """
        find . -path ./out -prune -o -printf '%y %p %l\\n' | sort > out/listing
        cat link empty src/sp*/* > out/joined; ./tool > out/tool; chmod +x out/tool
        cat large src/a > out/large; cat many/* > out/many; : > out/zero; ln -s nowhere out/link
        mkdir -p out/tree/void out/tree/deep/er; cp src/a out/tree/deep/er/1; cp src/a out/tree/2
        cp -R many out/tree; ln -s ../joined out/tree/link; echo out; echo err >&2
    """
    inputs = {
        "src": {"tree": "src"},
        "many": {"tree": "many"},
        "large": "large",
        "empty": {"empty": True},
        "tool": {"content": "#!/bin/sh\necho tool", "executable": True},
        "link": {"symlink": "src/a"},
    }
    outputs = [f"out/{name}" for name in ("listing", "joined", "tool", "large", "many", "zero")]
    first = sh(
        make, inputs=inputs, outputs=[*outputs, "out/link"], output_dirs=["out/tree", "out/void"]
    )
    second = sh(
        "find tree | sort > ../last; cat large",
        cwd="out",
        inputs=["out/tree", "out/large"],
        outputs=["last"],
    )
    return Batch([first, second])


@pytest.mark.parametrize("instance", INSTANCES)
def test_outputs_equal_the_sandboxs_and_the_second_run_is_a_hit(
    tmp_path, shared_home, farm, instance
):
    sources = {"src/a": "same", "src/b": "same", "src/sp ace/é": "x", "src/zero": ""}
    # Each fits in a batch, and together they do not.
    sources |= {f"many/{n}": LARGE[n : n + (1 << 16)] for n in range(80)}
    options, seen = {"remote_executor": farm.url, "remote_instance_name": instance}, []
    for number, strategy in enumerate(["sandboxed", "remote", "remote"]):
        project = Project(tmp_path / str(number), shared_home)
        project.write({**sources, "large": LARGE})
        results = project.run(every_kind_of_file(), spawn_strategy=[strategy], **options)
        assert [result.status for result in results] == ["ok", "ok"], results
        if strategy == "remote":
            hit = number == 2
            calls = [] if hit else [{"call": "Execute", "status": "OK"}]
            for result in results:
                assert (result.details["cache_hit"], result.details["attempts"]) == (hit, calls)
        seen.append((snapshot(project.root), [(r.stdout, r.stderr, r.outputs) for r in results]))
    assert seen[0][0]["out/large"] == (LARGE + b"same", False)
    assert [each == seen[0] for each in seen] == [True] * 3  # A diff of these takes minutes.


def test_each_instance_has_a_cache_of_its_own(remote):
    spawn = sh(f"{RANDOM} # {uuid.uuid4()}")
    printed = [remote.output(spawn, remote_instance_name=name) for name in INSTANCES * 2]
    assert printed[0] != printed[1] and printed[2:] == printed[:2]


def test_an_unknown_instance_is_named(remote):
    result = remote.one(sh(":"), remote_instance_name="elsewhere")
    assert result.status == "error" and "elsewhere" in result.error


def test_the_cache_can_be_bypassed(remote):
    script = f"{RANDOM} # {uuid.uuid4()}"
    assert remote.output(sh(script)) != remote.output(sh(script), remote_accept_cached=False)
    uncached = sh(script, requirements={"no-cache": ""})
    assert remote.output(uncached) != remote.output(uncached)


def test_a_failure_runs_again_though_the_server_caches_it(remote):
    spawn = sh(f"{RANDOM} | tee o; echo why >&2; exit 7", outputs=["o"])
    first, second = remote.one(spawn), remote.one(spawn)
    for result in (first, second):
        assert (result.status, result.exit_code, result.stderr) == ("failed", 7, b"why\n")
    assert first.stdout != second.stdout == remote.read("o").encode()


def test_a_timeout_keeps_what_was_printed(remote):
    result = remote.one(sh("echo begun; exec sleep 600", timeout=1))
    assert (result.status, result.exit_code, result.stdout) == ("timeout", 142, b"begun\n")


def test_a_timeout_over_the_servers_limit_is_an_error(remote):
    result = remote.one(sh(":", timeout=TOO_LONG))
    assert result.status == "error" and "INVALID_ARGUMENT" in result.error


def test_platform_properties_reach_the_scheduler(remote):
    assert remote.output(sh("echo hi"), remote_default_exec_properties=["OSFamily=linux"]) == "hi\n"
    result = remote.one(sh(":"), remote_default_exec_properties=["flavour=mint"])
    assert result.status == "error" and "flavour" in result.error
    assert "FAILED_PRECONDITION after 2 attempts" in result.error


def test_a_result_whose_blobs_are_gone_runs_again(remote, farm):
    spawn = sh(f"{RANDOM} > o # {uuid.uuid4()}", outputs=["o"])
    remote.output(spawn)
    before = remote.read("o")
    farm.evict_all()
    result = remote.one(spawn)
    assert (result.status, result.details["cache_hit"]) == ("ok", False)
    assert remote.read("o") != before


@pytest.mark.parametrize("lost", ["action", "input"])
def test_what_the_server_loses_during_a_run_is_sent_again(remote, farm, lost):
    text = str(uuid.uuid4())
    remote.write({"in": text})
    with Executor(remote.options()) as executor:

        def run(**fields):
            spawn = sh("cat in", inputs=["in"], requirements={"no-cache": ""}, **fields)
            (attempt,) = executor.run(plan(Batch([spawn]), remote.root), Cancel())
            return attempt.result

        if lost == "action":
            assert run().status == "ok"
        else:  # A refused action has its input uploaded, and leaves no copy on the worker.
            assert run(timeout=TOO_LONG).status == "error"
        farm.evict_all()
        result = run()
    assert (result.status, result.stdout) == ("ok", text.encode()), result.error
    assert [each["status"] for each in result.details["attempts"]] == ["FAILED_PRECONDITION", "OK"]


def test_an_action_that_the_worker_rejects_runs_once(remote):
    result = remote.one(sh("mkfifo o", outputs=["o"]))
    assert result.status == "error" and "FAILED_PRECONDITION" in result.error
    assert result.details["attempts"] == []


def test_cancelling_kills_the_action_on_the_worker(remote):
    marker, cancel = sleep_marker(), Cancel()
    tasks = plan(Batch([Spawn(["sleep", marker])]), remote.root)
    with Executor(remote.options()) as executor, ThreadPoolExecutor(1) as pool:
        running = pool.submit(lambda: list(executor.run(tasks, cancel)))
        try:
            eventually(lambda: processes_of(marker))
        finally:
            cancel.set()
        (attempt,) = running.result()
    assert (attempt.result.status, attempt.result.error) == ("skipped", "cancelled")
    assert processes_of(marker, patience=30) == []
    assert remote.output(sh(f"echo {marker}")) == f"{marker}\n"


def test_a_blocked_network_is_refused_since_a_farm_may_ignore_it(remote):
    result = remote.one(sh("echo ran", requirements={"block-network": ""}))
    assert (result.status, result.stdout) == ("error", b"") and "no-remote" in result.error


def test_a_private_input_stays_so_and_the_runner_names_what_is_not_kept(remote):
    remote.write({"key": str(uuid.uuid4())})
    (remote.root / "key").chmod(0o600)
    result = remote.one(sh("cp key copy; touch stray", inputs=["key"], outputs=["copy"]))
    assert (remote.root / "copy").stat().st_mode & 0o777 == 0o600
    assert result.details["dropped"] == {"undeclared": ["stray"]}
