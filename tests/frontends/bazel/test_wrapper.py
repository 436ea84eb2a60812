"""What `spawnfs bazel` makes of a command line, seen by a `bazel` that only reports it."""

import json
import os
import signal
import sys

import pytest

from spawnfs.frontends.bazel.command_line import CommandLine
from spawnfs.frontends.bazel.flags import our_flags, sandbox_settings
from spawnfs.frontends.bazel.options import BazelOptions, options_of
from tests.support.project import eventually, has_ended, processes_of, sh

REPORTER = f"""#!{sys.executable} -IS
import json, os, sys
if "query" in sys.argv:
    open("queries", "a").write(sys.argv[-1] + "\\n")
    sys.exit(os.environ.get("QUERY_ERROR") or print("<query/>"))
print(json.dumps({{"words": sys.argv[1:], "pid": os.getpid(), "cwd": os.getcwd()}}))
sys.exit(7)
"""


@pytest.fixture
def wrapper(alone):
    alone.needs("fuse-cached", "linux-sandbox").write({"bin/bazel": REPORTER, "MODULE.bazel": ""})
    (alone.root / "bin/bazel").chmod(0o755)

    def run(*words, **env):
        env |= {"PATH": f"{alone.root}/bin:{os.environ['PATH']}", "HOME": str(alone.root)}
        with alone.start("bazel", *words, env=env) as process:
            out, run.said = process.communicate()
        assert process.returncode == 7, run.said
        seen = json.loads(out)
        assert (seen["pid"], seen["cwd"]) == (process.pid, str(alone.root))
        return seen["words"]

    return run


def remote_options(words):
    given = BazelOptions(words)
    return {name: given.value(name) for name in ("remote_executor", "remote_instance_name")}


@pytest.mark.user
def test_it_starts_the_endpoint_on_demand_and_again_after_a_kill(alone, wrapper):
    assert wrapper("--batch", "info", "build") == ["--batch", "info", "build"]
    assert not (alone.home / "bazel-blobs").exists()
    alone.write({"source": "lies here"})
    for _ in range(2):
        words = wrapper("--output_base", "test", "run", "//:x", "--", "--flag", "é\udcff")
        assert words[:4] == ["--output_base", "test", "run", "//:x"] and wrapper.said == ""
        assert words[-3:] == ["--", "--flag", "é\udcff"]
        alone.defaults = remote_options(words)
        for _ in range(2):
            result = alone.one(sh("cat source", inputs=["source"]))
            assert (result.stdout, result.details["cache_hit"]) == (b"lies here", False)
        assert "does not know this build" in alone.one(sh(":"), remote_instance_name="x").error
        assert alone.one(sh("mkfifo o", outputs=["o"])).status == "error"
        (host,) = processes_of(alone.home, word="spawnfs.host_process")
        host.send_signal(signal.SIGKILL)
        eventually(lambda: has_ended(host))  # noqa: B023
    log = (alone.home / "state/worker-host.log").read_text()
    assert log.count("failed with FAILED_PRECONDITION: output 'o' is not a file") == 2


def test_tags_are_asked_for_only_where_and_when_they_may_have_changed(alone, wrapper):
    def queries(**env):
        wrapper("build", **env)
        return alone.read("queries").splitlines()

    alone.write({"queries": "", "plain/BUILD": 'load("//:other.bzl", "f")', "other.bzl": ""})
    assert queries() == []
    alone.write(
        {
            "deep.bzl": "TAGS = ['block-network']",
            "near.bzl": 'load(":deep.bzl", "TAGS")',
            "a/b/BUILD.bazel": 'load("//:near.bzl", "f")',
        }
    )
    (asked,) = queries()
    assert 'set("//a/b:all")' in asked and queries() == [asked]
    alone.write({"near.bzl": 'load(":deep.bzl", "TAGS")  # edited'})
    assert len(queries(QUERY_ERROR="ERROR: no such repository")) == 2
    assert "may go unheeded" in wrapper.said and "no such repository" in wrapper.said
    assert len(queries()) == 3 and wrapper.said == ""


