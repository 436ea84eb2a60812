"""Requests, good and bad, sent to the real command."""

import os

import pytest

from spawnfs.base import limits
from tests.frontends.sandboxfs.process import mapping


def test_requests_as_bazel_sends_them(start, source):
    fs = start("--allow=self")
    fs.send(
        b'{"C":{"i":"empty","m":[]}}{"C":{"i":"0","m":[{"x":1,"p":"ws","y":2,"u":"dir","w":true}],'
        b'"q":{"1":"/","2":"%b"}}}{"D":"0"}{"C":{"i":"1","m":[{"x":1,"p":"","y":2,"u":""}]}}'
        % os.fsencode(source)
    )
    assert [fs.reply() for _ in range(4)] == [
        {"id": name, "error": None} for name in ("empty", "0", "0", "1")
    ]
    assert sorted(os.listdir(fs.path)) == ["1", "empty"]
    assert (fs.path / "1/file").read_text() == "text"


def test_prefixes_outlast_a_failed_request_and_never_change(fs, source):
    def create(name, prefixes):
        given = {"path": "/f", "underlying_path": name, "underlying_path_prefix": 7}
        request = {"id": name, "mappings": [given], "prefixes": prefixes}
        return fs.ask({"CreateSandbox": request})["error"]

    assert "No such file" in create("missing", {"7": str(source)})
    assert create("file", {}) is None
    assert "Prefix 7 already had path" in create("dir", {"7": "/elsewhere"})
    assert create("dir", {"7": f"{source}/"}) is None


def test_raw_bytes_that_are_not_utf8(fs, source):
    request = b'{"C":{"i":"box","m":[{"p":"/\xff","u":"%b/file"}]}}' % os.fsencode(source)
    assert fs.ask(request)["error"] is None
    assert os.listdir(os.fsencode(fs.path / "box")) == [b"\xff"]


def test_one_missing_target_among_many_is_found(fs, source):
    for number in range(50):
        (source / str(number)).touch()
    mappings = [mapping(f"/{number}", source / str(number)) for number in range(51)]
    assert '50": No such file' in fs.ask({"C": {"i": "box", "m": mappings}})["error"]
    assert len(os.listdir(fs.create("box", *mappings[:50]))) == 50


BAD_MAPPINGS = [
    ({"p": "/good/f", "u": "@/file"}, "Already mapped"),
    ({"p": "/good", "u": "@/dir"}, "list it first"),
    ({"p": "/", "u": "@/dir"}, "Root can be mapped at most once"),
    ({"p": "/good/f/inside", "u": "@/file"}, "not a directory"),
    ({"p": "/a", "u": "@/missing"}, "No such file"),
    ({"p": "/a", "u": "@/file/below"}, "Not a directory"),
    ({"p": "/a", "u": "MOUNT/other/f"}, "own mounts"),
    ({"p": "a", "u": "@/file"}, "not absolute"),
    ({"p": "/a", "u": "file"}, "not absolute"),
    ({"p": "/../a", "u": "@/file"}, "is not normalized"),
    ({"p": "/a\0", "u": "@/file"}, "NUL"),
    ({"p": "/\ud800", "u": "@/file"}, "not valid text"),
    ({"p": "/" + "a" * (limits.NAME_BYTES + 1), "u": "@/file"}, "name longer"),
    ({"p": "/a" * (limits.PATH_DEPTH + 1), "u": "@/file"}, "deeper"),
    ({"p": "/a", "u": "/name" * limits.PATH_BYTES}, "longer than"),
    ({"p": "a", "x": 99, "u": "@/file"}, "Prefix 99 does not exist"),
    ({"p": "/a", "x": 1, "u": "@/file"}, "must be relative"),
    ({"p": "/a"}, "mappings[1]: 'underlying_path' is missing"),
    ({"p": 5, "u": "@/file"}, "'path' must be a string, not 5"),
    ({"p": "/a", "u": "@/file", "w": "yes"}, "true or false"),
    ({"p": "/a", "u": "@/file", "writeable": True}, "did you mean 'writable'"),
    ({"p": "/a", "path": "/b", "u": "@/file"}, "given twice"),
]


@pytest.mark.parametrize(("bad", "said"), BAD_MAPPINGS, ids=[said for _, said in BAD_MAPPINGS])
def test_a_bad_mapping_leaves_no_sandbox(fs, source, bad, said):
    other = fs.create("other", mapping("/f", source / "file"))
    if "u" in bad:
        bad = {**bad, "u": bad["u"].replace("@", str(source)).replace("MOUNT", str(fs.path))}
    mappings = [mapping("/good/f", source / "file"), bad]
    reply = fs.ask({"C": {"i": "box", "m": mappings, "q": {"1": "/"}}})
    assert reply["id"] == "box" and said in reply["error"]
    assert (os.listdir(fs.path), (other / "f").read_text()) == (["other"], "text")


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        ({"C": {"i": "other", "m": [{"p": "/f", "u": "/"}]}}, "Already mapped"),
        ({"C": {"i": ""}}, "Identifier cannot be empty"),
        ({"D": ""}, "Identifier cannot be empty"),
        ({"C": {"i": ".."}}, "file name"),
        ({"C": {"i": "a/b"}}, "Identifier a/b is not a basename"),
        ({"C": {"i": "box", "m": {}}}, "must be an array"),
        ({"C": {"i": "box", "q": {"0": "/"}}}, "from 1"),
        ({"C": {"i": "box", "q": {"one": "/"}}}, "from 1"),
        ({"C": {"i": "box", "q": {"5": "relative"}}}, "absolute"),
        ({"D": "box"}, "Unknown entry"),
        ({"D": "other/f"}, "file name"),
    ],
)
def test_a_bad_request_changes_nothing(fs, source, request_, said):
    other = fs.create("other", mapping("/f", source / "file"))
    reply = fs.ask(request_)
    assert reply["id"] is not None and said in reply["error"]
    assert (os.listdir(fs.path), (other / "f").read_text()) == (["other"], "text")


@pytest.mark.parametrize("broken", [b"nonsense", b'{"C": {"i": oops', b'{"Create": {}}'])
def test_broken_json_ends_the_requests_but_not_the_mount(start, source, broken):
    fs = start()
    box = fs.create("box", mapping("/f", source / "file"))
    reply = fs.ask(broken)
    assert reply["id"] is None and reply["error"]
    fs.send(b'{"D":"box"}' * 20_000)
    assert (box / "f").read_text() == "text"


def test_the_number_of_sandboxes_is_limited(start, tmp_path):
    (tmp_path / "in").write_text("".join(f'{{"C":{{"i":"{n}"}}}}' for n in range(limits.VIEWS + 1)))
    fs = start(f"--input={tmp_path}/in")
    errors = [fs.reply()["error"] for _ in range(limits.VIEWS + 1)]
    assert not any(errors[:-1]) and "limit" in errors[-1]
