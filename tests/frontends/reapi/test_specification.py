"""Rules from the text of the Remote Execution API, for the endpoint and for the runner."""

import pytest

from spawnfs.base import limits
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import digest_of
from spawnfs.base.reapi.messages import Code, missing_blobs, packed
from spawnfs.daemon.merkle import Digest
from tests.support.reapi.raw import Raw, asked_again
from tests.support.reapi.trees import Blobs, unique


@pytest.fixture(params=["server", "buildbox"])
def raw(request):
    with Raw(request.getfixturevalue(request.param).url) as raw:
        yield raw


def test_every_missing_blob_is_listed(raw):
    many = {str(number): unique() for number in range(500)}
    gone = {"unknown": unique()}
    inputs = {"top": unique(), "a": {"b": many}, "gone": gone, "here": unique()}
    script, blobs = f": {unique()}", Blobs()
    action = blobs.action(script, inputs)
    directory, command = (
        blobs[Digest(each.hash, each.size_bytes)]
        for each in (blobs.tree(gone), action.command_digest)
    )
    lacking = [inputs["top"], *many.values(), directory, command]
    response = raw.run(script, inputs, without=lacking)
    assert sorted(asked_again(response)) == sorted(f"blobs/{digest_of(each)}" for each in lacking)


def test_the_longest_list_of_them_fits_in_a_clients_default_limit():
    error = missing_blobs([Digest(f"{number:064}", 1 << 40) for number in range(50_000)])
    response = pb.Operation(response=packed(pb.ExecuteResponse(status=error.status())))
    assert 3 * limits.MIB < response.ByteSize() < 4 * limits.MIB


def test_the_capabilities_name_the_node_properties(raw):
    found = raw.call(messages.GET_CAPABILITIES, pb.Named()).execution_capabilities
    assert found.supported_node_properties == ["bazel_tool_input", "unix_mode"]
    marked = (b"tool", {"properties": [{"name": "bazel_tool_input"}]})
    assert raw.output("cat f", {"f": marked}) == b"tool"


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"inputs": {"f": (b"1", {"mtime": {"seconds": 1}})}}, "'mtime'"),
        ({"inputs": {"d": ({}, {"mtime": {}})}}, "'mtime'"),
        ({"inputs": {"l": ("f", {"properties": [{"name": "owner"}]})}}, "'owner'"),
        ({"inputs": {"l": ("f", {"unix_mode": {"value": 0o600}})}}, "0600"),
        ({"inputs": {"f": (b"1", {"unix_mode": {"value": 0o4755}})}}, "4755"),
        ({"action": {"platform": {"properties": [{"name": "umask", "value": "9"}]}}}, "not octal"),
        ({"output_node_properties": ["mtime", "unix_mode"]}, "'mtime'"),
    ],
)
def test_other_properties_are_refused(raw, how, message):
    status = raw.run(":", **how).status
    assert status.code == Code.INVALID_ARGUMENT and message in status.message


def test_inputs_have_the_modes_that_they_are_given(raw):
    def mode(bits):
        return {"unix_mode": {"value": bits}}

    inner = {"f": (b"1", mode(0o600)), "empty": (b"", mode(0o710)), "plain": b"1"}
    script = "stat -c %a d d/f d/empty d/plain"
    assert raw.output(script, {"d": (inner, mode(0o750))}).split() == b"750 600 710 444".split()


def test_outputs_have_their_modes_if_asked(raw):
    script = "touch f; chmod 640 f; mkdir -m 750 d; touch d/g; chmod 0 d/g"
    (unasked,) = raw.run(script, output_paths=["f"]).result.output_files
    assert not unasked.HasField("node_properties")
    result = raw.run(script, output_paths=["d", "f"], output_node_properties=["unix_mode"]).result
    tree = result.output_directories[0].tree_digest
    root = pb.Directory.FromString(
        pb.Tree.FromString(raw.read(f"blobs/{tree.hash}/{tree.size_bytes}")).root
    )
    nodes = [each.node_properties for each in (*result.output_files, root, *root.files)]
    assert [each.unix_mode.value for each in nodes] == [0o640, 0o750, 0]
    assert all(each.HasField("unix_mode") for each in nodes)


def test_a_link_is_also_given_in_the_fields_of_the_first_version(raw):
    to_files = {"a": "in/f", "b": "nowhere", "c": "c", "d": "/etc/passwd", "e": ".."}
    to_directories = {"f": "in", "g": "made", "h": "/usr", "i": "alias/../in/.", "j": "f", "k": "."}
    links = to_files | to_directories
    script = "mkdir made; " + "; ".join(f"ln -s {to} {name}" for name, to in links.items())
    result = raw.run(script, {"in": {"f": b"1"}, "alias": "in"}, output_paths=[*links]).result
    fields = (result.output_symlinks, result.output_file_symlinks, result.output_directory_symlinks)
    found = [{link.path: link.target for link in field} for field in fields]
    assert found == [links, to_files, to_directories]
