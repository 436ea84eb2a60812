"""`spawnfs-runner`, started as BuildBox starts it."""

import os
import subprocess
import sysconfig

import pytest

from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import digest_of
from spawnfs.base.reapi.messages import Code, seconds_of
from spawnfs.execution.remote.blobs import Transfer, get_capabilities
from spawnfs.execution.remote.channel import Caller, Channel, Endpoint
from tests.support.project import eventually, processes_of, sh, sleep_marker
from tests.support.reapi.servers import bare_engine
from tests.support.reapi.trees import Blobs, unique

RUNNER = os.path.join(sysconfig.get_path("scripts"), "spawnfs-runner")


class Worker:
    """Stores an action's blobs at `url`, and starts runners."""

    def __init__(self, directory, home, url):
        self.directory, self.home, self.url = directory, home, url

    def transfer(self, use):
        caller = Caller(Channel(Endpoint(self.url)))
        try:
            return use(Transfer(caller, get_capabilities(caller)))
        finally:
            caller.channel.close()

    def start(self, script, inputs=None, flags=(), without=(), action=None, **command):
        blobs = Blobs()
        message = blobs.action(script, inputs, action, **command)
        self.transfer(lambda t: t.upload({d: v for d, v in blobs.items() if v not in without}))
        for name in ("result", "result.error-status"):
            (self.directory / name).unlink(missing_ok=True)
        (self.directory / "action").write_bytes(message.SerializeToString())
        files = ["--action=action", "--action-result=result", "--stdout-file=o", "--stderr-file=e"]
        return subprocess.Popen(
            [RUNNER, f"--home={self.home}", f"--remote={self.url}", "--new-flag", *files, *flags],
            cwd=self.directory,
            stderr=subprocess.PIPE,
            text=True,
        )

    def result(self):
        return pb.ActionResult.FromString((self.directory / "result").read_bytes())

    def output(self, *arguments, **more):
        with self.start(*arguments, **more) as runner:
            assert (runner.stderr.read(), runner.wait()) == ("", 0)
        assert self.result().exit_code == 0, (self.directory / "e").read_text()
        return (self.directory / "o").read_text()

    def failure(self, *arguments, **more):
        with self.start(*arguments, **more) as runner:
            said = runner.stderr.read()
        status = pb.Status.FromString((self.directory / "result.error-status").read_bytes())
        assert runner.returncode == 1 and status.message in said
        assert (self.directory / "result").exists() == (status.code == Code.DEADLINE_EXCEEDED)
        return Code(status.code), status.message


@pytest.fixture
def worker(tmp_path, shared_home, buildbox):
    return Worker(tmp_path, shared_home, buildbox.url)


@pytest.mark.user
@pytest.mark.parametrize("stager", ["fuse-cached", "fuse", "copy", "copy-reuse"])
def test_runs_in_the_working_directory_and_returns_everything(worker, stager):
    printed = worker.output(
        "cat here ../up; echo e >&2; echo f > new/f; chmod +x new/f; ln -s f new/l; "
        "echo 1 > d/in/one; echo 2 > ../top; mkdir void",
        {"up": b"up", "sub": {"here": b"here "}},
        [f"--stager={stager}"],
        working_directory="sub",
        output_paths=["../top", "absent", "d", "d/in/one", "new/f", "new/l", "void"],
        output_directory_format=2,
    )
    result = worker.result()
    assert (printed, (worker.directory / "e").read_text()) == ("here up", "e\n")
    assert result.stdout_digest.hash == digest_of(b"here up").hash
    files = {each.path: each.is_executable for each in result.output_files}
    assert files == {"../top": False, "d/in/one": False, "new/f": True}
    assert [(each.path, each.target) for each in result.output_symlinks] == [("new/l", "f")]
    assert {each.path: each.root_directory_digest.hash for each in result.output_directories} == {
        "d": Blobs().tree({"in": {"one": b"1\n"}}).hash,
        "void": digest_of(b"").hash,
    }
    assert worker.transfer(lambda transfer: transfer.read(digest_of(b"f\n"))) == b"f\n"
    steps = ["worker_start", "input_fetch_completed", "execution_completed", "worker_completed"]
    times = [seconds_of(getattr(result.execution_metadata, step)) for step in steps]
    assert times[0] > 0 and times == sorted(times)


def test_a_timeout_keeps_the_partial_result(worker):
    code, _ = worker.failure("sleep 600", action={"timeout": {"nanos": 200_000_000}})
    assert (code, worker.result().exit_code) == (Code.DEADLINE_EXCEEDED, 142)


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_ending_the_runner_ends_the_action(worker, end):
    marker = sleep_marker()
    with worker.start(f"setsid sleep {marker} & sleep {marker}") as runner:
        eventually(lambda: processes_of(marker))
        getattr(runner, end)()
    assert processes_of(marker, patience=30) == []
    assert not (worker.directory / "result").exists()


