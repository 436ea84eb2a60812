"""Where, along a sweep, the lead passes between two designs."""

import itertools
from collections.abc import Callable, Mapping, Sequence

from spawnfs.bench.lab.designs import SANDBOXFS
from spawnfs.bench.results.record import Estimate
from spawnfs.bench.results.stats import is_tie

_WORDS = {True: "wins", False: "loses"}


def pairs(designs: Sequence[str]) -> list[tuple[str, str]]:
    """Each FUSE design against each other one; failing that, the first against all."""
    views = [name for name in designs if name.startswith(("fuse", SANDBOXFS))]
    if len(views) in (0, len(designs)):
        views = list(designs[:1])
    return list(itertools.product(views, [name for name in designs if name not in views]))


def changes_hands(leads: Mapping[float, Estimate]) -> bool:
    return len({lead.value >= 1 for lead in leads.values() if not is_tie(lead)}) > 1


def outcome(
    leads: Mapping[float, Estimate], between: Callable[[float, float], float],
    write: Callable[[float], str], unit: str,
) -> str:  # fmt: skip
    """`leads` has how many times faster a design is at each point. `between` interpolates.

    Where any point is too close to call, this names only the points that are not.
    """
    ordered = sorted(leads)
    said = {at: "" if is_tie(leads[at]) else _WORDS[leads[at].value >= 1] for at in ordered}
    parts = []
    if all(said.values()):
        for low, high in itertools.pairwise(ordered):
            if said[low] != said[high]:
                about = float(f"{between(low, high):.2g}")
                parts.append(f"{said[high]} above about {write(about)} {unit}")
        parts = parts or [f"{word} throughout" for word in set(said.values())]
    else:
        for word, run in itertools.groupby(ordered, said.__getitem__):
            ends = dict.fromkeys([(points := list(run))[0], points[-1]])
            parts += [f"{word} with {' to '.join(map(write, ends))} {unit}"] * bool(word)
    if not parts:
        return "too close to call"
    is_unsure = any(lead.interval is None for lead in leads.values())
    return "; ".join(parts) + ", with too few samples to be sure" * is_unsure
