"""`worker`: the spawn becomes a request to a process that outlives it."""

import contextlib
import functools
import os
import time

from msgspec.structs import replace

from spawnfs.base import limits
from spawnfs.base.errors import InputError, UnavailableError, quote
from spawnfs.daemon import wire
from spawnfs.daemon.client import ConnectionLostError
from spawnfs.execution.attempt import Attempt, Span
from spawnfs.execution.backends.backend import Backend
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.backends.processwrapper import ProcessWrapper
from spawnfs.execution.host_process.client import HostClient
from spawnfs.execution.host_process.messages import host_service
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.strategies.strategy import Strategy
from spawnfs.execution.workers import messages
from spawnfs.execution.workers.flag_files import FlagFiles, split
from spawnfs.execution.workers.messages import Limits, WorkerKey, WorkerTask
from spawnfs.execution.workers.protocol import CODECS
from spawnfs.staging.outputs.landing import InPlaceLanding, Landing
from spawnfs.staging.stager import Stager
from spawnfs.staging.stagers.fuse import FuseStager
from spawnfs.staging.stagers.registry import STAGERS
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.tree import without


def _supports(task: Task, feature: str) -> bool:
    return task.spawn.requirements.get(f"supports-{feature}") == "1"


def _protocol(task: Task) -> str:
    return task.spawn.requirements.get("requires-worker-protocol", "proto")


def _can_change(stager: type[Stager]) -> bool:
    """A process cannot be moved to another directory, so its view must change around it."""
    return not stager.has_slots


