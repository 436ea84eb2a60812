"""The course of one build: the survey, the build itself, the replays, and the verdict."""

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from spawnfs.base import stalls
from spawnfs.base.errors import SpawnfsError, UnavailableError, describe
from spawnfs.base.home import Home
from spawnfs.base.reapi.digests import checked_digest
from spawnfs.checking.verdict import Unchecked, Verdict
from spawnfs.daemon.client import DaemonClient
from spawnfs.execution.host_process.server import HostConnection
from spawnfs.frontends.bazel.asking import events
from spawnfs.frontends.bazel.asking.survey import LastBuild, Survey
from spawnfs.frontends.bazel.command_line import CommandLine
from spawnfs.frontends.bazel.judging.account import Account
from spawnfs.frontends.bazel.judging.lacked import Search
from spawnfs.frontends.bazel.messages import BuildRequest, Conclusion, Ended, Run
from spawnfs.frontends.bazel.running import flags
from spawnfs.frontends.bazel.running.action import Surroundings
from spawnfs.frontends.bazel.running.observed import Observed
from spawnfs.frontends.bazel.running.settings import policy_for, sandbox_for
from spawnfs.frontends.bazel.running.sorting import Sorting, Why
from spawnfs.frontends.bazel.running.stand_in import StandIn
from spawnfs.frontends.bazel.running.workspace_views import WorkspaceViews
from spawnfs.frontends.reapi.endpoint.instance import Instance
from spawnfs.frontends.reapi.endpoint.workspace import Workspace
from spawnfs.frontends.reapi.sandboxes import ActionSandboxes

_FAILED = (1, 3)
"""Bazel's exit codes for an action that failed, and for a test."""
_INTERRUPTED, _SERVER_TROUBLE = 8, (9, 36, 37)
_REPLAYED_SECONDS = 10
"""Nobody waits for the replay of a longer command, unless they have asked for a verdict."""


class Endpoint(Protocol):
    home: Home
    sandboxes: ActionSandboxes
    address: str

    @property
    def workspace(self) -> Callable[[str, str], Workspace]: ...
    def serving(self, instance: Instance) -> contextlib.AbstractContextManager[str]: ...


