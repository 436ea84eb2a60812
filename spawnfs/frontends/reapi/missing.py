"""Finding every blob that an action lacks, so that its client can send them all at once."""

from collections.abc import Callable, Collection

from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import Digest, checked_digest, checked_digests


def all_missing(
    action: pb.Action,
    missing: Callable[[Collection[Digest]], Collection[Digest]],
    read: Callable[[Digest], bytes],
) -> set[Digest]:
    """What lies below a missing directory cannot be known, until that has been sent."""
    level = {checked_digest(action.input_root_digest)}
    files = {checked_digest(action.command_digest)}
    lacking, seen = set[Digest](), set[Digest]()
    while level:
        seen |= level
        lacking.update(missing(level))
        found = [parse(pb.Directory, read(digest)) for digest in level - lacking]
        files.update(checked_digests(node.digest for each in found for node in each.files))
        level = {*checked_digests(n.digest for each in found for n in each.directories)} - seen
    return lacking.union(missing(files))
