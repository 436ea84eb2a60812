"""Findings that one edit mends, and the sentences that describe them."""

from collections.abc import Iterable, Iterator, Sequence

from spawnfs.base.errors import printable
from spawnfs.checking.graph import grouped
from spawnfs.checking.reports.kinds import KINDS
from spawnfs.checking.reports.phrases import Namer, some
from spawnfs.checking.verdict import Finding, Location

SHOWN, _SHOWN_IN_A_LINE = 8, 3


def _origin(finding: Finding) -> Location:
    return finding.cause if finding.cause.file else finding.location


class Cause:
    def __init__(self, findings: Sequence[Finding], name: Namer) -> None:
        self.findings, self.kind, self._name = findings, findings[0].kind, name
        self.by_output = grouped((each.output, each) for each in findings)
        firsts = {(name.step(each.output), each.path, each.other): each for each in findings}
        self._by_step = list(grouped((step, each) for (step, *_), each in firsts.items()).values())
        """The outputs of one target count as one step here."""
        self._paths = {each.path for each in findings}

    @property
    def sentence(self) -> str:
        first, meaning = self.findings[0], KINDS[self.kind]
        several = f"{len(self._paths):,} files" * (len(self._paths) > 1)
        if len(self._by_step) > 1:
            outputs = f"{len(self._by_step):,} outputs"
            return meaning.of_many.format(
                outputs=outputs, files=several or self._name.path(first.path)
            )
        files = f"these {several}" if several else self.file(first)
        return meaning.of_one.format(outputs=self._name.step(first.output), files=files)

    @property
    def advice(self) -> str:
        advice = self.findings[0].advice.replace("{it}", "them" if len(self._paths) > 1 else "it")
        return advice and f"To mend it, {printable(advice)}."

    @property
    def place(self) -> str:
        """Empty if it is unknown."""
        first = self.findings[0]
        origin, own = self._name.place(_origin(first)), self._name.place(first.location)
        if len(self._by_step) > 1 or own in ("", origin):
            return origin
        return f"{own}, with its cause at {origin}"

    def file(self, finding: Finding) -> str:
        """With the other step that has to do with it."""
        path, other = self._name.paths((finding.path, finding.other))
        if other and self.kind == "conflicting-output":
            return f"{path} (as the one for {other} does)"
        is_news = self.kind == "unordered-input" and other not in ("", path)
        return f"{path} (made with {other})" if is_news else path

    def examples(self) -> Iterator[str]:
        """A few of the steps or files that `sentence` only counts."""
        if len(self._by_step) > 1:
            rows = self._by_step
            yield from map(self._step, rows[:SHOWN])
            left = len(rows) - SHOWN
        else:
            yield from map(self.file, self._by_step[0][:SHOWN] if len(self._paths) > 1 else ())
            left = len(self._by_step[0]) - SHOWN
        if left > 0:
            yield f"… and {left:,} more; --report lists them all"

    def _step(self, findings: Sequence[Finding]) -> str:
        first = findings[0]
        place = "" if first.location == _origin(first) else self._name.place(first.location)
        files = some(list(map(self.file, findings)), _SHOWN_IN_A_LINE)
        return f"{self._name.step(first.output)}{f' ({place})' * bool(place)}: {files}"


def causes(findings: Iterable[Finding], name: Namer) -> list[Cause]:
    """The gravest kind first, and then in the order of the build files."""
    rank = list(KINDS).index

    def key(each: Finding) -> tuple[int, Location, str, str]:
        origin = _origin(each)
        # With no place, nothing says that two steps share a cause.
        return rank(each.kind), origin, "" if origin.file else each.output, each.advice

    groups = grouped((key(each), each) for each in sorted(findings))
    return [Cause(group, name) for _, group in sorted(groups.items())]
