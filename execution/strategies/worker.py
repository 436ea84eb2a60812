"""`worker`: the spawn becomes a request to a process that outlives it."""

import contextlib
import dataclasses
import functools
import time

from spawnfs.execution.attempt import Attempt, Span
from spawnfs.execution.backends.backend import Backend
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.backends.processwrapper import ProcessWrapper
from spawnfs.execution.plan import Task
from spawnfs.execution.result import PHASES
from spawnfs.execution.strategies.strategy import Strategy
from spawnfs.execution.workers import stage
from spawnfs.execution.workers.flag_files import FlagFiles, split
from spawnfs.execution.workers.job import Job, Limits, Outcome, Recipe, fields_of, host_service
from spawnfs.execution.workers.protocol import CODECS
from spawnfs.execution.workers.submit import submit
from spawnfs.staging.collect import Collected
from spawnfs.staging.landing import InPlaceLanding, Landing
from spawnfs.staging.registry import STAGERS
from spawnfs.vfs import limits
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.errors import InputError, quote
from spawnfs.vfs.tree import without


def _supports(task: Task, feature: str) -> bool:
    return task.spawn.requirements.get(f"supports-{feature}") == "1"


def _protocol(task: Task) -> str:
    return task.spawn.requirements.get("requires-worker-protocol", "proto")


