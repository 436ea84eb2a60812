"""Running one action of the Remote Execution API in our sandbox."""

import contextlib
import dataclasses
import os
import posixpath
import socket
import time
from collections.abc import Iterator, Mapping
from functools import partial

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import InputError, SpawnfsError, describe, quote, within
from spawnfs.base.paths import ancestors, is_within, is_within_any, view_path
from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import checked_digest
from spawnfs.base.reapi.messages import Code, StatusError, seconds_of, time_field
from spawnfs.daemon.merkle import check_properties, input_at
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.backends.backend import Invocation
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.launcher.command import Command, Exit
from spawnfs.execution.pipeline import InputFaultError, Pipeline
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.remote.dropped import packed_dropped
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.spawns.spawn import Spawn
from spawnfs.execution.spawns.spawn_file import checked
from spawnfs.frontends.reapi.blob_source import BlobSource, all_missing
from spawnfs.frontends.reapi.capture import Capture, leads_to_directory
from spawnfs.frontends.reapi.properties import Asked, asked_by, properties_of
from spawnfs.frontends.reapi.sandboxes import ActionSandbox
from spawnfs.staging.arrange import arrange
from spawnfs.staging.disk import is_out_of_room
from spawnfs.staging.layout import Exposure, Layout
from spawnfs.staging.outputs.collect import Collected
from spawnfs.staging.view import View
from spawnfs.vfs.digests import check_copy
from spawnfs.vfs.folder import PLAIN_DIRECTORY
from spawnfs.vfs.tree import Hashed, leaves


@dataclasses.dataclass(frozen=True)
class ActionSettings:
    """How to run an action, beyond what the API can say."""

    cancel: Cancel
    captures_streams: bool = True
    stores_directories: bool = False
    """BuildBox's cache answers only if each directory of an output is a blob too."""


def run_action(
    sandbox: ActionSandbox, source: BlobSource, action: pb.Action, settings: ActionSettings
) -> tuple[pb.ActionResult, Result]:
    """The result for the client, with all its blobs stored, and the same in our own terms."""
    with naming_all_missing(action, source):
        return ActionRun(sandbox, source, action, settings).to_the_end()


@contextlib.contextmanager
def naming_all_missing(action: pb.Action, source: BlobSource) -> Iterator[None]:
    """If one blob is missing, the client is told of every one."""
    try:
        yield
    except StatusError as error:
        if messages.lacks_blobs(error) and (lacking := all_missing(action, source)):
            raise messages.missing_blobs(lacking) from None
        raise


def status_of(error: SpawnfsError | OSError) -> StatusError:
    """What the client is told of an action that spawnfs could not run."""
    if isinstance(error, StatusError):
        return error
    if isinstance(error, InputError):
        return StatusError(Code.INVALID_ARGUMENT, str(error))
    if isinstance(error, InputFaultError):
        return StatusError(Code.FAILED_PRECONDITION, str(error))
    code = Code.RESOURCE_EXHAUSTED if is_out_of_room(error) else Code.INTERNAL
    return StatusError(code, describe(error))


def timed_out(action: pb.Action) -> StatusError:
    seconds = seconds_of(action.timeout)
    return StatusError(Code.DEADLINE_EXCEEDED, f"the action timed out after {seconds:g} s")


