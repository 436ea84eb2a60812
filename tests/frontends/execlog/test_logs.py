"""Logs made by hand: odd builds, bad input, and the command's options."""

import contextlib
import hashlib
import io
import json

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from spawnfs.base.errors import InputError
from spawnfs.base.varint import delimited
from spawnfs.frontends.execlog import json_log, pb, sharing
from spawnfs.frontends.execlog.convert import Conversion, read_log
from spawnfs.frontends.execlog.sharing import shared_sets

NOWHERE = "/nonexistent"


def file(path, text, function="SHA-256"):
    digest = hashlib.sha256(text.encode()).hexdigest()
    return {
        "path": path,
        "digest": {"hash": digest, "sizeBytes": str(len(text)), "hashFunctionName": function},
    }


def spawn(script, inputs=(), outputs=(), **more):
    return json.dumps(
        {
            "commandArgs": ["/bin/sh", "-c", script],
            "inputs": list(inputs),
            "listedOutputs": [output["path"] for output in outputs],
            "actualOutputs": list(outputs),
            **more,
        },
        indent=1,
    )


def entries(*fields):
    return b"".join(delimited(pb.Entry(**each).SerializeToString()) for each in fields)


def read(data):
    return read_log(io.BufferedReader(io.BytesIO(data)), NOWHERE)


CHAIN = spawn("cat a a > o/b", [file("a", "x")], [file("o/b", "xx")], mnemonic="First") + spawn(
    "cat o/b o/b > o/c", [file("o/b", "xx")], [file("o/c", "xxxx")], mnemonic="Second"
)
COMPACT = entries(
    {"invocation": {"hash_function_name": "SHA-256", "workspace": "ws"}},
    {"id": 1, "file": {"path": "a"}},
    {"id": 2, "directory": {"path": "bazel-out/k8/bin/d", "files": [{"path": "f"}]}},
    {"id": 3, "input_set": {"input_ids": [1]}},
    {"id": 4, "input_set": {"input_ids": [2], "transitive_set_ids": [3]}},
    {"id": 5, "runfiles": {"path": "t.runfiles", "input_set_id": 4, "empty_files": ["../r/i.py"]}},
    {"id": 6, "input_set": {"input_ids": [5]}},
    {"spawn": {"args": ["t"], "input_set_id": 6, "outputs": [{"invalid_output_path": "o/x"}]}},
)


@pytest.mark.user
def test_import_replay_and_compare(project):
    project.write({"a": "x", "log": CHAIN})
    done = project.cli("import-execlog", "log", "-o", "spawns.json", "--strict")
    assert done.returncode == 0
    assert "missing    o/b (the replay makes it again)" in done.stderr
    assert project.cli("run", "spawns.json").returncode == 0
    compared = project.cli("import-execlog", "log", "--compare_outputs", ".")
    assert compared.returncode == 0 and "2 of 2 outputs match" in compared.stderr
    project.write({"o/c": "yyyy"})
    compared = project.cli("import-execlog", "log", "--compare_outputs", ".")
    assert compared.returncode == 1 and "changed    o/c" in compared.stderr


def test_a_mnemonic_alone_reads_what_the_others_left(project):
    project.write({"o/b": "xx", "log": CHAIN})
    (only,) = json.loads(project.cli("import-execlog", "log", "--mnemonic=Second").stdout)["spawns"]
    assert only["inputs"] == {"o/b": f"{project.root}/o/b"}


def test_a_retried_action_lands_its_last_outputs(project):
    failed = spawn("echo 1 > o/x; exit 1", [], [file("o/x", "1\n")], exitCode=1)
    project.write({"log": failed + spawn("echo 2 > o/x", [], [file("o/x", "2\n")])})
    done = project.cli("import-execlog", "log")
    assert len(json.loads(done.stdout)["spawns"]) == 1 and "failed in the build: 1" in done.stderr
    both = project.cli("import-execlog", "log", "--include_failed").stdout
    assert "1 failed, 1 ok" in project.cli("run", "-kj1", "-", stdin=both).stderr
    assert project.read("o/x") == "2\n"


