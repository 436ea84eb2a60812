"""A run as a trace in the Trace Event format, which Perfetto opens."""

import heapq
from collections.abc import Sequence
from typing import Any

from spawnfs.execution.attempt import Attempt, Span


def trace(attempts: Sequence[Attempt], setup: Sequence[Span]) -> dict[str, Any]:
    """`setup` has what the run did outside any spawn. Spawns that overlap get separate rows."""
    ran = sorted((a for a in attempts if a.spans), key=lambda a: min(s.start for s in a.spans))
    origin = min((s.start for s in (*setup, *(s for a in ran for s in a.spans))), default=0)
    events: list[dict[str, Any]] = []

    def name_row(row: int, name: str) -> None:
        events.append(
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": row, "args": {"name": name}}
        )

    def add(row: int, category: str, span: Span, **args: object) -> None:
        start, end = (round((moment - origin) * 1e6) for moment in (span.start, span.end))
        events.append(
            {"ph": "X", "name": span.phase, "cat": category, "pid": 1, "tid": row, "ts": start,
             "dur": end - start, "args": args}
        )  # fmt: skip

    events.append({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "spawnfs"}})
    name_row(1, "run")
    for span in setup:
        add(1, "run", span)
    rows: list[tuple[float, int]] = []
    for attempt in ran:
        result = attempt.result
        start, end = min(s.start for s in attempt.spans), max(s.end for s in attempt.spans)
        if rows and rows[0][0] <= start:
            row = heapq.heappop(rows)[1]
        else:
            row = len(rows) + 2
            name_row(row, f"job {row - 1}")
        heapq.heappush(rows, (end, row))
        add(
            row, "spawn", Span(result.id, start, end), mnemonic=attempt.task.spawn.mnemonic,
            status=result.status, strategy=result.strategy, stager=result.stager,
        )  # fmt: skip
        for span in attempt.spans:
            add(row, "phase", span, spawn=result.id)
    return {"displayTimeUnit": "ms", "traceEvents": events}
