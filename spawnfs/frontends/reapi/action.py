"""Running one action of the Remote Execution API in our sandbox."""

import contextlib
import dataclasses
import os
import posixpath
import socket
import time

from spawnfs.base.errors import InputError, quote
from spawnfs.base.paths import ancestors, view_path
from spawnfs.base.protobufs import parse
from spawnfs.daemon.merkle import checked_digest
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.backends.backend import Invocation
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.command import Exit
from spawnfs.execution.pipeline import InputFaultError, Pipeline
from spawnfs.execution.plan import Task
from spawnfs.execution.remote import pb
from spawnfs.execution.remote.blobs import Transfer
from spawnfs.execution.remote.messages import Code, StatusError, seconds_of, time_field
from spawnfs.execution.result import Result
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.spawn import Spawn
from spawnfs.execution.spawnfile import checked
from spawnfs.frontends.reapi.capture import Capture
from spawnfs.frontends.reapi.store import Store
from spawnfs.staging.collect import Collected
from spawnfs.staging.layout import InputSet, Layout, arrange
from spawnfs.staging.registry import STAGERS
from spawnfs.staging.stager import Stager
from spawnfs.staging.view import View


def _keeps_files_apart(stager: type[Stager]) -> bool:
    """Links to blobs, hard or not, would make one file of two inputs with equal contents."""
    return stager.real_files and not stager.relinks


class Sandbox:
    """A runtime, and the backend and stager with which it runs actions. Threads share one."""

    def __init__(self, runtime: Runtime) -> None:
        options = runtime.options
        fit = [name for name, stager in STAGERS.items() if _keeps_files_apart(stager)]
        if options.stager not in ("auto", *fit):
            raise InputError(f"the runner's stager must be one of auto, {', '.join(fit)}")
        self.runtime = runtime
        self.backend = runtime.prober.backend("sandboxed")
        self.stager = runtime.prober.stager(options.stager, self.backend, fits=_keeps_files_apart)
        runtime.warn_unenforced(self.backend.name, {}, self.backend.enforces)
        self.batch = os.urandom(8).hex()
        """A digest never goes stale, so all actions are one batch until a blob is lost."""


def run_action(
    sandbox: Sandbox, store: Store, transfer: Transfer, action: pb.Action, capture_streams: bool
) -> tuple[pb.ActionResult, Result]:
    """The result for the engine, with all its blobs stored, and the same in our own terms."""
    pipeline = _ForAnEngine(sandbox, store, transfer, action, capture_streams)
    with store.in_use():
        try:
            pipeline.run()
        except InputFaultError:
            # Looking at every blob again fetches the evicted, or names the missing.
            pipeline.run()
    return pipeline.described(), pipeline.attempt.result


class _ForAnEngine(Pipeline):
    def __init__(
        self, sandbox: Sandbox, store: Store, transfer: Transfer, action: pb.Action, streams: bool
    ) -> None:
        self._began = time.perf_counter()
        self._captures_streams = streams
        self._sandbox = sandbox
        self._store = store
        self._transfer = transfer
        self._action = action
        self._command = command = parse(
            pb.Command, transfer.read(checked_digest(action.command_digest))
        )
        self._directory = view_path(command.working_directory or ".")
        names = [*command.output_paths] or [*command.output_files, *command.output_directories]
        self._outputs = {name: self._in_view(name) for name in names}
        properties = action.platform.properties or command.platform.properties
        network = {each.name: each.value for each in properties}.get("network")
        if network not in (None, "on", "off"):
            raise InputError(f"the platform property network is {quote(network)}, not on or off")
        spawn = checked(
            Spawn(
                list(command.arguments),
                env={each.name: each.value for each in command.environment_variables},
                timeout=seconds_of(action.timeout),
                requirements={"on": {"requires-network": ""}, "off": {"block-network": ""}}.get(
                    network or "", {}
                ),
            )
        )

        task = Task("", spawn, Layout(), "/")
        super().__init__(Attempt(task, Result(""), transfer.caller.cancel))

    def _in_view(self, output: str) -> str:
        path = posixpath.normpath(posixpath.join(self._directory, output))
        if path == "." or path.startswith("/") or path.split("/")[0] == "..":
            raise InputError(f"output {quote(output)} is not inside the input root")
        return view_path(path)

    def _layout(self) -> Layout:
        root = checked_digest(self._action.input_root_digest)
        inputs = InputSet(
            self._store.tree(self._transfer, root), (self._store.directory, root.hash)
        )
        paths = set(self._outputs.values())
        inner = {path for path in paths if not paths.isdisjoint(ancestors(path))}
        needed = {self._directory, *map(posixpath.dirname, inner)} - {""}
        layout = arrange({}, [inputs], sorted(paths - inner), (), sorted(needed))
        layout.guard = not self._sandbox.backend.protects_host
        # The copying stager would keep a listing of every tree in a batch.
        layout.batch = None if self._sandbox.stager.name == "copy" else self._sandbox.batch
        return layout

    def _policy(self) -> Policy:
        """The engine holds every action's inputs, and writes files for whoever asks."""
        policy = self._sandbox.runtime.policy.for_spawn(self.task.spawn.requirements)
        engine = self._transfer.caller.channel.endpoint.socket_path()
        return dataclasses.replace(
            policy,
            hidden=[*policy.hidden, self._store.directory],
            blocked=[*policy.blocked, *([os.path.realpath(engine)] if engine else [])],
        )

    def stage(self, held: contextlib.ExitStack) -> View:
        self._staged_at, layout = time.monotonic(), self._layout()
        try:
            return held.enter_context(self._sandbox.stager.view(layout))
        except InputError as error:
            self.distrust()
            raise InputFaultError(str(error)) from None

    def distrust(self) -> None:
        self._store.distrust()
        self._sandbox.batch = os.urandom(8).hex()

    def execute(self, view: View) -> Exit:
        sandbox, spawn = self._sandbox, self.task.spawn
        invocation = Invocation(spawn.argv, spawn.env, view, self._policy(), "/", self._directory)
        ended = sandbox.runtime.run_command(self.attempt, sandbox.backend.command(invocation))
        if ended.error:
            ended.stderr += f"spawnfs: {ended.error}\n".encode(errors="backslashreplace")
        return ended

    def deliver(self, collected: Collected) -> None:
        result, area = self.attempt.result, self._sandbox.runtime.area
        area.require_room([collected.directory], self._staged_at, suspected=result.status != "ok")
        # Whether a missing output is a failure is for the client to say.
        if collected.refusals and result.status == "ok":
            raise StatusError(Code.FAILED_PRECONDITION, "; ".join(collected.refusals[:10]))
        self._capture = capture = Capture(self._command, self.attempt.cancel)
        whole = set(collected.outputs)
        for name, path in self._outputs.items():
            if not whole.isdisjoint([path, *ancestors(path)]):
                capture.output(name, f"{collected.directory}/{path}")
        capture.result.exit_code = result.exit_code or 0
        if self._captures_streams:
            capture.result.stdout_digest.CopyFrom(capture.add(result.stdout))
            capture.result.stderr_digest.CopyFrom(capture.add(result.stderr))
        self._transfer.upload(capture.blobs)

    def described(self) -> pb.ActionResult:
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
        )  # fmt: skip
        self._capture.result.execution_metadata.CopyFrom(metadata)
        return self._capture.result
