"""`local`: the command runs in the execroot itself, with no isolation."""

import contextlib

from spawnfs.daemon import patience
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.backends.backend import Invocation
from spawnfs.execution.backends.processwrapper import ProcessWrapper
from spawnfs.execution.plan import Task
from spawnfs.execution.strategies.strategy import Strategy


class Local(Strategy):
    def prepare(self, task: Task) -> None:
        asked = self.session.policy.for_spawn(task.spawn.requirements).asks_for()
        options = self.session.options
        asked |= {"--audit"} if options.audit else set()
        asked |= {"--sandbox_hermetic"} if options.sandbox_hermetic else set()
        for feature in sorted(asked):
            self.session.warn(f"the local strategy does not enforce {feature}")

    def run(self, attempt: Attempt) -> None:
        session, task, result = self.session, attempt.task, attempt.result
        result.strategy, in_place = "local", session.chooser.in_place
        with contextlib.ExitStack() as stack:
            with attempt.phase("stage"):
                attempt.claim_outputs()
                view, landing = stack.enter_context(in_place.view(task.layout, task.execroot))
            with attempt.phase("run"), patience.excused():
                spawn = task.spawn
                invocation = Invocation(spawn.argv, spawn.env, view, session.policy, task.execroot)
                command = ProcessWrapper().command(invocation)
                ended = session.launchers.run(command, attempt.cancel, spawn.timeout)
            result.stdout, result.stderr = ended.stdout, ended.stderr
            attempt.exited(ended.code, timed_out=ended.timed_out, error=ended.error)
            with attempt.phase("collect"):
                attempt.land(landing, in_place.collect(view, landing))
            with attempt.phase("cleanup"):
                stack.close()
