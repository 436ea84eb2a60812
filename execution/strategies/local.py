"""`local`: the command runs in the execroot itself, with no isolation."""

import contextlib

from msgspec.structs import replace

from spawnfs.execution.attempt import Attempt
from spawnfs.execution.backends.backend import Invocation
from spawnfs.execution.launcher.command import Exit
from spawnfs.execution.pipeline import Pipeline
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.strategies.strategy import Strategy
from spawnfs.staging.forests.forest import Forest
from spawnfs.staging.forests.mirror import link_the_rest
from spawnfs.staging.in_place import Execroot
from spawnfs.staging.layout import Exposure
from spawnfs.staging.outputs.collect import Collected
from spawnfs.staging.outputs.landing import InPlaceLanding, Landing
from spawnfs.staging.view import View


class Local(Strategy):
    def prepare(self, task: Task) -> None:
        self.runtime.warn_unsandboxed("the local strategy", task.spawn)

    def run(self, attempt: Attempt) -> None:
        attempt.result.strategy = "local"
        _InTheExecroot(attempt, self.runtime).run()


class _InTheExecroot(Pipeline):
    def __init__(self, attempt: Attempt, runtime: Runtime) -> None:
        super().__init__(attempt)
        self._runtime = runtime

    def stage(self, held: contextlib.ExitStack) -> View:
        runtime, layout, execroot = self._runtime, self.task.layout, self.task.execroot
        places = layout.exposure.places
        self.attempt.claim_outputs()
        self._landing: Landing
        if runtime.in_place.suffices(layout, execroot):
            self._landing = held.enter_context(
                InPlaceLanding(runtime.area.landings, execroot, layout)
            )
            return held.enter_context(Execroot(runtime.area, execroot, layout.umask, places))
        self._landing = Landing(runtime.area.landings, execroot, layout)
        layout = replace(layout, read_only_dirs=(), exposure=Exposure(False, places=places))
        mirror = runtime.prober.made("copy-reuse").view(layout)
        assert isinstance(mirror, Forest)
        link_the_rest(held.enter_context(mirror), execroot)
        return mirror

    def execute(self, view: View) -> Exit:
        spawn, runtime = self.task.spawn, self._runtime
        invocation = Invocation(
            spawn.argv, spawn.env, view, runtime.policy, self.task.execroot, spawn.directory
        )
        return runtime.run_command(self.attempt, invocation.on_the_host())

    def deliver(self, collected: Collected) -> None:
        self.attempt.land(self._landing, collected)
