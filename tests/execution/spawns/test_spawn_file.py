"""Spawn files as people save them, and the message for each way to get one wrong."""

import json
import os

import msgpack
import pytest

import spawnfs
from spawnfs import SpawnfsError
from spawnfs.base import limits
from spawnfs.execution.planning.plan import plan
from tests.support.project import snapshot

A = {"id": "é", "argv": ["cp", "d/a", "o/b"], "inputs": {"d/a": "src/a"}, "outputs": ["o/b"]}
B = {"id": "b", "argv": ["true"], "inputs": ["o/b"]}
CLEAN = json.dumps([A, B], indent=2, ensure_ascii=False)
UNTIDY = {**A, "inputs": {"./d//a/": ".//src/./a"}, "outputs": ["./o//b/"], "timeout": None}
FORMS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "blank lines": f"\n\n{CLEAN}\n\n".encode(),
    "JSON Lines": f"{json.dumps(A)}\r\n\r\n{json.dumps(B)}".encode(),
    "batch": json.dumps({"spawns": [A, B]}).encode(),
    "msgpack": msgpack.packb({"input_sets": {}, "spawns": [A, B]}),
    "msgpack stream": msgpack.packb(A) + msgpack.packb(B),
    "msgpack bytes": msgpack.packb([{**A, "inputs": {b"d/a": b"src/a"}}, B]),
    "untidy paths": json.dumps([UNTIDY, B]).encode(),
}


def planned(project, data):
    project.write({"spawns.json": data})
    tasks = plan(spawnfs.load(project.root / "spawns.json"), project.root)
    return [(t.id, t.spawn.argv, t.layout.inputs.tree, t.layout.outputs, t.needs) for t in tasks]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_means_the_same(project, form):
    expected = planned(project, CLEAN)
    assert [task[-1] for task in expected] == [set(), {0}]
    assert planned(project, FORMS[form]) == expected


def spawn(**fields):
    return {"id": "s", "argv": ["true"], **fields}


BAD = [
    ("", "is empty"),
    ('{"argv": ["true"', "line 1, column 17: the JSON ends too early"),
    ('{\n  // note\n  "argv": ["true"]}', "line 2, column 3: JSON has no comments"),
    ('{"argv": ["true",]}', "trailing comma"),
    ('{"argv": ["true"],\n}', "trailing comma"),
    ("{'argv': []}", "double quotes"),
    (b'{"argv": ["caf\xe9"]}', "line 1: byte 0xe9 is not valid UTF-8"),
    (msgpack.packb(spawn())[:-2], "ends too early"),
    ("[" * 100_000, "nested more than"),
    ("3", "spawn 1 must be an object"),
    ({"id": "s"}, "spawn 's': 'argv' is missing"),
    ({"spawn": []}, "did you mean 'spawns'"),
    (spawn(ouputs=[]), "spawn 's': unknown field 'ouputs' (did you mean 'outputs'?)"),
    (spawn(argv="gcc -c"), "'argv' must be an array of strings"),
    (spawn(argv=["sleep", 1]), "'argv'[1] must be a string, not 1"),
    (spawn(argv=["a\0b"]), "NUL"),
    (spawn(env={"N": 1}), "'env': 'N' must be a string"),
    (spawn(timeout="60"), "'timeout' must be a number"),
    (spawn(timeout=-1), "'timeout' must be a number"),
    (spawn(inputs=["/etc/passwd"]), "'inputs': view path '/etc/passwd' is absolute"),
    (spawn(inputs={"a/../b": "f"}), "'a/../b' has a '..' component"),
    (spawn(outputs=["../x"]), "'outputs': view path '../x'"),
    (spawn(output_dirs=["."]), "root of the view"),
    (spawn(inputs={"a": {"fiel": "f"}}), "'a': unknown field 'fiel'"),
    (spawn(inputs={"a": {"file": "f", "tree": "d"}}), "exactly one of"),
    (spawn(inputs={"a": {"file": "f", "writable": True}}), "'writable' is for `spawnfs view`"),
    (spawn(inputs={"a": "f", "./a": "g"}), "two sources for 'a'"),
    ('{"argv": ["true"], "inputs": {"a": "f", "a": "g"}}', "'a' is given twice"),
    (spawn(inputs={"a": "f", "a/b": "f"}), "two sources for 'a'"),
    (spawn(inputs={"a/b": "f", "a": {"empty": True}}), "two sources for 'a'"),
    (spawn(inputs={"a": {"empty": True}}, outputs=["a/b"]), "'a/b' lies inside an input"),
    (spawn(input_sets=["nope"]), "no input set 'nope'"),
    (
        {"input_sets": {"x": {"a": "g"}}, "spawns": [spawn(inputs={"a": "f"}, input_sets=["x"])]},
        "spawn 's': two sources for 'a'",
    ),
    ([spawn(), spawn()], "2 spawns have the id 's'"),
    ([spawn(outputs=["o"]), spawn(id="t", outputs=["./o"])], "'o' is also an output of spawn 's'"),
    ([spawn(output_dirs=["o"]), spawn(id="t", outputs=["o/x"])], "'o/x' overlaps 'o'"),
    (spawn(inputs={"old": "f"}, outputs=["f"]), "cycle: spawn 's' reads its own output 'f'"),
    (spawn(inputs=["d/x"], outputs=["d"]), "reads its own output 'd'"),
    (
        [spawn(inputs=["a"], outputs=["b"]), spawn(id="t", inputs=["b"], outputs=["a"])],
        "cycle: spawn 's' needs spawn 't' needs spawn 's'",
    ),
    (spawn(inputs={"n" * 256: "f"}), "name longer than 255 bytes"),
    (spawn(inputs={"abc/" * 1100: "f"}), "longer than 4095 bytes"),
    (spawn(inputs={"a/" * 300: "f"}), "deeper than 256 levels"),
]


