"""What an action's platform properties ask of its sandbox. Most are for a farm's scheduler."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from spawnfs.base.errors import InputError, quote
from spawnfs.base.reapi import pb
from spawnfs.base.umask import PLAIN_UMASK
from spawnfs.daemon.merkle import NODE_PROPERTIES

_NETWORK_TAGS = {None: (), "on": ("requires-network",), "off": ("block-network",)}
_IMAGES = ("container-image", "chrootRootDigest")
"""How Bazel and BuildBox name an action's root filesystem."""


class Asked(NamedTuple):
    tags: tuple[str, ...]
    umask: int


def properties_of(action: pb.Action, command: pb.Command) -> dict[str, str]:
    return {p.name: p.value for p in action.platform.properties or command.platform.properties}


def asked_by(given: Mapping[str, str]) -> Asked:
    if image := next(filter(given.get, _IMAGES), None):
        raise InputError(
            f"the platform property {image} cannot be honoured, as actions use the server's own "
            "tools; remove it, or leave it empty"
        )
    network, umask = given.get("network"), given.get("umask", f"{PLAIN_UMASK:o}")
    if network not in _NETWORK_TAGS:
        raise InputError(f"the platform property network is {quote(network)}, not on or off")
    if not re.fullmatch("0?[0-7]{1,3}", umask):
        raise InputError(f"the platform property umask is {quote(umask)}, not octal such as 077")
    return Asked(_NETWORK_TAGS[network], int(umask, 8))


def add_abilities(capabilities: pb.ServerCapabilities) -> pb.ServerCapabilities:
    """Tells a client which properties it can rely on."""
    capabilities.spawnfs_platform_properties[:] = ["network", "umask"]
    capabilities.execution_capabilities.supported_node_properties[:] = NODE_PROPERTIES
    return capabilities
