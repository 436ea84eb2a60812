"""What a worker is sent, and which spawns go to one."""

import dataclasses
import hashlib
import json

import pytest

from spawnfs import Batch, SpawnfsError
from tests.execution.workers.spawns import pid, request, said
from tests.support.project import sh

SHOW = 'printf %s "$REQUEST"'


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("protocol", ["proto", "json"])
@pytest.mark.parametrize("sandboxed", [False, True])
def test_arguments_and_digests(project, protocol, sandboxed):
    project.write({"more": "two words\r\n\né\n", "lib/d/x": "1", "set/y": "2", "z": "3"})
    inputs = {"more": "more", "lib": "lib", "z": {"file": "z", "digest": "given"}}
    script = f"{SHOW}\n@more\n@@kept\n@repo//label\n--flagfile=z"
    spawn = request(script, protocol=protocol, inputs=inputs, input_sets=["s"])

    def sent():
        result = project.one(Batch([spawn], {"s": ["set"]}), worker_sandboxing=sandboxed)
        return json.loads(said(result))

    first = sent()
    assert first["arguments"][1:] == [
        "two words",
        "",
        "é",
        "@@kept",
        "@repo//label",
        "--flagfile=z",
    ]
    assert not first.get("requestId") and not first.get("sandboxDir")
    assert first["inputs"].keys() == {"tool.py", "flags", "more", "lib/d/x", "set/y", "z"}
    assert [first["inputs"][p] for p in ("lib/d/x", "set/y", "z")] == [sha("1"), sha("2"), "given"]
    project.write({"lib/d/x": "8", "set/y": "9"})
    assert sent()["inputs"] == {**first["inputs"], "lib/d/x": sha("8"), "set/y": sha("9")}


@pytest.mark.parametrize("protocol", ["proto", "json"])
def test_messages_larger_than_a_pipe(project, protocol):
    script = "head -c 300000 /dev/zero | tr '\\0' '}'" + "\nargument" * 20_000
    assert said(project.one(request(script, protocol=protocol))) == "}" * 300_000


@pytest.mark.parametrize("sandboxed", [False, True])
def test_failures_keep_the_worker_and_the_outputs(project, sandboxed):
    spawns = [
        request("echo half > o/a; echo why; exit 3", outputs=["o/a"]),
        request(":", outputs=["b"]),
        request("!code 256"),
        request("!code -1"),
    ]
    results = project.run(spawns, jobs=1, keep_going=True, worker_sandboxing=sandboxed)
    assert [(r.status, r.exit_code) for r in results] == [("failed", n) for n in (3, 1, 1, 255)]
    assert (results[0].stderr, results[0].outputs, project.read("o/a")) == (
        b"why\n",
        ["o/a"],
        "half\n",
    )
    assert "'b' was not created" in results[1].error
    assert len(set(map(pid, results))) == 1


def test_an_unsandboxed_worker_runs_in_the_execroot(project):
    project.write({"undeclared": "seen"})
    result = project.one(request("pwd -P; cat undeclared"))
    assert said(result) == f"{project.root}\nseen" and result.stager is None
    refusing = project.one(request(":", require=["no-sandbox"]), worker_sandboxing=True)
    assert pid(refusing) == pid(result)


def test_an_inline_input_never_reaches_the_execroot(project):
    project.write({"a": "source"})
    result = project.one(request("cat a > o", inputs={"a": {"content": "inline"}}, outputs=["o"]))
    assert result.stager and (project.read("o"), project.read("a")) == ("inline", "source")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"inputs": {"flags": {"content": "@flags"}}}, "'flags' includes itself"),
        ({"inputs": {"flags": {"content": "@absent"}}}, "'absent' is not among the input files"),
        ({"inputs": {"flags": {"content": ":"}, "a": "gone"}}, "input 'a'"),
        ({"tools": ["other"]}, "'tools': 'other' is not among the inputs"),
    ],
)
def test_bad_spawns_are_errors(project, change, cause):
    result = project.one(dataclasses.replace(request(":"), **change), worker_sandboxing=True)
    assert result.status == "error" and cause in result.error


def test_refusals_come_before_anything_runs(project):
    with pytest.raises(SpawnfsError, match="must be 'proto' or 'json', not 'xml'"):
        project.run(request(":", protocol="xml"))
    with pytest.raises(SpawnfsError, match="cannot use fuse-cached"):
        project.run(request(":"), stager="fuse-cached", worker_sandboxing=True)
    with pytest.raises(SpawnfsError, match="--audit"):
        project.run(request(":"), audit=True, spawn_strategy=["worker"])


def test_other_spawns_go_to_the_next_strategy(project, caplog):
    spawns = [sh(":", requirements={"supports-workers": value}) for value in "01"]
    results = project.run(spawns, spawn_strategy=["worker", "local"])
    assert [result.strategy for result in results] == ["local", "local"]
    assert "no flag file" in caplog.text


def test_a_set_is_listed_anew_only_where_a_spawn_touches_it(project):
    project.write({"lib/a": "1", "lib/old.o": "stale", "lib/d/b": "2"})
    spawns = [
        request(SHOW, input_sets=["s"]),
        request(SHOW, input_sets=["s"], inputs={"lib/d/own": {"content": "3"}}),
        request(f"{SHOW}; echo > lib/old.o", input_sets=["s"], outputs=["lib/old.o"]),
    ]
    results = project.run(Batch(spawns, {"s": ["lib"]}), jobs=1, worker_sandboxing=True)
    always = {"tool.py", "flags", "lib/a", "lib/d/b"}
    extra = [json.loads(said(result))["inputs"].keys() ^ always for result in results]
    assert extra == [{"lib/old.o"}, {"lib/old.o", "lib/d/own"}, set()]