class Worker(Strategy):
    _started = False

    def declines(self, task: Task) -> str | None:
        if not (_supports(task, "workers") or _supports(task, "multiplex-workers")):
            return "the spawn does not have the requirement 'supports-workers' set to '1'"
        if not split(task.spawn.argv)[1]:
            reason = "it has no flag file (@FILE or --flagfile=FILE) among its arguments"
        elif self.session.options.audit:
            reason = "--audit cannot see what a worker remembers of its inputs"
        else:
            return None
        self.session.warn(f"a {task.spawn.mnemonic} spawn cannot run in a worker: {reason}")
        return reason

    def _is_sandboxed(self, task: Task) -> bool:
        refuses = task.spawn.requirements.keys() & {"no-sandbox", "local"}
        return self.session.options.worker_sandboxing and not refuses

    def prepare(self, task: Task) -> None:
        session, options = self.session, self.session.options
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
            session.daemon.keep()  # And so the host, for as long as this run.
            host_service(session.home).connect_or_start().close()
            self._started = True
        asked = session.policy.for_spawn(task.spawn.requirements).asks_for()
        if sandboxed:
            backend, _ = self._sandbox
            for feature in sorted(asked - backend.enforces):
                session.warn(f"{backend.name} does not enforce {feature}")
        else:
            for feature in sorted(asked) + ["--sandbox_hermetic"] * options.sandbox_hermetic:
                session.warn(f"a worker that is not sandboxed does not enforce {feature}")
        if options.sandbox_debug:
            session.warn("--sandbox_debug does not keep a worker's views")

    @functools.cached_property
    def _sandbox(self) -> tuple[Backend, str]:
        chooser, options = self.session.chooser, self.session.options
        # The backend that this run names for other spawns holds for its workers too.
        named = [name for name in options.spawn_strategy if name.endswith("-sandbox")]
        backend = chooser.backend(named[0] if named else "sandboxed")
        return backend, chooser.stager(options.stager, backend, among=stage.AUTO).name

    def run(self, attempt: Attempt) -> None:
        task, sandboxed = attempt.task, self._is_sandboxed(attempt.task)
        attempt.result.strategy = "worker"
        with attempt.phase("map"):
            resolver = Resolver(self.session.area.off_limits)
            files = FlagFiles(task.layout.tree, resolver, None if sandboxed else task.execroot)
            arguments = files.expand(split(task.spawn.argv)[1])
        area = self.session.area
        with contextlib.ExitStack() as stack:
            with attempt.phase("stage"):
                # The request carries their lines, so flag files need not be in the execroot.
                own = functools.reduce(without, files.read, task.layout.own)
                layout = dataclasses.replace(task.layout, own=own)
                if sandboxed:
                    job = self._job(task, arguments, *self._sandbox)
                elif self.session.chooser.in_place.suffices(layout, task.execroot):
                    job = self._job(task, arguments, None, None)
                else:
                    # Inputs that the execroot lacks need a view, though not a sandbox.
                    job = self._job(task, arguments, None, self._plain_stager())
                if job.recipe.stager is None:
                    attempt.claim_outputs()
                    landing: Landing = stack.enter_context(
                        InPlaceLanding(area, task.execroot, layout)
                    )
                else:
                    landing = Landing(area, task.execroot, layout)
            self._submit(attempt, job, landing)

    def _plain_stager(self) -> str:
        name = self.session.options.stager
        if name != "auto" and STAGERS[name].needs_overlay:
            self.session.warn(f"a worker's view cannot use {name}, as it changes between requests")
            name = "auto"
        return self.session.chooser.stager(name, ProcessWrapper(), among=stage.AUTO).name

    def _job(
        self, task: Task, arguments: list[str], backend: Backend | None, stager: str | None
    ) -> Job:
        session, options, spawn = self.session, self.session.options, task.spawn
        policy = session.policy.for_spawn(spawn.requirements) if backend else Policy()
        backend = backend or ProcessWrapper()
        recipe = Recipe(
            mnemonic=spawn.requirements.get("worker-key-mnemonic", spawn.mnemonic),
            argv=split(spawn.argv)[0],
            env=None if spawn.env is None else dict(sorted(spawn.env.items())),
            tools=sorted(spawn.tools),
            execroot=task.execroot,
            protocol=_protocol(task),
            multiplex=_supports(task, "multiplex-workers")
            and (stager is None or _supports(task, "multiplex-sandboxing")),
            cancels=_supports(task, "worker-cancellation"),
            backend=backend.name,
            policy=fields_of(policy),
            stager=stager,
            sandbox_base=options.sandbox_base and session.area.base.rpartition("/")[0],
        )
        return Job(
            recipe=recipe,
            limits=Limits(
                options.worker_max_instances,
                options.worker_max_total,
                min(options.worker_memory_limit_mb * limits.MIB, 1 << 62),
                options.worker_idle_timeout,
            ),
            arguments=arguments,
            timeout=spawn.timeout,
            grace=min(options.local_termination_grace_seconds, 1e9),
            sets=[each.id for each in task.layout.sets],
            layout={**fields_of(task.layout, "sets", "shared"), "guard": not backend.protects_host},
        )

    def _submit(self, attempt: Attempt, job: Job, landing: Landing) -> None:
        result = attempt.result
        result.stager, seconds = job.recipe.stager, dict.fromkeys(PHASES, 0.0)

        def answered(outcome: Outcome) -> None:
            result.stderr, result.details["worker"] = outcome.output, outcome.worker
            attempt.exited(outcome.exit_code, timed_out=outcome.timed_out, error=outcome.error)
            if outcome.timed_out and outcome.error:
                result.error = f"{result.error}; {outcome.error}"
            began = time.perf_counter()
            made = Collected(outcome.directory, outcome.outputs, outcome.problems)
            attempt.land(
                landing, landing.collect() if isinstance(landing, InPlaceLanding) else made
            )
            seconds["collect"] = time.perf_counter() - began

        host, at = host_service(self.session.home), time.perf_counter()
        outcome = submit(host, job, attempt.task.layout.sets, attempt.cancel, answered)
        for phase, length in outcome.seconds.items():
            seconds[phase] += length
        # Talking to the host and waiting for a free worker count as staging.
        seconds["stage"] += max(0, time.perf_counter() - at - sum(seconds.values()))
        for phase, length in seconds.items():
            attempt.spans.append(Span(phase, at, at + length))
            result.timings[phase] += length
            at += length
