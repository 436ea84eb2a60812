"""What an instance name stands for, and who is calling."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from spawnfs.base.cancel import Cancel
from spawnfs.base.reapi import pb
from spawnfs.frontends.reapi.endpoint.workspace import Workspace
from spawnfs.frontends.reapi.sandboxes import ActionSandbox


@dataclass(frozen=True)
class Instance:
    sandbox: ActionSandbox
    workspaces: Sequence[Workspace] = ()
    stands_in: bool = False
    """Whether it replaces Bazel's own sandbox in the one workspace."""
    caches_results: bool = False
    """A result's key leaves out the host's tools, so it goes stale when one of those changes."""
    tags: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By the label of a target."""


Instances: TypeAlias = Callable[[str], Instance]


class CallContext(NamedTuple):
    """The other end of one call."""

    metadata: Callable[[], pb.RequestMetadata]
    hung_up: Callable[[], Cancel]
    """Gives what is set when the call ends, however it ends."""
