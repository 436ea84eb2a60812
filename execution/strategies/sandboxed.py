"""Running a spawn in a view, inside a backend: `sandboxed`, and each backend by its name."""

import contextlib
import functools

from msgspec.structs import replace

from spawnfs.execution.attempt import Attempt
from spawnfs.execution.backends.backend import Backend, Invocation
from spawnfs.execution.launcher.command import Exit
from spawnfs.execution.launcher.start_errors import SetupError
from spawnfs.execution.pipeline import Pipeline
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.strategies.strategy import Strategy
from spawnfs.staging.arrange import over_all_of
from spawnfs.staging.layout import Place
from spawnfs.staging.outputs.collect import Collected
from spawnfs.staging.outputs.landing import Landing
from spawnfs.staging.stager import Stager
from spawnfs.staging.view import View
from spawnfs.vfs.report import ViewReport


class Sandboxed(Strategy):
    def declines(self, task: Task) -> str | None:
        for requirement in ("no-sandbox", "local"):
            if requirement in task.spawn.requirements:
                return f"the spawn requires {requirement!r}"
        return None

    @functools.cached_property
    def pair(self) -> tuple[Backend, Stager]:
        runtime = self.runtime
        return runtime.prober.pair(self.name, runtime.options.stager, audit=runtime.audits)

    def prepare(self, task: Task) -> None:
        backend, _ = self.pair
        self.runtime.admit(backend, task.spawn.requirements)

    def run(self, attempt: Attempt) -> None:
        backend, stager = self.pair
        attempt.result.strategy, attempt.result.stager = backend.name, stager.name
        try:
            _InASandbox(attempt, self.runtime, backend, stager).run()
        except SetupError:
            if not self.runtime.prober.skips_trials:
                raise
            # The command never began. The trials will say what works, and why this did not.
            self.runtime.prober.skips_trials = False
            del self.pair
            self.prepare(attempt.task)
            self.run(attempt)


class _InASandbox(Pipeline):
    def __init__(
        self, attempt: Attempt, runtime: Runtime, backend: Backend, stager: Stager
    ) -> None:
        super().__init__(attempt)
        self._runtime = runtime
        self._backend = backend
        self._stager = stager
        self._policy = runtime.policy.for_spawn(self.task.spawn.requirements)
        self.names_dropped = not runtime.options.discover  # That names them itself, as flags.

    def stage(self, held: contextlib.ExitStack) -> View:
        runtime, task = self._runtime, self.task
        places = task.layout.exposure.places
        if self._policy.at_execroot and not places:
            places = [Place("", task.execroot)]
        exposure = self._backend.exposure(self._policy, task.execroot, places)
        layout = replace(task.layout, exposure=exposure)
        layout.tracing = "lookups" if runtime.audits else None
        if runtime.options.discover:
            layout = over_all_of(task.execroot, layout)
        if not self.attempt.hand_over:
            self._landing = Landing(runtime.area.landings, task.execroot, layout)
        return held.enter_context(self._stager.view(layout))

    def execute(self, view: View) -> Exit:
        runtime, spawn = self._runtime, self.task.spawn
        invocation = Invocation(
            spawn.argv, spawn.env, view, self._policy, self.task.execroot, spawn.directory
        )
        if runtime.area.keep:
            from spawnfs.execution.debug import write_shell

            shell = write_shell(runtime, self._backend, self._stager, invocation)
            self.attempt.result.details["debug_shell"] = shell
        command = self._backend.command(invocation)
        if runtime.audits:
            from spawnfs.execution.launcher import seccomp_check
            from spawnfs.execution.tracing.audit import root_as_seen

            if not (obstacle := seccomp_check.obstacle()):
                command.traced = [root_as_seen(view), self.task.execroot]
            elif not view.layout.exposure.places:
                runtime.warn(f"files that are used by absolute path cannot be seen: {obstacle}")
        self._ended = runtime.run_command(self.attempt, command)
        return self._ended

    def observe(self, view: View, report: ViewReport) -> None:
        if self._runtime.audits:
            from spawnfs.execution.tracing.audit import conclude

            conclude(self.attempt, view, report, self._ended.opened, self._runtime.options.discover)

    def deliver(self, collected: Collected) -> None:
        if self.attempt.hand_over:
            self.attempt.hand_over(self.attempt, collected)
        else:
            self.attempt.land(self._landing, collected)
