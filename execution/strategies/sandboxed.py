"""Running a spawn in a view, inside a backend: `sandboxed`, and each backend by its name."""

import dataclasses
import functools

from spawnfs.daemon import patience
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.backends.backend import Backend, Invocation
from spawnfs.execution.plan import Task
from spawnfs.execution.strategies.strategy import Strategy
from spawnfs.staging.landing import Landing
from spawnfs.staging.stager import Stager
from spawnfs.vfs.errors import SpawnfsError


class Sandboxed(Strategy):
    def declines(self, task: Task) -> str | None:
        for requirement in ("no-sandbox", "local"):
            if requirement in task.spawn.requirements:
                return f"the spawn requires {requirement!r}"
        return None

    @functools.cached_property
    def pair(self) -> tuple[Backend, Stager]:
        options = self.session.options
        return self.session.chooser.pair(self.name, options.stager, audit=options.audit)

    def prepare(self, task: Task) -> None:
        backend, _ = self.pair
        asked = self.session.policy.for_spawn(task.spawn.requirements).asks_for()
        for feature in sorted(asked - backend.enforces):
            self.session.warn(f"{backend.name} does not enforce {feature}")

    def run(self, attempt: Attempt) -> None:
        session, task, result = self.session, attempt.task, attempt.result
        backend, stager = self.pair
        result.strategy, result.stager = backend.name, stager.name
        policy = session.policy.for_spawn(task.spawn.requirements)
        guard = not backend.protects_host or policy.opens(task.execroot)
        layout = dataclasses.replace(task.layout, audit=session.options.audit, guard=guard)
        with attempt.phase("stage"):
            landing = Landing(session.area, task.execroot, layout)
            view = stager.create(layout)
        try:
            with attempt.phase("run"), patience.excused():
                invocation = Invocation(
                    task.spawn.argv, task.spawn.env, view, policy, task.execroot
                )
                if session.area.keep:
                    from spawnfs.execution.debug import write_shell

                    result.details["debug_shell"] = write_shell(
                        session, backend, stager, invocation
                    )
                command = backend.command(invocation)
                ended = session.launchers.run(command, attempt.cancel, task.spawn.timeout)
            result.stdout, result.stderr = ended.stdout, ended.stderr
            attempt.exited(ended.code, timed_out=ended.timed_out, error=ended.error)
            with attempt.phase("collect"):
                report = stager.check(view)
                if report.faults:
                    raise SpawnfsError("; ".join(report.faults))
                if report.auditing:
                    from spawnfs.execution.audit import audit

                    result.audit = audit(task, report, stager.lister)
                attempt.land(landing, stager.collect(view, command.seen_at))
        finally:
            with attempt.phase("cleanup"):
                stager.destroy(view)
