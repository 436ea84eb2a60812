"""The stream decoder, with no mount: examples, limits and fuzzing."""

import contextlib
import itertools
import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spawnfs.base import limits
from spawnfs.base.errors import InputError
from spawnfs.base.json_stream import StreamError
from spawnfs.frontends.sandboxfs.mappings import Prefixes, build_tree
from spawnfs.frontends.sandboxfs.protocol import (
    Create,
    Destroy,
    Malformed,
    Mapping,
    RequestSplitter,
    decode,
)

LONG = {
    "C": "CreateSandbox",
    "D": "DestroySandbox",
    "i": "id",
    "m": "mappings",
    "q": "prefixes",
    "p": "path",
    "u": "underlying_path",
    "x": "path_prefix",
    "y": "underlying_path_prefix",
    "w": "writable",
}
texts = st.text('{}[]"\\,:/. \n\0aé日😀\udcff', max_size=8)
numbers = st.integers(0, 3)
requests = st.builds(Destroy, texts) | st.builds(
    Create,
    texts,
    st.lists(st.builds(Mapping, texts, texts, numbers, numbers, st.booleans()), max_size=3),
    st.dictionaries(numbers.map(str), texts, max_size=2),
)
keys = st.sampled_from([*LONG, *LONG.values()]) | texts
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=10,
)
cuts = st.lists(st.integers(0, 400), max_size=8)


@st.composite
def spelt(draw):
    """A request, and one of the ways to write it."""

    def fields(**short):
        return {LONG[key] if draw(st.booleans()) else key: value for key, value in short.items()}

    request = draw(requests)
    if isinstance(request, Destroy):
        value = fields(D=request.id)
    else:
        mappings = [
            fields(p=m.path, u=m.underlying_path, x=m.path_prefix, y=m.underlying_path_prefix)
            | fields(w=m.writable)
            for m in request.mappings
        ]
        value = fields(C=fields(i=request.id, m=mappings, q=request.prefixes))
    text = json.dumps(value, ensure_ascii=draw(st.booleans()), indent=draw(st.none() | numbers))
    return request, text.encode(errors="surrogateescape")


def read(data, cuts=()):
    """The requests in `data`, and None in place of a fatal error."""
    splitter, found = RequestSplitter(), []
    try:
        for start, end in itertools.pairwise([0, *sorted(cuts), sys.maxsize]):
            for frame in splitter.feed(data[start:end]):
                found.append(decode(frame))
            splitter.check()
        splitter.close()
    except StreamError:
        found.append(None)
    return found


@given(st.lists(spelt(), max_size=3), st.sampled_from([b"", b" ", b"\r\n"]), cuts)
def test_any_spelling_cut_anywhere(pairs, gap, cuts):
    data = gap.join(text for _, text in pairs)
    expected = [request for request, _ in pairs]
    assert read(data, cuts) == read(data, range(len(data))) == expected


@given(st.dictionaries(keys, values, max_size=3))
def test_no_start_of_valid_json_is_refused(value):
    splitter, data = RequestSplitter(), json.dumps(value).encode()
    for at in range(len(data) - 1):
        assert list(splitter.feed(data[at : at + 1])) == []
        splitter.check()
    assert list(splitter.feed(data[-1:])) == [data]


@given(spelt(), st.integers(0, 200), st.integers(0, 3), st.binary(max_size=4), cuts)
def test_damage_gives_the_same_result_however_it_arrives(pair, at, dropped, added, cuts):
    text = pair[1]
    at %= len(text)
    data = text + text[:at] + added + text[at + dropped :] + text
    found = read(data)
    assert found[0] == pair[0] and found == read(data, cuts)


@given(st.dictionaries(keys, values, max_size=3), st.lists(values, max_size=2))
def test_a_request_with_an_id_is_never_fatal(fields, mappings):
    body = {"m": mappings, **fields, "id": "box"}
    [request] = read(json.dumps({"C": body}).encode())
    assert isinstance(request, Create | Malformed) and request.id == "box"


@given(st.lists(st.tuples(st.text("ab/.", max_size=6), st.booleans()), max_size=5))
def test_mappings_give_a_tree_or_a_refusal(given_):
    mappings = [Mapping(f"/{path}", "/", writable=writable) for path, writable in given_]
    with contextlib.suppress(InputError):
        pending, mapped = [build_tree(mappings, Prefixes(), frozenset())], 0
        for entries in pending:
            assert not {"", ".."} & entries.keys()
            pending += [node for node in entries.values() if isinstance(node, dict)]
            mapped += sum(not isinstance(node, dict) for node in entries.values())
        assert mapped == len(mappings)


def test_requests_may_stand_in_an_array():
    assert read(b'\xef\xbb\xbf[{"D":"a"},\n{"D":"b"}]') == [Destroy("a"), Destroy("b")]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b'{"D":"a"} x', "column 11: .* not 'x'"),
        ('{"D":"a"}'.encode("utf-16"), "UTF-8"),
        (b'{"D":"a",}', "column"),
        (b'{"D":"a\n', "control character"),
        (b'{"C":{"i" "a"', "Expecting ':'"),
        (b'{"C":{"i":nope', "Expecting value"),
        (b'{"C":{]', "not valid JSON"),
        (b'{"C":{}}', "needs an 'id'"),
        (b'{"D":7}', "must be a string"),
        (b'{"C":{"i":"a"},"D":"a"}', "exactly one"),
        (b'{"DestroySandbx":"a"}', "did you mean 'DestroySandbox'"),
        (b'{"C":' + b"[" * limits.NESTING, "nested more than"),
        (b'{"C":' + b"[" * (limits.NESTING - 1) + b"{}", "nested more than"),
    ],
)
def test_broken_input_is_explained_before_it_ends(data, said):
    splitter = RequestSplitter()
    with pytest.raises(StreamError, match=said):
        list(map(decode, splitter.feed(data)))
        splitter.check()


def test_input_that_ends_early():
    assert read(b'{"D":"a"}{"D":"b') == [Destroy("a"), None]


def test_an_endless_request_is_refused_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 1000)
    splitter = RequestSplitter()
    with pytest.raises(StreamError, match="larger than 1,000 bytes"):
        for data in [b'{"D":"', *[b"x" * 100] * 20]:
            list(splitter.feed(data))
    assert splitter.pending <= 1000


def test_too_many_mappings_or_prefixes(monkeypatch):
    monkeypatch.setattr(limits, "INPUTS", 2)
    with pytest.raises(InputError, match="3 mappings are too many"):
        build_tree([Mapping(f"/{n}", "/") for n in range(3)], Prefixes(), frozenset())
    with pytest.raises(InputError, match="3 prefixes are too many"):
        Prefixes().register({"1": "/", "2": "/", "3": "/"})


def test_work_grows_linearly_with_the_request():
    def calls(mappings):
        data = json.dumps({"C": {"i": "a", "m": [{"p": "/\\", "u": "/"}] * mappings}}).encode()
        splitter, count = RequestSplitter(), itertools.count()
        sys.setprofile(lambda *_: next(count))
        try:
            frames = [
                f for at in range(0, len(data), 50) for f in splitter.feed(data[at : at + 50])
            ]
        finally:
            sys.setprofile(None)
        assert frames == [data]
        return next(count)

    assert calls(2000) < 11 * calls(200)
