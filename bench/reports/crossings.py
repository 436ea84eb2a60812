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


def outcome(
    leads: Mapping[float, Estimate], between: Callable[[float, float], float],
    write: Callable[[float], str], unit: str,
) -> str:  # fmt: skip
    """`leads` has how many times faster a design is at each point. `between` interpolates.

    Where any point is too close to call, this names only the points that are not.
    """
    wins = {at: lead.value >= 1 for at, lead in sorted(leads.items()) if not is_tie(lead)}
    words = {True: "wins", False: "loses"}
    if not wins:
        return "too close to call"
    if len(wins) < len(leads):
        parts = [
            f"{words[won]} with {' or '.join(map(write, points))} {unit}"
            for won, points in itertools.groupby(wins, wins.__getitem__)
        ]
    else:
        parts = [
            f"{words[wins[high]]} above about {write(float(f'{between(low, high):.2g}'))} {unit}"
            for low, high in itertools.pairwise(wins)
            if wins[low] != wins[high]
        ] or [f"{words[all(wins.values())]} throughout"]
    is_unsure = any(lead.interval is None for lead in leads.values())
    return "; ".join(parts) + ", with too few samples to be sure" * is_unsure
