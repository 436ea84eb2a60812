"""`spawnfs bazel` with no Bazel: its own options, and what it makes of Bazel's."""

import json
import os
import sys
from types import SimpleNamespace

import pytest

from spawnfs.base.errors import InputError
from spawnfs.frontends.bazel.asking import pb
from spawnfs.frontends.bazel.asking.graph import ActionGraph, BazelAction
from spawnfs.frontends.bazel.asking.options import BazelOptions
from spawnfs.frontends.bazel.running import flags, resources
from spawnfs.frontends.bazel.running.settings import sandbox_for
from spawnfs.frontends.bazel.running.sorting import LabelGlobs, Sorting

REPORTER = f"""#!{sys.executable} -IS
import json, os, sys
print(json.dumps({{"words": sys.argv[1:], "pid": os.getpid()}}))
sys.exit(int(os.environ.get("CODE", 7)))
"""


@pytest.fixture
def wrapper(alone):
    """Its `bazel` only prints its arguments."""
    alone.write({"bin/bazel": REPORTER})
    (alone.root / "bin/bazel").chmod(0o755)

    def run(*words, **env):
        env["PATH"] = f"{alone.root}/bin:{os.environ['PATH']}"
        with alone.start("bazel", *words, env=env) as process:
            out, process.said = process.communicate()
        process.seen = out and json.loads(out)
        return process

    return run


def test_it_becomes_bazel_for_a_command_that_runs_no_action(alone, wrapper):
    done = wrapper("--batch", "--unused", "--output_base", "test", "info", "build", "--check")
    words = ["--batch", "--output_base", "test", "info", "build", "--check"]
    assert (done.returncode, done.seen) == (7, {"words": words, "pid": done.pid})
    assert not (alone.home / "bazel-blobs").exists()


@pytest.mark.user
def test_a_bazel_that_tells_nothing_runs_as_it_is_and_passes_no_check(alone, wrapper):
    words = ["--output_base", "test", "run", "//:x", "--", "--report", "é\udcff"]
    done = wrapper(*words)
    assert (done.returncode, done.seen["words"], done.said) == (7, words, "")
    done = wrapper("--report", "build", "--check", *words, CODE="0")
    assert (done.returncode, done.seen["words"]) == (1, words)
    assert (
        "did not say what it would do" in json.loads(alone.read("build"))["unchecked"][0]["reason"]
    )
    done = wrapper("build", CODE="36")  # Its server is in trouble, so it is not run again.
    assert (done.returncode, done.seen) == (36, "")
    assert os.listdir(alone.home / "state/bazel") == []


def test_refusals(alone, wrapper):
    done = alone.cli("bazel", "build", env={"PATH": str(alone.root)})
    assert done.returncode == 125 and "no `bazel` on PATH" in done.stderr
    assert "--write_baseline" in alone.cli("bazel", "--help").stdout
    (alone.home / "bazel-blobs").mkdir(parents=True)
    (alone.home / "bazel-blobs/mine").write_text("kept")
    for words, cause in [
        (["build"], "did not make"),
        (["--check", "query"], "only build, test"),
        (["--fail_on=typo", "build"], "unknown kind"),
        (["--baseline=absent", "build"], "absent"),
        (["--report"], "needs a value"),
    ]:
        done = wrapper(*words)
        assert (done.returncode, done.seen) == (125, "") and cause in done.said


def action(label, *requirements, mnemonic="TestRunner"):
    pairs = [pb.Pair(key=k, value=v) for k, _, v in (r.partition("=") for r in requirements)]
    return BazelAction(pb.Action(mnemonic=mnemonic, execution_info=pairs), label, "")


def survey(words, *actions, startup=""):
    return SimpleNamespace(
        options=BazelOptions(words.split()), startup=BazelOptions(startup.split()),
        graph=SimpleNamespace(actions=actions),
        told=SimpleNamespace(exclusive={"//:alone"}, targets={each.label for each in actions}),
        after_ours=BazelOptions([]),
    )  # fmt: skip


def flags_of(*given):
    return BazelOptions(Sorting(survey(*given), []).flags())


def test_ours_goes_wherever_bazels_sandbox_would():
    words = "--spawn_strategy=sandboxed --strategy=A=worker,linux-sandbox --strategy=B=local"
    found = flags_of(f"{words} --genrule_strategy=sandboxed --strategy_regexp=a=b=sandboxed,local")
    assert found.values("strategy") == [
        "remote,sandboxed", "Genrule=remote,sandboxed", "A=worker,remote,linux-sandbox", "B=local",
    ]  # fmt: skip
    assert found.values("strategy_regexp") == ["a=b=remote,sandboxed,local"]


@pytest.mark.parametrize(
    ("requirement", "jobs", "falls_back"),
    [("no-cache", ["5"], "false"), ("local", [], "false"), ("requires-fakeroot", [], "true")],
)
def test_bazel_gets_more_jobs_only_if_all_are_ours_to_limit(requirement, jobs, falls_back):
    found = flags_of("--jobs=3", action("//:a", requirement), action("//:alone", "no-remote-exec"))
    assert (found.values("jobs"), found.value("remote_local_fallback")) == (jobs, falls_back)


