"""What `spawnfs serve` changes in the calls to BuildBox's engine, which has no options for it.

The engine always caches results, and does not know what our runner can do.
"""

import os
from collections.abc import Iterator

from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import blob_path, checked_digest
from spawnfs.base.reapi.messages import Code, StatusError
from spawnfs.frontends.reapi.cache import RESULTS
from spawnfs.frontends.reapi.properties import add_abilities
from spawnfs.frontends.reapi.proxy import ProxiedCall
from spawnfs.staging.removal import remove


def amended(cache: str, caches_results: bool, call: ProxiedCall) -> Iterator[bytes]:
    """Given its first two arguments, this is a proxy's rule."""
    if call.method == messages.GET_CAPABILITIES.name:
        for response in call.forward(call.requests):
            yield add_abilities(parse(pb.ServerCapabilities, response)).SerializeToString()
    elif caches_results:
        yield from call.forward(call.requests)
    elif call.method == messages.GET_ACTION_RESULT.name:
        raise StatusError(Code.NOT_FOUND, "this server was started without --cache_results")
    elif call.method == messages.UPDATE_ACTION_RESULT.name:
        yield parse(pb.UpdateActionResultRequest, next(call.requests, b"")).action_result
    elif call.method == messages.EXECUTE.name:
        request = parse(pb.ExecuteRequest, next(call.requests, b""))
        stored = blob_path(f"{cache}/{RESULTS}", checked_digest(request.action_digest).hash)
        request.skip_cache_lookup, is_new = True, not os.path.exists(stored)
        for response in call.forward(iter([request.SerializeToString()])):
            if is_new and parse(pb.Operation, response).done:
                remove(stored)
            yield response
    else:
        yield from call.forward(call.requests)
