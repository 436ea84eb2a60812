"""Where, along a sweep, the lead passes between two designs."""

import itertools
from collections.abc import Callable, Mapping, Sequence

from spawnfs.bench.lab.designs import SANDBOXFS
from spawnfs.bench.results.record import Estimate
from spawnfs.bench.results.stats import is_tie


def pairs(designs: Sequence[str]) -> list[tuple[str, str]]:
    """Each FUSE design against each other one; failing that, the first against all."""
    views = [name for name in designs if name.startswith(("fuse", SANDBOXFS))]
    if len(views) in (0, len(designs)):
        views = list(designs[:1])
    return list(itertools.product(views, [name for name in designs if name not in views]))


def _verdict(lead: Estimate) -> str:
    """Empty if it is too close to call."""
    return "" if is_tie(lead) else "wins" if lead.value >= 1 else "loses"


def changes_hands(leads: Mapping[float, Estimate]) -> bool:
    return {"wins", "loses"} <= set(map(_verdict, leads.values()))


def outcome(
    leads: Mapping[float, Estimate], between: Callable[[float, float], float],
    write: Callable[[float], str], unit: str,
) -> str:  # fmt: skip
    """`leads` has how many times faster a design is at each point. `between` interpolates.

    Where any point is too close to call, this names only the points that are not.
    """
    said = {at: _verdict(leads[at]) for at in sorted(leads)}
    runs = [(word, list(points)) for word, points in itertools.groupby(said, said.__getitem__)]
    if not any(said.values()):
        return "too close to call"
    if not all(said.values()):
        parts = [f"{word} with {_range(points, write)} {unit}" for word, points in runs if word]
    elif len(runs) == 1:
        parts = [f"{runs[0][0]} throughout"]
    else:
        parts = []
        for (_, below), (word, above) in itertools.pairwise(runs):
            about = float(f"{between(below[-1], above[0]):.2g}")
            parts.append(f"{word} above about {write(about)} {unit}")
    is_unsure = any(lead.interval is None for lead in leads.values())
    return "; ".join(parts) + ", with too few samples to be sure" * is_unsure


def _range(points: Sequence[float], write: Callable[[float], str]) -> str:
    return write(points[0]) if len(points) == 1 else f"{write(points[0])} to {write(points[-1])}"
