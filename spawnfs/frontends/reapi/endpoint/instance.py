"""What an instance name stands for, and who is calling."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from spawnfs.base.cancel import Cancel
from spawnfs.base.reapi import pb
from spawnfs.execution.spawns.result import Result
from spawnfs.frontends.reapi.action import ActionSettings, run_action
from spawnfs.frontends.reapi.blob_source import BlobSource
from spawnfs.frontends.reapi.endpoint.resources import Claim, Resources
from spawnfs.frontends.reapi.endpoint.workspace import Workspace
from spawnfs.frontends.reapi.sandboxes import ActionSandbox


class ActionPlan(NamedTuple):
    claim: Claim
    run: Callable[[], tuple[pb.ActionResult, Result]]
    """Called once the claim is met."""


class Instance:
    """A result's key leaves out the host's tools, so a cached one goes stale when those change."""

    def __init__(
        self, sandbox: ActionSandbox, workspaces: Sequence[Workspace], *, caches_results: bool
    ) -> None:
        self.sandbox = sandbox
        self.workspaces = workspaces
        self.caches_results = caches_results
        self._one_job = Claim(Resources({"jobs": sandbox.runtime.jobs}), {"jobs": 1})

    def plan(
        self, about: pb.RequestMetadata, action: pb.Action, source: BlobSource, cancel: Cancel
    ) -> ActionPlan:
        run = functools.partial(run_action, self.sandbox, source, action, ActionSettings(cancel))
        return ActionPlan(self._one_job, run)


Instances: TypeAlias = Callable[[str], Instance]


class CallContext(NamedTuple):
    """The other end of one call."""

    metadata: Callable[[], pb.RequestMetadata]
    hung_up: Callable[[], Cancel]
    """Gives what is set when the call ends, however it ends."""
    is_overdue: Callable[[], bool]
    """Whether the deadline that the client gave the call has come."""