def test_the_network_follows_the_platform_and_the_options(worker):
    def network(value=None, flags=()):
        properties = [{"name": "network", "value": value}] if value else []
        action = {"platform": {"properties": properties}}
        return worker.output("readlink /proc/self/ns/net", flags=flags, action=action).strip()

    ours, blocking = os.readlink("/proc/self/ns/net"), ["--nosandbox_default_allow_network"]
    assert network() == network("on", blocking) == ours
    assert ours not in (network("off"), network(None, blocking))


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"inputs": {"d": {"..": {"x": b"1"}}}}, "'..' is not a file name"),
        ({"output_paths": ["../out"]}, "not inside the input root"),
        ({"output_paths": ["/out"]}, "not inside the input root"),
        ({"working_directory": "../up"}, "'..'"),
        ({"working_directory": "l", "inputs": {"l": ".."}}, "a link"),
        ({"output_paths": ["l/out"], "inputs": {"l": ".."}}, "no directory"),
        ({"flags": ["--digest-function=MD5"]}, "use SHA256"),
        ({"flags": ["--sandbox_blok_path=x"]}, "unknown option"),
        ({"flags": ["--stager=hardlink"]}, "must be one of"),
        ({"flags": ["--googleapi-auth"]}, "not supported"),
    ],
)
def test_bad_actions_are_refused(worker, how, message):
    code, said = worker.failure(":", **how)
    assert code == Code.INVALID_ARGUMENT and message in said


def test_a_missing_blob_is_named(worker):
    data = unique()
    code, said = worker.failure(":", {"d": {"f": data}}, without=[data])
    assert code == Code.FAILED_PRECONDITION and digest_of(data).hash in said


def test_a_corrupt_blob_is_named(worker, buildbox):
    data = unique()
    worker.transfer(lambda transfer: transfer.upload({digest_of(data): data}))
    buildbox.blob(data).chmod(0o644)
    buildbox.blob(data).write_bytes(unique())
    code, said = worker.failure("cat f", {"f": data})
    assert code == Code.DATA_LOSS and str(buildbox.blob(data)) in said


def test_a_blob_evicted_from_a_known_tree_is_named(worker, buildbox):
    data = unique()
    worker.output(":", {"d": {"f": data}})
    buildbox.blob(data).unlink()
    code, said = worker.failure("cat d/f || :", {"d": {"f": data}}, without=[data])
    assert code == Code.FAILED_PRECONDITION and digest_of(data).hash in said
    assert worker.output("cat d/f", {"d": {"f": data}}) == data.decode()


def test_blobs_are_copied_only_from_a_server_that_is_not_local(worker):
    def copies(data):
        return list(worker.home.glob(f"fetched/*/*/{digest_of(data).hash[2:]}"))

    near, far = unique(), unique()
    assert worker.output("cat d/f", {"d": {"f": near}}) == near.decode()
    assert worker.output("cat d/f", {"d": {"f": far}}, ["--disable-localcas"]) == far.decode()
    assert (len(copies(near)), len(copies(far))) == (0, 1)


def test_a_farm_worker_fetches_through_its_local_engine(worker, buildbox, sockets):
    """The inputs are only upstream, at first and again after an eviction."""
    data = unique()
    upstream = buildbox.url.replace("grpc:", "http:")
    with bare_engine(sockets, f"--cas-remote={upstream}") as local:
        flags, inputs = [f"--remote={local}"], {"d": {"f": data}}
        worker.output(":", inputs, flags)
        (copy,) = sockets.glob(f"cache/cas/objects/*/{digest_of(data).hash[2:]}")
        copy.unlink()
        worker.output("cat d/f d/f > out", inputs, flags, output_paths=["out"])
    assert buildbox.blob(data * 2).read_bytes() == data * 2


def test_it_reads_the_embedded_endpoints_store_in_place(tmp_path, shared_home, server):
    data, worker = unique(), Worker(tmp_path, shared_home, server.url)
    assert worker.output("cat f", {"f": data}) == data.decode()
    assert not list(shared_home.glob(f"fetched/*/*/{digest_of(data).hash[2:]}"))


def test_an_engine_of_the_users_own_starts_the_runner(alone, sockets):
    alone.needs("fuse-cached", "linux-sandbox").write({"in": "text"})
    with bare_engine(
        sockets, f"--buildbox-run={RUNNER}", f"--runner-arg=--home={alone.home}"
    ) as url:
        assert alone.output(sh("cat in", inputs=["in"]), remote_executor=url) == "text"


def test_answers_the_workers_questions(worker):
    def ask(*flags):
        command = [RUNNER, f"--home={worker.home}", *flags]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert "no-logs-capture" in ask("--capabilities").stdout.split()
    assert ask("--validate-parameters", f"--remote={worker.url}").returncode == 0
    assert "--remote is missing" in ask("--validate-parameters").stderr
