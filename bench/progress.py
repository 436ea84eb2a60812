"""Showing how far a run has got, on standard error.

The lab only notes where it is, even within a sample. A thread draws that, too seldom to matter.
"""

import contextlib
import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from spawnfs.base.errors import printable

_BAR_SECONDS, _LINE_SECONDS = 1, 10


@dataclass
class _Position:
    subject: str = ""
    doing: str = ""
    count: str = ""
    share: float = 0
    span: tuple[float, float] = (0, 1)
    """Where the current part of the run starts, and its length."""
    on_subject: Callable[[], None] = lambda: None
    is_sampling: bool = False
    since: float = field(default_factory=time.monotonic)
    """When the current step began."""
    sampled: float = 0
    prepared: float = 0
    """The seconds of the earlier steps that took samples, and of the others."""

    def seconds_left(self) -> float | None:
        """If the rest goes at the pace so far. A verdict that is firm early makes it less."""
        if not (self.share and self.sampled):
            return None
        begun = sum(self.span)
        left = self.sampled * (1 / self.share - 1) + self.prepared * (1 / begun - 1)
        return max(0, left - (time.monotonic() - self.since) * self.is_sampling)

    def __str__(self) -> str:
        return printable(
            f"{self.subject}: {self.doing}{self.count}" if self.doing else self.subject
        )


# Global, as standard error is.
_now = _Position()


def step(subject: str, doing: str, share: float | None = None) -> None:
    """`share` is of the current part's samples. It is None for a step that prepares for them."""
    is_new, (start, length) = subject != _now.subject, _now.span
    spent, _now.since = (now := time.monotonic()) - _now.since, now
    if _now.is_sampling:
        _now.sampled += spent
    else:
        _now.prepared += spent
    _now.subject, _now.doing, _now.count, _now.is_sampling = subject, doing, "", share is not None
    _now.share = start + (share or 0) * length
    if is_new:
        _now.on_subject()


def _time_left() -> str:
    if (seconds := _now.seconds_left()) is None:
        return "time left not yet known"
    rounded = f"{seconds / 60:.0f} min" if seconds >= 100 else f"{5 * (seconds // 5 + 1):.0f} s"
    return f"about {rounded} left"


@contextlib.contextmanager
def part(index: int, count: int) -> Iterator[None]:
    start, length = outer = _now.span
    _now.span = (start + length * index / count, length / count)
    try:
        yield
    finally:
        _now.span = outer


def counter(total: int, things: str = "spawns") -> Callable[[object], None]:
    """To be called as each of `total` things ends."""
    ended = itertools.count(1)

    def count(_: object) -> None:
        _now.count = f", {next(ended):,} of {total:,} {things}"

    return count


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """A bar on a terminal. Otherwise a line for each workload, and one every ten seconds."""
    global _now
    _now = _Position()
    console, over = Console(stderr=True), threading.Event()
    label = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), label)
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True)
    task = bar.add_task("", total=1)

    def draw() -> None:
        if console.is_terminal:
            # A bar that is full stops its clock, and the last round may outlast the budget.
            text = f"{_time_left()}; {_now}"
            bar.update(task, description=text, completed=min(_now.share, 0.99), refresh=True)
        else:
            print(
                f"[{_now.share:4.0%}] {_now}; {_time_left()}\n", end="", file=sys.stderr, flush=True
            )

    def keep_drawing() -> None:
        while not over.wait(_BAR_SECONDS if console.is_terminal else _LINE_SECONDS):
            draw()

    with bar if console.is_terminal else contextlib.nullcontext():
        thread = threading.Thread(target=keep_drawing)
        _now.on_subject = draw
        thread.start()
        try:
            yield
        finally:
            _now.on_subject = lambda: None
            over.set()
            thread.join()
