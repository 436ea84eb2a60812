"""Asking an endpoint which actions it has running and queued."""

import contextlib
import os
import time
from typing import NamedTuple

from spawnfs.base.errors import SpawnfsError
from spawnfs.base.home import Home
from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.messages import Stage, StatusError, seconds_of
from spawnfs.base.services.service import short_address
from spawnfs.execution.remote.channel import Caller, Channel, Endpoint
from spawnfs.frontends.reapi.address import BAZEL_SOCKET, SERVE_SOCKET, Address

_SECONDS = 10


class Unfinished(NamedTuple):
    state: str
    seconds: float
    """In that state."""
    mnemonic: str
    target: str
    digest: str


def unfinished_actions(where: str | None) -> list[Unfinished]:
    """With no address, those of the home's own two endpoints, if they run."""
    if where is not None:
        return _ask(Address.parse(where, "ADDRESS"))
    found = []
    for path in filter(os.path.exists, map(Home().path, (BAZEL_SOCKET, SERVE_SOCKET))):
        with short_address(path) as short:
            found += _ask(Address(short)) if Address(short).answers() else []
    return found


def _ask(address: Address) -> list[Unfinished]:
    with contextlib.closing(Channel(Endpoint(address.url, timeout=_SECONDS))) as channel:
        try:
            listed = Caller(channel).once(messages.LIST_OPERATIONS, pb.Named())
        except StatusError as error:
            raise SpawnfsError(f"{address} did not list its actions: {error}") from None
    return [_described(each) for each in listed.operations if not each.done]


def _described(operation: pb.Operation) -> Unfinished:
    metadata = parse(pb.ExecuteOperationMetadata, operation.metadata.value)
    so_far, is_running = metadata.partial_execution_metadata, metadata.stage == Stage.EXECUTING
    told = [each.value for each in so_far.auxiliary_metadata if "RequestMetadata" in each.type_url]
    about = parse(pb.RequestMetadata, b"".join(told))
    since = seconds_of(so_far.worker_start if is_running else so_far.queued)
    return Unfinished(
        "running" if is_running else "queued",
        round(time.time() - since, 3) if since else 0,
        about.action_mnemonic,
        about.target_id,
        f"{metadata.action_digest.hash}/{metadata.action_digest.size_bytes}",
    )