@pytest.mark.parametrize(("data", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_input_is_named(project, data, message):
    project.write({"f": "", "g": ""})
    with pytest.raises(SpawnfsError) as refusal:
        planned(project, data if isinstance(data, str | bytes) else json.dumps(data))
    assert str(refusal.value).startswith(f"{project.root}/spawns.json: ")
    assert message in str(refusal.value)


@pytest.mark.parametrize("strategy", ["sandboxed", "local"])
def test_bad_input_exits_125_and_loses_nothing(project, strategy):
    project.write({"out": "earlier"})
    before = snapshot(project.root)
    good = {"argv": ["sh", "-c", "cat gone; echo new > out"], "outputs": ["out"]}
    for batch, named in [
        ([good, spawn(tools=1)], "'tools'"),
        ({**good, "inputs": ["gone"]}, "gone"),
    ]:
        done = project.cli("run", f"--spawn_strategy={strategy}", "-", stdin=batch)
        assert done.returncode == 125
        assert "standard input: spawn" in done.stderr
        assert named in done.stderr
    assert snapshot(project.root) == before


def test_dependencies_are_found_through_links_and_in_large_manifests(project):
    (project.root / "gen").mkdir()
    (project.root / "alias").symlink_to("gen")
    (project.root / "link").symlink_to("gen/x")
    many = [f"src/{n}" for n in range(3000)]
    readers = [["link"], ["alias/x"], ["alias"], [*many, "alias/x"], [*many, "gen"], many]
    spawns = [{"argv": ["true"], "outputs": ["gen/x"]}]
    spawns += [{"argv": ["true"], "inputs": inputs} for inputs in readers]
    assert [task[-1] for task in planned(project, json.dumps(spawns))[1:]] == [{0}] * 5 + [set()]


def test_limits_on_inputs_and_size(project, monkeypatch):
    monkeypatch.setattr(limits, "INPUTS", 2)
    with pytest.raises(SpawnfsError, match="has 3 entries; the limit is 2"):
        planned(project, json.dumps(spawn(inputs=["a", "b", "c"])))
    os.truncate(project.root / "spawns.json", limits.SPAWN_FILE_BYTES + 1)
    with pytest.raises(SpawnfsError, match="larger than"):
        spawnfs.load(project.root / "spawns.json")
