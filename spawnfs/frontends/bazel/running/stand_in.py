"""One build's instance of the endpoint. It stands in for Bazel's sandbox, and notes what it saw."""

import functools
import threading

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import checked_digest
from spawnfs.base.reapi.messages import Code, StatusError
from spawnfs.execution.spawns.result import Result
from spawnfs.frontends.bazel.asking.graph import BazelAction
from spawnfs.frontends.bazel.asking.survey import Survey
from spawnfs.frontends.bazel.running import resources, untaken
from spawnfs.frontends.bazel.running.action import BazelRun, Surroundings
from spawnfs.frontends.bazel.running.observed import Failure, Observed
from spawnfs.frontends.bazel.running.sorting import NO_SANDBOX, UNLISTED, Sorting, Why
from spawnfs.frontends.reapi.action import naming_all_missing
from spawnfs.frontends.reapi.blob_source import BlobSource
from spawnfs.frontends.reapi.endpoint.instance import ActionPlan, Instance
from spawnfs.frontends.reapi.endpoint.resources import Claim, Resources
from spawnfs.frontends.reapi.endpoint.workspace import Workspace


class StandIn(Instance):
    """An action that it refuses goes to Bazel's own sandbox if `Sorting` foresaw that, or fails."""

    def __init__(
        self, survey: Survey, sorting: Sorting, around: Surroundings, workspace: Workspace
    ) -> None:
        super().__init__(around.sandbox, [workspace], caches_results=False)
        self._survey, self._sorting, self._around = survey, sorting, around
        self._resources = Resources(sorting.totals)
        self.observed: dict[BazelAction, Observed] = {}
        self.unlisted: dict[str, str] = {}
        """The targets of the actions that the survey lacks, by output."""
        self._lock = threading.Lock()

    def plan(
        self, about: pb.RequestMetadata, action: pb.Action, source: BlobSource, cancel: Cancel
    ) -> ActionPlan:
        with naming_all_missing(action, source):
            command = parse(pb.Command, source.read(checked_digest(action.command_digest)))
        outputs = [*command.output_paths, *command.output_files, *command.output_directories]
        named = about.target_id, about.action_mnemonic, about.configuration_id
        known = self._survey.graph.find(*named, outputs)
        if known is None:
            self.unlisted[min(outputs, default="")] = about.target_id or about.action_mnemonic
            raise StatusError(Code.UNIMPLEMENTED, UNLISTED.reason)
        if why := self._sorting.why_declined(known):
            self._of(known).record.why = why
            raise StatusError(Code.UNIMPLEMENTED, why.reason)
        size = next((v.value for v in command.environment_variables if v.name == "TEST_SIZE"), "")
        claim = Claim(self._resources, resources.held_by(known, self._survey.options, size))
        return ActionPlan(claim, functools.partial(self._run, known, action, source, cancel))

    def _of(self, action: BazelAction) -> Observed:
        """An action may have several commands, as a test has for its attempts and its report."""
        with self._lock:
            return self.observed.setdefault(action, Observed())

    def _run(
        self, known: BazelAction, action: pb.Action, source: BlobSource, cancel: Cancel
    ) -> tuple[pb.ActionResult, Result]:
        try:
            with naming_all_missing(action, source):
                run = BazelRun(self._around, source, action, known.requirements, cancel)
                message, result = run.to_the_end()
        except (SpawnfsError, OSError) as error:
            if not (isinstance(error, StatusError) and messages.lacks_blobs(error)):
                reason = f"our sandbox failed: {describe(error)}"
                self._of(known).record.why = Why("that our sandbox failed", reason)
            raise
        survey = self._survey
        untaken.put_in_place(
            message, source, lambda path: f"{survey.execroot}/{survey.graph.unmapped(known, path)}"
        )
        observed = self._of(known)
        if "no-sandbox" in known.requirements:
            observed.record.why = NO_SANDBOX
            return message, result
        observed.add(run.inputs, run.read, run.touched, survey)
        if result.status == "failed":
            observed.record.has_failed = True
            observed.failure = Failure(action, source, known.requirements, result)
        return message, result
