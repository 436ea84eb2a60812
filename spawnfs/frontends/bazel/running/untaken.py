"""What Bazel's own sandbox leaves in the execroot, and Bazel does not take from a server.

That is the empty directories in a directory output, and a compiler's list of what it read. Bazel
keeps such a list in memory. Bazel 7 would then miss it on disk, and compile again in each build.
"""

import os
from collections.abc import Callable

from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import checked_digest, digest_of
from spawnfs.frontends.reapi.blob_source import BlobSource

_IN_MEMORY = (".d", ".jdeps")
_INLINE_BYTES = 256 << 10


def put_in_place(result: pb.ActionResult, source: BlobSource, place: Callable[[str], str]) -> None:
    """`place` gives the path on disk of an output, for which Bazel has made room."""
    for output, path in _empty_directories(result, source):
        if output.startswith("bazel-out/") and os.path.isdir(top := place(output)):
            os.makedirs(f"{top}/{path}", exist_ok=True)
    for file in () if result.exit_code else result.output_files:
        if file.path.startswith("bazel-out/") and file.path.endswith(_IN_MEMORY):
            data, path = source.read(checked_digest(file.digest)), place(file.path)
            if len(data) <= _INLINE_BYTES:
                file.contents = data  # Which saves Bazel a call.
            if os.path.isdir(os.path.dirname(path)) and not os.path.lexists(path):
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o555), "wb") as new:
                    new.write(data)


def _empty_directories(result: pb.ActionResult, source: BlobSource) -> list[tuple[str, str]]:
    """Such as `("bazel-out/tree", "a/b")`."""
    found = []
    for output in result.output_directories:
        tree = parse(pb.Tree, source.read(checked_digest(output.tree_digest)))
        known = {digest_of(data).hash: parse(pb.Directory, data) for data in (b"", *tree.children)}
        pending = [("", parse(pb.Directory, tree.root))]
        while pending:
            prefix, directory = pending.pop()
            for node in directory.directories:
                if node.digest.size_bytes:
                    pending.append((f"{prefix}{node.name}/", known[node.digest.hash]))
                else:
                    found.append((output.path, prefix + node.name))
    return found