class BazelBuild:
    def __init__(
        self, endpoint: Endpoint, request: BuildRequest, connection: HostConnection, scratch: str
    ) -> None:
        self._endpoint, self._request, self._connection = endpoint, request, connection
        self._line, self._scratch = CommandLine(request.words), scratch
        self._notes: list[str] = []
        self.to_keep: LastBuild | None = None

    def _run(self, run: Run, meanwhile: Callable[[], object] = lambda: None) -> int:
        self._connection.say(run)
        meanwhile()
        return self._connection.hear(Ended).code

    def lead(self, last: LastBuild | None) -> Conclusion:
        # The host ends when the daemon does, and that stays for as long as it has a client.
        with DaemonClient.open(self._endpoint.home) as daemon:
            survey = Survey(self._request, self._scratch, self._run, last)
            return self._build(survey, daemon) if survey.is_whole else self._unsurveyed(survey)

    def _unsurveyed(self, survey: Survey) -> Conclusion:
        """Bazel has refused the command, and is left to say why."""
        if survey.code in _SERVER_TROUBLE and not survey.told.sent:
            # Its client has said why. A second try might work, and would then check nothing.
            return Conclusion(survey.code, None, shows_held=True)
        code = self._run(Run(self._request.words))
        why = "Bazel did not say what it would do, so it built in its own sandbox"
        unchecked = [] if code else [Unchecked("every action", why)]
        return Conclusion(code, Verdict(unchecked=unchecked, noun="checked action"))

    def _build(self, survey: Survey, daemon: DaemonClient) -> Conclusion:
        request, given = self._request, survey.options
        sorting = Sorting(survey, request.unwatched)
        told = os.path.join(survey.workspace, os.path.expanduser(given.value(events.FILE_OPTION)))
        ours, script = [], f"{self._scratch}/script"
        if not given.value(events.FILE_OPTION):
            ours += events.flags_for(told := f"{self._scratch}/events")
        if self._line.command == "run" and not given.value("script_path"):
            ours += [f"--script_path={script}"] * (given.value("run") != "false")

        stand_in = obstacle = None
        with contextlib.ExitStack() as stack:
            try:
                around = self._surroundings(survey, daemon)
            except SpawnfsError as error:
                obstacle = Why("in Bazel's sandbox", f"it ran in Bazel's sandbox: {error}")
                self._notes.append(f"this build uses Bazel's own sandbox: {error}")
            else:
                if around.audits and not around.sandbox.stager.audits:
                    raise UnavailableError("--unused needs FUSE", "see `spawnfs doctor`")
                workspace = self._endpoint.workspace(survey.workspace, survey.output_base)
                stand_in = StandIn(survey, sorting, around, workspace)
                name = stack.enter_context(self._endpoint.serving(stand_in))
                ours += flags.endpoint_flags(given, self._endpoint.address, name)
                ours += sorting.flags()
                ours += flags.disk_cache_flags(survey, wants_a_verdict=request.wants_a_verdict)
                self._notes += [*flags.notes_on(given), *around.sandbox.runtime.warnings()]
            words = self._line.with_flags(ours)
            run = Run(words, notes=self._notes, shows_held=survey.has_news)
            code = self._run(run, lambda: survey.graph.makers)
            survey.has_news, self._notes = False, []

        observed = dict(stand_in.observed) if stand_in else {}
        if stand_in and code in _FAILED:
            self._explain(survey, around, [each for each in observed.values() if each.failure])
        built = _told(told, survey)
        account = Account(request, survey, sorting, built, obstacle)
        fresh = {action: each.record for action, each in observed.items()}
        records = account.settle(fresh, self._endpoint.home, self._notes.append)
        if code == _INTERRUPTED:
            return Conclusion(code, None)
        verdict = account.verdict(records, stand_in.unlisted if stand_in else {})
        self.to_keep = survey.to_keep(built)
        return Conclusion(code, verdict, self._notes, [] if code else _command_in(script))

    def _surroundings(self, survey: Survey, daemon: DaemonClient) -> Surroundings:
        sandbox = sandbox_for(survey, self._endpoint.sandboxes)
        workspace = os.path.realpath(survey.workspace)
        views = WorkspaceViews(daemon, workspace)
        return Surroundings(
            sandbox, policy_for(survey, sandbox), workspace, views, self._request.finds_unused
        )

    def _explain(self, survey: Survey, around: Surroundings, failed: list[Observed]) -> None:
        """Looks for the files that each lacked."""

        def search(observed: Observed) -> None:
            failure = observed.failure
            assert failure is not None
            is_short = failure.result.timings["run"] < _REPLAYED_SECONDS
            if is_short or self._request.wants_a_verdict:
                try:
                    inputs = failure.source.inputs(checked_digest(failure.action.input_root_digest))
                    found = Search(survey, around, failure, inputs.tree, self._connection.cancel)
                    observed.record.lacked = found.lacked()
                except (SpawnfsError, OSError) as error:
                    reason = f"it failed, and could not be replayed: {describe(error)}"
                    observed.record.why = Why("not replayed", reason)

        if failed and not around.has_views:
            self._notes.append("this host allows no replays, so no missing file can be named")
            return
        with stalls.excused(), ThreadPoolExecutor(around.sandbox.runtime.jobs) as pool:
            list(pool.map(search, failed))


def _told(path: str, survey: Survey) -> events.BuildEvents:
    """The build's events. If the user sends them to a pipe, only its targets are known."""
    told = events.BuildEvents(path if os.path.isfile(path) else os.devnull)
    if not told.targets:
        told.targets = told.tests = survey.told.targets
    return told


def _command_in(script: str) -> list[str]:
    """`bazel run` writes its command there, and does not run it, so our verdict can come first."""
    if not os.path.exists(script):
        return []
    with open(script, "rb") as file:
        return [
            os.fsdecode(file.readline()).removeprefix("#!").strip(),
            "-c",
            os.fsdecode(file.read()),
        ]