@pytest.mark.parametrize(
    ("words", "actions", "gists"),
    [
        ("--local_test_jobs=1", [["no-cache"], ["local"]], ["sharing a resource", "tagged local"]),
        ("", [["cpu:2"], ["local"]], [None, "tagged local"]),
        ("", [["resources:db:1"]], ["with an unknown resource"]),
        ("--test_output=streamed", [[], ["no-sandbox"]], ["streamed", "tagged no-sandbox"]),
        ("--strategy=TestRunner=local,sandboxed", [[]], ["with another strategy"]),
        ("--spawn_strategy=sandboxed", [["supports-workers=1"]], [None]),
        (
            "--local_resources=a=1 --local_resources=b=1",
            [["resources:b=1"], ["resources:a:1", "resources:b:1"], ["resources:a:1", "local"], []],
            ["sharing a resource", "sharing a resource", "tagged local", None],
        ),
    ],
)
def test_which_actions_are_left_to_bazel(words, actions, gists):
    actions = [action(f"//:t{n}", *each) for n, each in enumerate(actions)]
    sorting = Sorting(survey(words, *actions), [])
    assert [why and why.gist for why in map(sorting.why_not_ours, actions)] == gists


def test_bazel_keeps_what_wants_no_sandbox_wherever_it_can_be_told_which():
    free = [action("//:a+b", "no-sandbox"), action("//:c", "no-sandbox", mnemonic="Emulated")]
    found = flags_of("", *free, action("//:d", "no-sandbox", "cpu:2", mnemonic="Scarce"))
    assert found.values("strategy_regexp") == [r" \Q//:a+b\E( |$)=worker,sandboxed,local"]
    assert found.values("strategy")[1:] == ["Scarce=worker,sandboxed,local"]


@pytest.mark.parametrize("pattern", ["c", ":c", "b:c", "//a/b:c", "//a/...", "//a/b:all", "b:*"])
def test_a_target_can_be_named_as_people_name_it(pattern):
    assert "//a/b:c" in LabelGlobs([pattern]) and "//d:cc" not in LabelGlobs([pattern])


def test_amounts_are_read_as_bazel_reads_them():
    processors = len(os.sched_getaffinity(0))
    given = BazelOptions(
        [
            "--local_cpu_resources=1", "--local_resources=cpu=HOST_CPUS*1.5", "--jobs=HOST_CPUS-99",
            "--local_ram_resources=100", "--local_extra_resources=a=.5",
            "--default_test_resources=a=1,2,3,4",
        ]
    )  # fmt: skip
    assert resources.totals(given) == {
        "cpu": processors * 1.5,
        "memory": 100,
        "a": 0.5,
        "--jobs": 1,
    }
    held = resources.held_by(action("//:t", "cpu:3", "resources:b:c=2"), given, "large")
    assert held == {"cpu": 3, "memory": 300, "a": 3, "b:c": 2, "--jobs": 1, "--local_test_jobs": 1}


@pytest.mark.parametrize(
    "option",
    [
        "--experimental_sandbox_memory_limit_mb=100",
        "--experimental_sandbox_limits=cpu=1",
        "--experimental_cgroup_parent=/a",
        "--sandbox_debug",
        "--sandbox_of_a_later_bazel",
    ],
)
def test_an_option_that_we_do_not_know_how_to_honour_leaves_the_build_to_bazel(option):
    words = f"--nosandbox_fake_username --reuse_sandbox_directories --worker_sandboxing {option}"
    with pytest.raises(InputError, match=f"does not do {option.partition('=')[0]}$"):
        sandbox_for(survey(words), None)


def test_so_does_another_digest():
    with pytest.raises(InputError, match="BLAKE3"):
        sandbox_for(survey("", startup="--digest_function=BLAKE3"), None)


def test_a_disk_cache_that_a_wrapper_puts_last_is_asked_by_other_keys():
    given = survey("--disk_cache=/c")
    assert flags.disk_cache_flags(given, wants_a_verdict=False) == ["--disk_cache=/c/spawnfs"]
    given.after_ours = given.options
    (flag,) = flags.disk_cache_flags(given, wants_a_verdict=False)
    assert flag.startswith("--remote_default_exec_properties=")


def test_two_actions_of_one_target_are_told_apart_by_their_outputs():
    names = ["bazel-out", "k8", "a", "b"]
    message = pb.ActionGraph(
        targets=[pb.Target(id=1, label="@@//:t")],
        path_fragments=[
            pb.PathFragment(id=n + 1, label=name, parent_id=min(n, 2))
            for n, name in enumerate(names)
        ],
        artifacts=[pb.Artifact(id=n, path_fragment_id=n) for n in (3, 4)],
        actions=[
            pb.Action(target_id=1, mnemonic="M", output_ids=[n], execution_info=[pb.Pair(key=key)])
            for n, key in [(3, "block-network"), (4, "requires-network")]
        ],
    )
    graph = ActionGraph(message)
    for output, found in zip("abc", [*graph.actions, None], strict=True):
        assert graph.find("//:t", "M", "", [f"bazel-out/cfg/{output}"]) is found
