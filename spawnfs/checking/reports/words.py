"""A verdict in words that say what to change."""

import itertools
import os
from collections.abc import Iterator, Sequence

from spawnfs.checking.verdict import Finding, Kind, Verdict

_SHOWN, _MOST_REASONS = 8, 5
_PROBLEMS: dict[Kind, str] = {
    "undeclared-input": "{output} reads {these}, yet an edit there would not rebuild it",
    "unordered-input": "{output} needs {these}, yet nothing makes it wait until that is built",
    "undeclared-output": "the command for {output} leaves {these}, which no edge declares",
    "conflicting-output": "the command for {output} writes {these}, yet both can run at once",
}
_OTHERS: dict[Kind, str] = {
    "unordered-input": " (made with {})",
    "conflicting-output": " (as the one for {} does)",
}


def _as_text(text: str) -> str:
    """Escapes control characters, which a terminal would obey."""
    return text if text.isprintable() else repr(text)


def _shown(path: str) -> str:
    return _as_text(path.removeprefix(f"{os.getcwd()}/"))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}" if count else f"no {noun}s"


def _some(paths: Sequence[str]) -> str:
    more = f", and {len(paths) - _SHOWN:,} more" * (len(paths) > _SHOWN)
    return ", ".join(map(_shown, paths[:_SHOWN])) + more


def _file(finding: Finding) -> str:
    is_obvious = finding.kind == "unordered-input" and finding.other == finding.path
    other = "" if is_obvious else _OTHERS.get(finding.kind, "").format(_shown(finding.other))
    return _shown(finding.path) + other


def in_words(verdict: Verdict) -> Iterator[str]:
    """A paragraph for each step and thing to mend, then what went unchecked, then the totals."""

    def subject(each: Finding) -> tuple[str, Kind, str]:
        return each.output, each.kind, each.advice

    for (output, kind, advice), group in itertools.groupby(
        sorted(verdict.findings, key=subject), subject
    ):
        files = list(map(_file, group))
        several = len(files) > 1
        these = f"these {len(files)} files" if several else files[0]
        lines = [f"{kind}: {_PROBLEMS[kind].format(output=_shown(output), these=these)}"]
        lines += [f"    {each}" for each in files[:_SHOWN] if several]
        if len(files) > _SHOWN:
            lines.append("    … --report lists them all")
        yield "\n".join([*lines, f"  To mend it, {advice.format(it='them' if several else 'it')}."])

    by_reason: dict[str, list[str]] = {}
    for each in verdict.unchecked:
        by_reason.setdefault(each.reason, []).append(each.output)
    for reason, outputs in itertools.islice(by_reason.items(), _MOST_REASONS):
        yield f"unchecked: {_some(outputs)}: {_as_text(reason.replace(f'{os.getcwd()}/', ''))}"
    if len(by_reason) > _MOST_REASONS:
        yield "unchecked: others too; --report lists them all"
    if verdict.left_out:
        yield f"not watched, and so not checked: {_some(verdict.left_out)}"
    if verdict.checked or verdict.unchecked:
        unchecked = f", and {len(verdict.unchecked):,} unchecked" * bool(verdict.unchecked)
        findings = _counted(len(verdict.findings), "finding")
        yield f"{findings} in {_counted(verdict.checked, 'command')}{unchecked}"