class ActionRun(Pipeline):
    """A subclass may ask for another sandbox than the action's properties do."""

    def __init__(
        self,
        sandbox: ActionSandbox,
        source: BlobSource,
        action: pb.Action,
        settings: ActionSettings,
    ) -> None:
        self._began = time.perf_counter()
        self._sandbox = sandbox
        self._source = source
        self._action = action
        self._settings = settings
        self._command = command = parse(
            pb.Command, source.read(checked_digest(action.command_digest))
        )
        check_properties(command.output_node_properties)
        self._directory = view_path(command.working_directory or ".")
        names = [*command.output_paths] or [*command.output_files, *command.output_directories]
        self._outputs = {name: self._in_view(name) for name in names}
        self._asked = self._ask(properties_of(action, command))
        spawn = Spawn(
            list(command.arguments),
            env=self._environment(),
            timeout=seconds_of(action.timeout),
            requirements=dict.fromkeys(self._asked.tags, ""),
        )
        task = Task("", checked(spawn), Layout(), "/")
        super().__init__(Attempt(task, Result(""), settings.cancel))
        self._policy = self._without_the_server(self._own_policy())

    def to_the_end(self) -> tuple[pb.ActionResult, Result]:
        try:
            self.run()
        except InputFaultError:
            # Looking at every blob again finds one that has moved, or names the missing.
            self.run()
        return self._described(), self.attempt.result

    def _ask(self, properties: Mapping[str, str]) -> Asked:
        return asked_by(properties)

    def _environment(self) -> dict[str, str]:
        return {each.name: each.value for each in self._command.environment_variables}

    def _in_view(self, output: str) -> str:
        path = posixpath.normpath(posixpath.join(self._directory, output))
        if path == "." or path.startswith("/") or path.split("/")[0] == "..":
            raise InputError(f"output {quote(output)} is not inside the input root")
        return view_path(path)

    def _layout(self) -> Layout:
        inputs = self._source.inputs(checked_digest(self._action.input_root_digest))
        self._inputs, paths = inputs.tree, set(self._outputs.values())
        inner = {path for path in paths if not paths.isdisjoint(ancestors(path))}
        needed = {self._directory, *map(posixpath.dirname, inner)} - {""}
        layout = arrange({}, [inputs], sorted(paths - inner), (), sorted(needed))
        layout.umask = self._asked.umask
        made = {path: input_at(inputs.tree, path) for path in ("", *layout.outputs.directories)}
        layout.modes = {
            path: getattr(node, "mode", PLAIN_DIRECTORY)
            for path, node in made.items()
            if node is not None
        }
        host_is_writable = not self._sandbox.backend.protects_host or "/" in self._policy.writable
        layout.exposure = Exposure(host_is_writable)
        # A stager that copies would keep a listing of every tree in a batch.
        layout.inputs.batch = self._sandbox.batch if self._sandbox.stager.audits else None
        return layout

    def _own_policy(self) -> Policy:
        sandbox, requirements = self._sandbox, self.task.spawn.requirements
        policy = sandbox.runtime.policy.for_spawn(requirements)
        if unmet := sandbox.backend.unmet(policy):
            why = f"on the server, {unmet[0]}; run `spawnfs doctor` there"
            raise StatusError(Code.FAILED_PRECONDITION, why)
        sandbox.runtime.warn_of_shortfalls(sandbox.backend, requirements)
        return policy

    def _without_the_server(self, policy: Policy) -> Policy:
        # Only a mount can hide one file for nothing. Rules would close each directory above it.
        server = self._source.socket_path if self._sandbox.backend.protects_host else None
        shown = [server] if server and not any(is_within(server, p) for p in policy.hidden) else []
        return dataclasses.replace(
            policy,
            hidden=[*policy.hidden, self._source.directory],
            blocked=[*policy.blocked, *shown],
        )

    def stage(self, held: contextlib.ExitStack) -> View:
        self._staged_at, layout = time.monotonic(), self._layout()
        try:
            view = held.enter_context(self._sandbox.stager.view(layout))
            self._check_copies(view)
        except InputError as error:
            self.distrust()
            raise InputFaultError(str(error)) from None
        return view

    def _check_copies(self, view: View) -> None:
        """Those that the stager has not checked against their digests."""
        inputs = view.layout.inputs
        copied = inputs.seeds if self._sandbox.stager.checks_digests else inputs.shared
        for path, node in leaves(copied):
            if type(node) is Hashed:
                with within(f"input {path!r}"):
                    digest, copy = node.digest or "", f"{view.written}/{path}"
                    check_copy(node.path, digest, copy, check=self.attempt.cancel.check)

    def distrust(self) -> None:
        self._source.distrust()
        self._sandbox.batch = os.urandom(8).hex()

    def execute(self, view: View) -> Exit:
        spawn = self.task.spawn
        invocation = Invocation(spawn.argv, spawn.env, view, self._policy, "/", self._directory)
        ended = self._sandbox.runtime.run_command(self.attempt, self._confined(invocation))
        if ended.error:
            ended.stderr += f"spawnfs: {ended.error}\n".encode(errors="backslashreplace")
        return ended

    def _confined(self, invocation: Invocation) -> Command:
        return self._sandbox.backend.command(invocation)

    def deliver(self, collected: Collected) -> None:
        result, area = self.attempt.result, self._sandbox.runtime.area
        area.landings.require_room(
            [collected.directory], self._staged_at, suspected=result.status != "ok"
        )
        # Whether a missing output is a failure is for the client to say.
        if collected.refusals and result.status == "ok":
            raise StatusError(Code.FAILED_PRECONDITION, "; ".join(collected.refusals[:10]))
        self._capture = capture = Capture(
            self._command, self.attempt.cancel, stores_directories=self._settings.stores_directories
        )
        whole = set(collected.outputs)
        for name, path in self._outputs.items():
            if is_within_any(path, whole):
                is_directory = partial(leads_to_directory, path, collected.directory, self._inputs)
                capture.output(name, f"{collected.directory}/{path}", is_directory)
        capture.result.exit_code = result.exit_code or 0
        if self._settings.captures_streams:
            capture.result.stdout_digest.CopyFrom(capture.add(result.stdout))
            capture.result.stderr_digest.CopyFrom(capture.add(result.stderr))
        self._source.keep(capture.blobs)
        self._dropped = [packed_dropped(collected.dropped)] if collected.dropped else []

    def _described(self) -> pb.ActionResult:
        spans, epoch = {s.phase: s for s in self.attempt.spans}, time.time() - time.perf_counter()
        began, ran, ended, stored = (
            time_field(epoch + moment)
            for moment in (self._began, spans["run"].start, spans["run"].end, spans["collect"].end)
        )
        metadata = pb.ExecutedActionMetadata(
            worker=socket.gethostname(), worker_start=began, worker_completed=stored,
            input_fetch_start=began, input_fetch_completed=ran,
            execution_start=ran, execution_completed=ended,
            output_upload_start=ended, output_upload_completed=stored,
            auxiliary_metadata=self._dropped,
        )  # fmt: skip
        self._capture.result.execution_metadata.CopyFrom(metadata)
        return self._capture.result
