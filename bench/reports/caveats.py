"""What a reader must know before trusting a run's figures."""

from collections.abc import Iterator, Sequence

from spawnfs.bench.lab.designs import is_another_filesystem
from spawnfs.bench.results import durations
from spawnfs.bench.results.record import Comparison, Delays, Difference, RunRecord

# The kernel's own threads, which work for the designs too, stay under this.
_BUSY = 0.15
_MOST_NAMED = 5

SHARES = (
    "Each of spawnfs's processes, as a share of the processor time. "
    "The -j at which the busiest saturates is arithmetic, and not measured."
)


def warnings(record: RunRecord) -> list[str]:
    """Every report opens with these."""
    found = [line for each in record.comparisons for line in _about_outputs(each)]
    if imitated := list(_imitated(record)):
        found.append(
            f"Delays are imitated: {'; '.join(imitated)}. These are not this machine's own costs."
        )
    if record.environment:
        variables = " ".join(map("=".join, record.environment.items()))
        found.append(f"The designs were not on their defaults: {variables}")
    if busy := [each for each in record.comparisons if (each.busy or 0) > _BUSY]:
        most = max(each.busy or 0 for each in busy)
        found.append(
            f"The machine was busy: other work took up to {most:.0%} of its processors during "
            f"{_listed([each.workload for each in busy])}. Measure again when it is idle."
        )
    found += [
        f"{each.workload}: {each.unread:.0%} of the spawns read nothing through their view, so "
        "their times say nothing about reading inputs. If they name their inputs by absolute "
        "paths, add --sandbox_at_execroot."
        for each in record.comparisons
        if (each.unread or 0) > 0.5
    ]
    return list(dict.fromkeys(found))


def notes(record: RunRecord) -> list[str]:
    """How the run departs from the usual one."""
    found = [f"Skipped {name}: {reason}" for name, reason in record.skipped.items()]
    names = (series.design for each in record.comparisons for series in each.series)
    if foreign := [name for name in names if is_another_filesystem(name)]:
        found.append(
            f"Only spawnfs's own FUSE requests are counted, not those of {_listed(foreign)}."
        )
    if record.scale != 1:
        found.append(f"Sizes were scaled by {record.scale:g}. The targets are set for scale 1.")
    if record.whole_commands:
        found.append(
            "Each sample is a whole `spawnfs run`, start-up and reading the file included."
        )
    return found


def difference(found: Difference) -> str:
    return f"the output {found.output!r} of spawn {found.spawn!r} differs between {found.between}"


def _imitated(record: RunRecord) -> Iterator[str]:
    things = ("entry that a stager makes or removes", "FUSE request")
    for kind, thing in zip(Delays._fields, things, strict=True):
        delays = sorted({getattr(each.delays, kind) for each in record.comparisons})
        if any(delays):
            shortest, longest = map(durations.written, (delays[0], delays[-1]))
            yield f"{f'{shortest} to ' * (len(delays) > 1)}{longest} is added to each {thing}"


def _about_outputs(comparison: Comparison) -> Iterator[str]:
    by_cause: dict[str, list[Difference]] = {}
    for each in comparison.differences:
        by_cause.setdefault(each.cause, []).append(each)
    for cause, (first, *others) in by_cause.items():
        text = f"{comparison.workload}: {difference(first)}. Likely cause: {cause}."
        if others:
            text += f" So too for {_listed([repr(each.spawn) for each in others])}."
        yield text


def _listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