def test_an_unknown_hash_function_compares_sizes(project):
    inputs = [file("a", "x", "BLAKE3"), file("b", "x", "BLAKE3")]
    project.write({"a": "y", "b": "yy", "log": spawn(":", inputs)})
    said = project.cli("import-execlog", "log").stderr
    assert "only sizes" in said and "changed    b" in said and "changed    a" not in said


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent"], "absent: No such file"),
        (["log", "--execroot", "absent"], "not a directory"),
        (["log", "-o", "log"], "the log itself"),
        (["log", "--mnemonic", "Third"], "First, Second"),
        (["cut", "-o", "kept"], "cut: line"),
    ],
)
def test_refusals_leave_files_alone(project, arguments, cause):
    project.write({"log": CHAIN, "cut": CHAIN[:-9], "kept": "mine"})
    done = project.cli("import-execlog", *arguments)
    assert done.returncode == 125 and cause in done.stderr
    assert (project.read("log"), project.read("kept")) == (CHAIN, "mine")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x08binary", "--execution_log_compact_file"),
        (b'{"argv": []}', "spawn 1: .*commandArgs"),
        (b'{\n"commandArgs": nonsense' + b" " * 99 + b"}", "line 2, column 16: not valid JSON"),
        (b'{"a":' + b"[" * 100_000, "nested more than 32 levels"),
        (spawn(":", [file("../repo/x", "")]).encode(), "sibling_repository_layout"),
        (spawn(":", [], [file("o/../../x", "")]).encode(), "'..' component"),
        (zstandard.compress(COMPACT)[:-3], "ends too early"),
        (zstandard.compress(COMPACT[:-3]), "middle of an entry"),
        (zstandard.compress(bytes(1 << 20)), "entry is empty"),
        (zstandard.compress(b"\xff" * 9), "claims to be"),
        (zstandard.compress(entries({"spawn": {"input_set_id": 9}})), "entry 1: .* id 9"),
        (zstandard.compress(entries({"id": 1, "input_set": {"old_file_ids": [1]}})), "Bazel 7.7"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_logs_name_their_fault(data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


def test_runfiles_are_laid_out_from_several_frames():
    log = read(zstandard.compress(COMPACT[:30]) + zstandard.compress(COMPACT[30:]))
    (only,) = Conversion(log, log.spawns, NOWHERE).document()["spawns"]
    assert only["writable_dirs"] == ["o"]
    assert only["inputs"] == {
        "t.runfiles/ws/a": f"{NOWHERE}/a",
        "t.runfiles/ws/d/f": f"{NOWHERE}/bazel-out/k8/bin/d/f",
        "t.runfiles/r/i.py": {"empty": True},
    }


def as_latin1(text):
    return text.encode().decode("latin-1")


@pytest.mark.parametrize(
    ("logged", "on_disk", "meant"),
    [
        (["Ã©"], [], ["é"]),
        (["Ã©"], ["é"], ["é"]),
        (["Ã©"], ["Ã©"], ["Ã©"]),
        (["Ã©", "é"], [], ["Ã©", "é"]),
        (["Ã©", "é"], ["é"], ["Ã©", "é"]),
        (["Ã©", as_latin1("Ã©")], ["é", "Ã©"], ["é", "Ã©"]),
        (["Ã©", "ö"], ["é"], ["é", "ö"]),
        ([as_latin1("日" * 80)], [], ["日" * 80]),
    ],
)
def test_a_compact_log_has_one_spelling_throughout(tmp_path, logged, on_disk, meant):
    for name in on_disk:
        (tmp_path / name).touch()
    files = [{"id": n, "file": {"path": path}} for n, path in enumerate(logged, 1)]
    data = entries(
        *files,
        {"id": 9, "input_set": {"input_ids": [each["id"] for each in files]}},
        {"spawn": {"args": logged, "input_set_id": 9}},
    )
    log = read_log(io.BufferedReader(io.BytesIO(zstandard.compress(data))), str(tmp_path))
    assert [entry.path for entry in log.groups[0]] == log.spawns[0].argv == meant


def test_a_json_environment_that_is_spelled_rightly_stays():
    variables = [{"name": "A", "value": "Ã©"}, {"name": "B", "value": "é"}]
    (only,) = read(spawn("Ã©", environmentVariables=variables).encode()).spawns
    assert (only.argv[-1], only.env) == ("é", {"A": "Ã©", "B": "é"})


def test_a_library_that_the_replay_does_not_make_is_linked_where_it_lies():
    out = "bazel-out/k8/bin"
    link = f"{out}/_solib_k8/_Uv/libv.so"
    data = entries(
        {"link_action": {"input_path": "vendor/libv.so", "output_path": link}},
        {"id": 1, "file": {"path": link}},
        {"id": 2, "file": {"path": f"{out}/t"}},
        {"spawn": {"args": ["ld"], "outputs": [{"output_id": 2}]}},
        {"id": 3, "input_set": {"input_ids": [1, 2]}},
        {"id": 4, "runfiles": {"path": f"{out}/t.runfiles", "input_set_id": 3}},
        {"id": 5, "input_set": {"input_ids": [4]}},
        {"spawn": {"args": ["t"], "input_set_id": 5}},
    )
    log = read(zstandard.compress(data))
    linking, ld, test = Conversion(log, log.spawns, NOWHERE).document()["spawns"]
    assert linking["argv"][-2:] == [f"{NOWHERE}/vendor/libv.so", link]
    assert test["after"] == [linking["id"]] and "after" not in ld


@given(st.integers(1, 300))
def test_json_reads_the_same_in_any_chunks(size):
    data = (CHAIN + spawn("é" * 99, remotable=True)).encode()
    whole = read(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_log, "_CHUNK", size)
        assert read(data) == whole and len(whole.spawns) == 3


@given(st.booleans(), st.lists(st.tuples(st.integers(0, 2000), st.binary(max_size=3)), max_size=4))
def test_damaged_logs_convert_or_are_refused(compact, edits):
    data = bytearray(COMPACT if compact else CHAIN.encode())
    for at, patch in edits:
        at %= len(data)
        data[at : at + 1] = patch
    with contextlib.suppress(InputError):
        log = read(zstandard.compress(data) if compact else bytes(data))
        assert len(Conversion(log, log.spawns, NOWHERE).document()["spawns"]) == len(log.spawns)


@given(st.lists(st.lists(st.integers(0, 99)), max_size=12))
def test_a_spawn_reads_all_of_a_set_or_none(readers):
    sets, used = shared_sets(readers, [2] * 100)
    for number in set(sets.values()):
        members = {group for group in sets if sets[group] == number}
        shares = [len(members.intersection(groups)) for groups in readers]
        assert shares == [len(members) * (number in mine) for mine in used]
        assert shares.count(len(members)) > 1


def test_a_spawn_with_too_many_sets_lists_the_smallest_itself(monkeypatch):
    monkeypatch.setattr(sharing, "MOST_PER_SPAWN", 1)
    small, large = ([file(name, "") for name in names] for names in ("ab", "cde"))
    log = read((spawn(":", small) + spawn(":", large) + spawn(":", small + large)).encode())
    document = Conversion(log, log.spawns, NOWHERE).document()
    first, second, both = document["spawns"]
    assert both["input_sets"] == second["input_sets"] and list(both["inputs"]) == ["a", "b"]
    assert list(document["input_sets"][first["input_sets"][0]]) == ["a", "b"]
