"""Showing how far a run has got, on standard error.

The lab only notes where it is, even within a sample. A thread draws that, too seldom to matter.
"""

import contextlib
import itertools
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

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

    def __str__(self) -> str:
        return f"{self.subject}: {self.doing}{self.count}" if self.doing else self.subject


# Global, as standard error is.
_now = _Position()


def step(subject: str, doing: str, share: float) -> None:
    """`share` is of the current part."""
    is_new, (start, length) = subject != _now.subject, _now.span
    _now.subject, _now.doing, _now.count, _now.share = subject, doing, "", start + share * length
    if is_new:
        _now.on_subject()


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
    console, over = Console(stderr=True), threading.Event()
    label = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), label)
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True)
    task = bar.add_task("", total=1)

    def draw() -> None:
        if console.is_terminal:
            # A bar that is full stops its clock, and the last round may outlast the budget.
            bar.update(task, description=str(_now), completed=min(_now.share, 0.99), refresh=True)
        else:
            print(f"[{_now.share:4.0%}] {_now}\n", end="", file=sys.stderr, flush=True)

    def keep_drawing() -> None:
        while not over.wait(_BAR_SECONDS if console.is_terminal else _LINE_SECONDS):
            draw()

    with bar if console.is_terminal else contextlib.nullcontext():
        thread = threading.Thread(target=keep_drawing)
        _now.subject, _now.on_subject = "", draw
        thread.start()
        try:
            yield
        finally:
            _now.on_subject = lambda: None
            over.set()
            thread.join()
