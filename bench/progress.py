"""Showing how far a run has got, on standard error."""

import contextlib
import sys
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from spawnfs.bench.compare import Step


@contextlib.contextmanager
def progress() -> Iterator[Step]:
    """A bar on a terminal, and otherwise a line for each workload."""
    console = Console(stderr=True)
    if not console.is_terminal:
        seen = set()

        def line(doing: str, share: float) -> None:
            if (subject := doing.rpartition(": ")[0] or doing) not in seen:
                seen.add(subject)
                print(f"[{share:4.0%}] {subject}", file=sys.stderr, flush=True)

        yield line
        return
    columns = (
        BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )  # fmt: skip
    # Drawn only between samples: a thread that redrew it would be timed along with them.
    with Progress(*columns, console=console, auto_refresh=False, transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda doing, share: bar.update(
            task, description=doing, completed=share, refresh=True
        )
