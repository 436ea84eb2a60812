"""A blob's name, which is its SHA-256 and its size, and where a store keeps the blob."""

import hashlib
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, cast

from spawnfs.base.errors import InputError, quote
from spawnfs.base.reapi import pb

EMPTY_HASH = hashlib.sha256().hexdigest()
HASH = re.compile("[0-9a-f]{64}")
_HEX = re.compile("[0-9a-f]*")


class Digest(NamedTuple):
    hash: str
    size: int

    def __str__(self) -> str:
        return f"{self.hash}/{self.size}"


_digest_from_pair = cast("Callable[[tuple[str, int]], Digest]", partial(tuple.__new__, Digest))


def digest_of(data: bytes) -> Digest:
    return Digest(hashlib.sha256(data).hexdigest(), len(data))


def digest_field(digest: Digest) -> pb.Digest:
    return pb.Digest(hash=digest.hash, size_bytes=digest.size)


def checked_digest(message: pb.Digest) -> Digest:
    """A hash becomes part of a path, so nothing else may pass for one."""
    digest = Digest(message.hash, message.size_bytes)
    possible = digest.size >= 0 and (digest.size == 0) == (digest.hash == EMPTY_HASH)
    if not (possible and HASH.fullmatch(digest.hash)):
        raise InputError(f"{quote(str(digest))} is not a SHA-256 digest")
    return digest


def checked_digests(messages: Iterable[pb.Digest]) -> list[Digest]:
    """As `checked_digest`, in half the time."""
    pairs = [(each.hash, each.size_bytes) for each in messages]
    hashes = [h for h, n in pairs if len(h) == 64 and n >= 0 and (n == 0) == (h == EMPTY_HASH)]
    if len(hashes) < len(pairs) or not _HEX.fullmatch("".join(hashes)):
        for name, size in pairs:
            checked_digest(pb.Digest(hash=name, size_bytes=size))
    return list(map(_digest_from_pair, pairs))


def blob_path(blob_dir: str, blob_hash: str) -> str:
    return f"{blob_dir}/{blob_hash[:2]}/{blob_hash[2:]}"
