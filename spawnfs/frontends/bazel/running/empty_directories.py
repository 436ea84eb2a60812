"""The empty directories inside a directory output.

Bazel's own sandbox leaves them in the execroot. From a server it takes only files and links, so an
endpoint that stands in for that sandbox makes them there itself.
"""

import os

from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import checked_digest, digest_of
from spawnfs.frontends.reapi.blob_source import BlobSource


def find(result: pb.ActionResult, source: BlobSource) -> list[tuple[str, str]]:
    """Such as `("bazel-out/tree", "a/b")`. `result` must be one that this endpoint has made."""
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


def make(empty: list[tuple[str, str]], execroot: str) -> None:
    """Only inside an output that Bazel has prepared, as it does before it asks for the action."""
    for output, path in empty:
        if output.startswith("bazel-out/") and os.path.isdir(f"{execroot}/{output}"):
            os.makedirs(f"{execroot}/{output}/{path}", exist_ok=True)