class Worker(Strategy):
    _started = False

    def declines(self, task: Task) -> str | None:
        if not (_supports(task, "workers") or _supports(task, "multiplex-workers")):
            return "the spawn does not have the requirement 'supports-workers' set to '1'"
        if not split(task.spawn.argv)[1]:
            reason = "it has no flag file (@FILE or --flagfile=FILE) among its arguments"
        elif self.runtime.audits:
            reason = "--audit cannot see what a worker remembers of its inputs"
        elif task.spawn.directory:
            reason = "it has a 'cwd', and a worker stays in the root of its view"
        elif self.runtime.policy.at_execroot and self._is_sandboxed(task):
            reason = "--sandbox_at_execroot cannot be had with --worker_sandboxing"
        else:
            return None
        self.runtime.warn(f"a {task.spawn.mnemonic} spawn cannot run in a worker: {reason}")
        return reason

    def _is_sandboxed(self, task: Task) -> bool:
        refuses = task.spawn.requirements.keys() & {"no-sandbox", "local"}
        return self.runtime.options.worker_sandboxing and not refuses

    def prepare(self, task: Task) -> None:
        runtime, options = self.runtime, self.runtime.options
        if _protocol(task) not in CODECS:
            raise InputError(
                f"spawn {task.id!r}: 'requirements': 'requires-worker-protocol' must be 'proto' or "
                f"'json', not {quote(_protocol(task))}"
            )
        for name in ("worker_max_instances", "worker_max_total", "worker_memory_limit_mb"):
            if getattr(options, name) < 1:
                raise InputError(f"{name} must be at least 1")
        sandboxed = self._is_sandboxed(task)
        if sandboxed and options.stager != "auto" and STAGERS[options.stager].needs_overlay:
            raise InputError(
                f"--worker_sandboxing cannot use {options.stager}, whose view cannot change while "
                "a process is in it; use --stager auto or fuse"
            )
        if not self._started:
            runtime.daemon.keep()  # And so the host, for as long as this run.
            host_service(runtime.home).connect_or_start().close()
            self._started = True
        if sandboxed:
            backend, _ = self._sandbox
            runtime.admit(backend, task.spawn.requirements)
        else:
            runtime.warn_unsandboxed("a worker that is not sandboxed", task.spawn)
        if options.sandbox_debug:
            runtime.warn("--sandbox_debug does not keep a worker's views")

    @functools.cached_property
    def _sandbox(self) -> tuple[Backend, str]:
        prober, options = self.runtime.prober, self.runtime.options
        # The backend that this run names for other spawns holds for its workers too.
        named = [name for name in options.spawn_strategy if name.endswith("-sandbox")]
        backend = prober.backend(named[0] if named else "sandboxed")
        return backend, self._changing_stager(options.stager, backend)

    def _changing_stager(self, name: str, backend: Backend) -> str:
        prober = self.runtime.prober
        name = "fuse" if name == "fuse-direct" else name
        stager = prober.stager(name, backend, fits=_can_change)
        if not isinstance(stager, FuseStager) or stager.changes_views():
            return stager.name
        reason = (
            "a worker's view cannot use fuse through mfusepy, which cannot make the kernel forget "
            "the last request's inputs"
        )
        if name != "auto":
            raise UnavailableError(reason, "use --stager auto, or copy-reuse for real files")
        other = prober.stager(name, backend, fits=lambda s: _can_change(s) and s is not FuseStager)
        self.runtime.warn(f"using {other.name}, since {reason}: {other.weakness}")
        return other.name

    def run(self, attempt: Attempt) -> None:
        task, sandboxed = attempt.task, self._is_sandboxed(attempt.task)
        attempt.result.strategy = "worker"
        with attempt.phase("map"):
            resolver = Resolver(self.runtime.area.off_limits)
            files = FlagFiles(
                task.layout.inputs.tree, resolver, None if sandboxed else task.execroot
            )
            arguments = files.expand(split(task.spawn.argv)[1])
        area = self.runtime.area
        with contextlib.ExitStack() as stack:
            with attempt.phase("stage"):
                # The request carries their lines, so flag files need not be in the execroot.
                own = functools.reduce(without, files.read, task.layout.inputs.own)
                layout = replace(task.layout, inputs=replace(task.layout.inputs, own=own))
                if sandboxed:
                    message = self._message(task, arguments, *self._sandbox)
                elif self.runtime.in_place.suffices(layout, task.execroot):
                    message = self._message(task, arguments, None, None)
                else:
                    # Inputs that the execroot lacks need a view, though not a sandbox.
                    message = self._message(task, arguments, None, self._plain_stager)
                if message.key.stager is None:
                    attempt.claim_outputs()
                    landing: Landing = stack.enter_context(
                        InPlaceLanding(area.landings, task.execroot, layout)
                    )
                else:
                    landing = Landing(area.landings, task.execroot, layout)
            self._submit(attempt, message, landing)

    @functools.cached_property
    def _plain_stager(self) -> str:
        name = self.runtime.options.stager
        if name != "auto" and STAGERS[name].needs_overlay:
            self.runtime.warn(f"a worker's view cannot use {name}, as it changes between requests")
            name = "auto"
        return self._changing_stager(name, ProcessWrapper())

    def _message(
        self, task: Task, arguments: list[str], backend: Backend | None, stager: str | None
    ) -> WorkerTask:
        runtime, options = self.runtime, self.runtime.options
        spawn, layout = task.spawn, task.layout
        policy = runtime.policy.for_spawn(spawn.requirements) if backend else Policy()
        read_only_dirs = list(layout.read_only_dirs) if backend else []
        backend = backend or ProcessWrapper()
        key = WorkerKey(
            mnemonic=spawn.requirements.get("worker-key-mnemonic", spawn.mnemonic),
            argv=split(spawn.argv)[0],
            env=None if spawn.env is None else dict(sorted(spawn.env.items())),
            umask=layout.umask,
            tools=sorted(spawn.tools),
            execroot=task.execroot,
            protocol=_protocol(task),
            multiplex=_supports(task, "multiplex-workers")
            and (stager is None or _supports(task, "multiplex-sandboxing")),
            cancels=_supports(task, "worker-cancellation"),
            backend=backend.name,
            policy=policy,
            stager=stager,
            sandbox_base=os.path.dirname(runtime.area.base) if options.sandbox_base else None,
        )
        return WorkerTask(
            key=key,
            limits=Limits(
                options.worker_max_instances,
                options.worker_max_total,
                min(options.worker_memory_limit_mb * limits.MIB, 1 << 62),
                options.worker_idle_timeout,
            ),
            arguments=arguments,
            timeout=spawn.timeout,
            grace=min(options.local_termination_grace_seconds, 1e9),
            sets=layout.inputs.set_ids,
            own=wire.pack(layout.inputs.own),
            seeds=wire.pack(layout.inputs.seeds),
            outputs=layout.outputs,
            batch=layout.inputs.batch,
            read_only_dirs=read_only_dirs,
        )

    def _submit(self, attempt: Attempt, message: WorkerTask, landing: Landing) -> None:
        """The host runs the pipeline, and this process lands what that delivers."""
        attempt.result.stager, began = message.key.stager, time.perf_counter()
        for attempts_left in (2, 1, 0):
            with HostClient(host_service(self.runtime.home), attempt.cancel) as call:
                with attempt.cancel.calling(call.hang_up):
                    try:
                        lacking = call.exchange(message, messages.Lacking).sets
                    except ConnectionLostError:
                        if attempts_left:
                            continue  # That host was just stopping with its daemon.
                        raise
                    sets = [each for each in attempt.task.layout.inputs.sets if each.id in lacking]
                    trees = messages.Supplied({each.id: wire.pack(each.tree) for each in sets})
                    answer = call.exchange(trees, messages.Answered)
                # Once outputs begin to land, all must, and the result says so, cancelled or not.
                attempt.exited(answer.ended)
                attempt.result.details["worker"] = answer.worker
                attempt.land(landing, answer.collected)
                spans = call.exchange(messages.Landed(), messages.Freed).spans
                for span in (Span("stage", began, spans[0].start), *spans):
                    attempt.record(span)
                return
