"""The one way from a task to its outputs: stage, run, check, collect, clean up."""

import abc
import contextlib
from collections.abc import Iterator

from spawnfs.base.errors import SpawnfsError
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.launcher.command import Exit
from spawnfs.staging.outputs.collect import Collected
from spawnfs.staging.view import View
from spawnfs.vfs.report import ViewReport


class InputFaultError(SpawnfsError):
    """An input was missing or changed while the command ran, so nothing that it made counts."""


class Pipeline(abc.ABC):
    """One attempt. A subclass says where the view is, what runs in it, and who gets the outputs."""

    names_dropped = True
    """False where nobody would be told what the command changed beside its outputs."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.task = attempt.task

    @abc.abstractmethod
    def stage(self, held: contextlib.ExitStack) -> View:
        """Enters the view, and all else that must last until the outputs are delivered."""

    @abc.abstractmethod
    def execute(self, view: View) -> Exit:
        """Returns once nothing can write to the view any more."""

    @abc.abstractmethod
    def deliver(self, collected: Collected) -> None:
        """Takes the outputs out of the view."""

    def distrust(self) -> None:  # noqa: B027 (most keep nothing of a spawn's inputs)
        """An input had a fault. Forgets what was learnt from the inputs, before others use it."""

    def observe(self, view: View, report: ViewReport) -> None:  # noqa: B027 (only audits look)
        """The command has ended, and its view is still as it left it."""

    def run(self) -> None:
        with self.checked() as (view, report):
            self.observe(view, report)
            collected = view.collect()
            if self.names_dropped:
                collected.dropped = view.dropped()
            self.deliver(collected)

    @contextlib.contextmanager
    def checked(self) -> Iterator[tuple[View, ViewReport]]:
        """All but delivery. Within the block the command has ended, and its view still stands."""
        attempt, held = self.attempt, contextlib.ExitStack()
        attempt.cancel.check()
        try:
            with attempt.phase("stage"):
                view = self.stage(held)
            with attempt.phase("run"):
                attempt.exited(self.execute(view))
            with attempt.phase("collect"):
                report = view.check()
                if report.faults:
                    self.distrust()
                    raise InputFaultError("; ".join(report.faults))
                yield view, report
        finally:
            with attempt.phase("cleanup"):
                held.close()
