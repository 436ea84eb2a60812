"""Running one action of the Remote Execution API in our sandbox."""

import dataclasses
import os
import posixpath
import socket
import time
from typing import Any

from spawnfs.daemon import patience
from spawnfs.daemon.merkle import checked_digest
from spawnfs.execution.backends.backend import Invocation
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.process import Exit
from spawnfs.execution.remote.blobs import Transfer
from spawnfs.execution.remote.capture import Capture
from spawnfs.execution.remote.messages import Code, StatusError, parse, seconds_of, time_field
from spawnfs.execution.remote.store import Store
from spawnfs.execution.result import TIMEOUT_EXIT
from spawnfs.execution.session import Session
from spawnfs.execution.spawn import Spawn
from spawnfs.execution.spawnfile import checked
from spawnfs.staging.collect import move, not_created
from spawnfs.staging.layout import InputSet, Layout, arrange
from spawnfs.vfs.errors import InputError, SpawnfsError, quote
from spawnfs.vfs.paths import ancestors, view_path

STAGERS = ("fuse-cached", "fuse", "copy")
"""Links to blobs, hard or not, would make one file of two inputs with equal contents."""


class _InputsLostError(SpawnfsError):
    pass


class Sandbox:
    """A session, and the backend and stager with which it runs actions. Threads share one."""

    def __init__(self, session: Session) -> None:
        options = session.options
        if options.stager not in ("auto", *STAGERS):
            raise InputError(f"the runner's stager must be one of auto, {', '.join(STAGERS)}")
        self.session = session
        self.backend = session.chooser.backend("sandboxed")
        self.stager = session.chooser.stager(options.stager, self.backend, among=STAGERS)
        for feature in sorted(session.policy.asks_for() - self.backend.enforces):
            session.warn(f"{self.backend.name} does not enforce {feature}")
        self.batch = os.urandom(8).hex()
        """A digest never goes stale, so all actions are one batch until a blob is lost."""


@dataclasses.dataclass
class Outcome:
    result: Any
    ended: Exit


class ActionRun:
    def __init__(self, sandbox: Sandbox, store: Store, transfer: Transfer, action: Any) -> None:
        self._times = {"worker_start": time.time(), "input_fetch_start": time.time()}
        self._sandbox = sandbox
        self._store = store
        self._transfer = transfer
        self._action = action
        self._command = command = parse(
            "Command", transfer.read(checked_digest(action.command_digest))
        )
        self._directory = view_path(command.working_directory or ".")
        names = [*command.output_paths] or [*command.output_files, *command.output_directories]
        self._outputs = {name: self._in_view(name) for name in names}
        properties = action.platform.properties or command.platform.properties
        network = {each.name: each.value for each in properties}.get("network")
        if network not in (None, "on", "off"):
            raise InputError(f"the platform property network is {quote(network)}, not on or off")
        self._spawn = checked(
            Spawn(
                list(command.arguments),
                env={each.name: each.value for each in command.environment_variables},
                timeout=seconds_of(action.timeout),
                requirements={"on": {"requires-network": ""}, "off": {"block-network": ""}}.get(
                    network or "", {}
                ),
            )
        )

    def _in_view(self, output: str) -> str:
        path = posixpath.normpath(posixpath.join(self._directory, output))
        if path == "." or path.startswith("/") or path.split("/")[0] == "..":
            raise InputError(f"output {quote(output)} is not inside the input root")
        return view_path(path)

    def run(self, *, capture_streams: bool) -> Outcome:
        area = self._sandbox.session.area
        holder = area.new_sandbox()
        try:
            with self._store.in_use():
                try:
                    ended = self._execute(holder)
                except _InputsLostError:
                    # Looking at every blob again fetches the evicted, or names the missing.
                    self._store.distrust()
                    self._sandbox.batch = os.urandom(8).hex()
                    ended = self._execute(holder)
            return Outcome(self._upload(holder, ended, capture_streams), ended)
        finally:
            area.discard(holder)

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
        policy = self._sandbox.session.policy.for_spawn(self._spawn.requirements)
        engine = self._transfer.caller.channel.endpoint.socket_path()
        return dataclasses.replace(
            policy,
            hidden=[*policy.hidden, self._store.directory],
            blocked=[*policy.blocked, *([os.path.realpath(engine)] if engine else [])],
        )

    def _execute(self, holder: str) -> Exit:
        """Leaves the outputs in `holder`."""
        session, stager, spawn = self._sandbox.session, self._sandbox.stager, self._spawn
        layout, began = self._layout(), time.monotonic()
        try:
            view = stager.create(layout)
        except InputError as error:
            raise _InputsLostError(str(error)) from None
        try:
            invocation = Invocation(
                spawn.argv, spawn.env, view, self._policy(), "/", directory=self._directory
            )
            command = self._sandbox.backend.command(invocation)
            self._times["input_fetch_completed"] = self._times["execution_start"] = time.time()
            with patience.excused():
                ended = session.launchers.run(command, self._transfer.caller.cancel, spawn.timeout)
            self._times["execution_completed"] = self._times["output_upload_start"] = time.time()
            if faults := stager.check(view).faults:
                raise _InputsLostError("; ".join(faults))
            failed = bool(ended.code or ended.timed_out)
            session.area.require_room([view.written], began, suspected=failed)
            collected = stager.collect(view, command.seen_at)
            for output in collected.outputs:
                os.makedirs(os.path.dirname(f"{holder}/{output}"), exist_ok=True)
                move(session.area, f"{view.written}/{output}", f"{holder}/{output}")
        finally:
            stager.destroy(view)
        # Whether a missing output is a failure is for the client to say.
        missing = set(map(not_created, layout.outputs))
        problems = [each for each in collected.problems if each not in missing]
        if problems and not failed:
            raise StatusError(Code.FAILED_PRECONDITION, "; ".join(problems[:10]))
        if ended.error:
            ended.stderr += f"spawnfs: {ended.error}\n".encode()
        return ended

    def _upload(self, holder: str, ended: Exit, capture_streams: bool) -> Any:
        capture = Capture(self._command, self._transfer.caller.cancel)
        for name, path in self._outputs.items():
            capture.output(name, f"{holder}/{path}")
        result = capture.result
        result.exit_code = TIMEOUT_EXIT if ended.timed_out else ended.code
        if capture_streams:
            streams = {"stdout_digest": ended.stdout, "stderr_digest": ended.stderr}
            result.MergeFrom(type(result)(**{n: capture.add(data) for n, data in streams.items()}))
        self._transfer.upload(capture.blobs)
        self._times["output_upload_completed"] = self._times["worker_completed"] = time.time()
        metadata = {name: time_field(when) for name, when in self._times.items()}
        result.MergeFrom(
            type(result)(execution_metadata={"worker": socket.gethostname(), **metadata})
        )
        return result
