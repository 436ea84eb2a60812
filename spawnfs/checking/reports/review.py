"""A verdict, and what a baseline says of it: all that a report is made from."""

from collections import Counter
from collections.abc import Sequence, Set

from msgspec import Struct

from spawnfs.base.errors import printable
from spawnfs.checking.graph import grouped
from spawnfs.checking.reports.phrases import counted
from spawnfs.checking.verdict import Finding, Verdict


class Review(Struct):
    tool: str
    verdict: Verdict
    has_failed: bool = False
    """Whether the build failed, or was interrupted."""
    known: Set[Finding] = frozenset()
    """The findings that the baseline has."""
    mended: Sequence[Finding] = ()
    """The baseline's entries that no longer hold."""

    @property
    def new(self) -> list[Finding]:
        return [each for each in self.verdict.findings if each not in self.known]

    @property
    def totals(self) -> str:
        verdict = self.verdict
        gists = Counter(each.gist for each in verdict.unchecked if each.gist).most_common()
        why = ", ".join(f"{count:,} {printable(gist)}" for gist, count in gists)
        return (
            f"{counted(len(self.new), 'finding')} in {counted(verdict.checked, verdict.noun)}"
            + f", and {len(verdict.unchecked):,} unchecked" * bool(verdict.unchecked)
            + f" ({why})" * bool(why)
            + f"; {len(self.known):,} known from the baseline" * bool(self.known)
        )

    @property
    def unchecked(self) -> dict[str, list[str]]:
        """The outputs, by reason."""
        return grouped((each.reason, each.output) for each in self.verdict.unchecked)
