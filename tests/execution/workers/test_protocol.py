"""The two encodings, with no worker."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spawnfs.base.varint import delimited
from spawnfs.execution.workers import pb
from spawnfs.execution.workers.protocol import (
    CODECS,
    NoiseError,
    WorkerRequest,
    WorkerResponse,
)

RESPONSES = st.builds(
    WorkerResponse,
    st.integers(-(2**31), 2**31 - 1),
    st.text('{}"\\\né x', max_size=200).map(str.encode),
    st.integers(0, 2**31 - 1),
    st.booleans(),
)


def encoded(protocol, response):
    if protocol == "proto":
        return delimited(pb.WorkResponse(**response._asdict()).SerializeToString())
    values = response._replace(output=response.output.decode())
    fields = zip(("exitCode", "output", "requestId", "wasCancelled"), values, strict=True)
    return json.dumps({k: v for k, v in fields if v}, indent=1, ensure_ascii=False).encode()


def decoded(protocol, data, step=1 << 30):
    codec, found = CODECS[protocol](), []
    for at in range(0, len(data), step):
        codec.unread += data[at : at + step]
        found += iter(codec.next_response, None)
    return found


def test_requests_have_bazels_layout():
    request = WorkerRequest(["a", ""], [("p", b"d")], 7, True, "s")
    assert CODECS["proto"]().encode(request) == (
        b"\x14\x0a\x01a\x0a\x00\x12\x06\x0a\x01p\x12\x01d\x18\x07\x20\x01\x32\x01s"
    )
    assert CODECS["json"]().encode(request) == (
        b'{"arguments":["a",""],"inputs":[{"path":"p","digest":"ZA=="}],'
        b'"requestId":7,"cancel":true,"sandboxDir":"s"}\n'
    )
    assert CODECS["json"]().encode(WorkerRequest(["a"])) == b'{"arguments":["a"]}\n'


@pytest.mark.parametrize("protocol", CODECS)
@given(st.lists(RESPONSES, max_size=4), st.integers(1, 300))
def test_responses_survive_any_cutting(protocol, responses, step):
    data = b"".join(encoded(protocol, each) for each in responses)
    assert decoded(protocol, data, step) == responses


@pytest.mark.parametrize("protocol", CODECS)
@given(RESPONSES, st.integers(0, 60), st.binary(max_size=8), st.integers(1, 9))
def test_damage_gives_one_verdict_however_it_is_cut(protocol, response, at, patch, step):
    def verdict(size):
        try:
            return decoded(protocol, data[:at] + patch + data[at + 1 :], size)
        except NoiseError:
            return "noise"

    data = encoded(protocol, response)
    assert verdict(step) == verdict(1000)


@pytest.mark.parametrize("protocol", CODECS)
@pytest.mark.parametrize(
    "noise",
    [b"hi\n", b"A warning\n", b"\nStarting up\n", "é!\n".encode(), b"\x1b[1mx", b"\xff" * 9],
)
def test_short_noise_is_noticed_at_once(protocol, noise):
    with pytest.raises(NoiseError):
        decoded(protocol, noise)


@pytest.mark.parametrize("noise", [b'{"level":"info"}', b'{"exitCode":[]}', b"{'a': 1}", b"[]"])
def test_json_that_is_no_response_is_noise(noise):
    with pytest.raises(NoiseError):
        decoded("json", noise)


def test_json_from_other_libraries():
    data = b'\r\n{"exit_code": "3", "output": null, "new": {"a": "}"}}\n{}'
    assert decoded("json", data) == [WorkerResponse(3), WorkerResponse()]