def test_refusals(alone):
    done = alone.cli("bazel", "build", env={"PATH": str(alone.root)})
    assert done.returncode == 125 and "no `bazel` on PATH" in done.stderr
    assert "in place of its own" in alone.cli("bazel", "--help").stdout
    alone.write({"bazel": "#!/bin/sh\necho ran", "WORKSPACE": ""})
    (alone.root / "bazel").chmod(0o755)
    (alone.home / "bazel-blobs").mkdir(parents=True)
    (alone.home / "bazel-blobs/mine").write_text("kept")
    env = {"PATH": f"{alone.root}:{os.environ['PATH']}"}
    done = alone.cli("bazel", "build", env=env)
    assert (done.returncode, done.stdout) == (125, "") and "did not make" in done.stderr
    (alone.home / "bazel-blobs/mine").unlink()
    done = alone.cli("bazel", "build", "--sandbox_writable_path=absent", env=env)
    assert (done.returncode, done.stdout) == (125, "") and "absent does not exist" in done.stderr


def options(project, words, files):
    project.write(files)
    root = str(project.root)
    return options_of(CommandLine(words.split()), root, root, f"{root}/home", "")


NETWORK = "sandbox_default_allow_network"
OFF, ON = f"--no{NETWORK}", f"--{NETWORK}"
BY_PLATFORM = "--enable_platform_specific_config"


@pytest.mark.parametrize(
    ("words", "files", "is_allowed"),
    [
        ("build", {".bazelrc": f"\ufeffbuild \\\r\n  {OFF}  # it's off\r\n"}, False),
        ("build", {".bazelrc": f"# build {OFF}\ntest {OFF}\nbuild:x {OFF}"}, True),
        ("coverage", {".bazelrc": f"test '{ON}=false'\nbuild {ON}"}, False),
        ("build", {".bazelrc": f"common {OFF}", "home/.bazelrc": f"common {ON}"}, True),
        (f"build {ON}", {".bazelrc": f"build {OFF}"}, True),
        (f"build {ON} --config a", {".bazelrc": f"build:a --config=b\ncommon:b {OFF}"}, False),
        ("build", {".bazelrc": f"build {BY_PLATFORM}\nbuild:linux {OFF}"}, False),
        ("build --config=a", {".bazelrc": "build:a --config=a\nimport .bazelrc"}, True),
        ("build", {".bazelrc": "import %workspace%/a\ntry-import b", "a": f"build {OFF}"}, False),
        ("--noworkspace_rc build", {".bazelrc": f"build {OFF}"}, True),
        ("--ignore_all_rc_files build", {".bazelrc": f"build {OFF}"}, True),
        ("--bazelrc a --bazelrc=/dev/null --bazelrc=b build", {"a": f"build {OFF}", "b": f"build {ON}"}, False),  # noqa: E501
        (f"run //:x -- {OFF}", {}, True),
    ],
)  # fmt: skip
def test_options_are_read_as_bazel_reads_them(project, words, files, is_allowed):
    settings = sandbox_settings(options(project, words, files), "/")
    assert settings == (() if is_allowed else ((NETWORK, False),))


def test_ours_goes_wherever_bazels_sandbox_would():
    given = "--spawn_strategy=sandboxed --strategy A=worker,linux-sandbox --strategy=B=local"
    flags, notes = our_flags(BazelOptions(given.split()), "/s", "i")
    assert BazelOptions(flags).values("strategy") == ["A=worker,remote,linux-sandbox", "B=local"]
    assert (BazelOptions(flags).value("spawn_strategy"), notes) == ("remote,sandboxed", [])


@pytest.mark.parametrize(
    "option",
    [
        "--spawn_strategy=local",
        "--remote_cache=grpc://127.0.0.1:1",
        "--remote_executor=grpc://127.0.0.1:1",
        "--sandbox_fake_hostname",
        "--local_test_jobs=1",
    ],
)
def test_what_will_not_hold_is_said(option):
    (note,) = our_flags(BazelOptions([option]), "/s", "i")[1]
    assert option.partition("=")[0] in note
