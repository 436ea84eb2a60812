"""What becomes of a verdict: its reports and the exit code. Every build tool's command has this.

It is imported before the build starts, so each part imports what it needs when it is asked for.
"""

import contextlib
import importlib
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from spawnfs.base.click_options import flag, many, value
from spawnfs.base.errors import InputError, SpawnfsError, quote, within
from spawnfs.checking.reports import destinations
from spawnfs.cli import flags
from spawnfs.cli.messages import REFUSED, say

if TYPE_CHECKING:
    from spawnfs.checking.reports.baseline import BaselineMatch
    from spawnfs.checking.reports.baseline_file import Baseline
    from spawnfs.checking.reports.review import Review
    from spawnfs.checking.verdict import Verdict

OPTIONS = [
    flag("--check", "Exit with 1 for a finding, or an unchecked command."),
    many("--fail_on", "KIND,...", "As --check, but of findings only these kinds count."),
    flag("--unused", "Also report declared inputs that a command never touched."),
    value("--baseline", "FILE", "Count and show only the findings that this file lacks."),
    value("--write_baseline", "FILE", "Record today's findings, for --baseline."),
    value("--report", "FILE", "Write the findings as JSON."),
    value("--sarif", "FILE", "Write the findings as SARIF 2.1.0, for a pull request."),
    value("--html", "FILE", "Write the findings as one page, with drawings."),
]
_FORMATS = {"report": "as_json", "sarif": "as_sarif", "html": "as_html"}
"""Each option's module in `spawnfs.checking.reports`."""


def _kinds(lists: Sequence[str]) -> set[str]:
    kinds = {each.strip() for listed in lists for each in listed.split(",")}
    if kinds:
        from spawnfs.checking.reports.kinds import KINDS

        if wrong := kinds.difference(KINDS):
            valid = ", ".join(KINDS)
            raise InputError(f"--fail_on: unknown kind {quote(min(wrong))}; the kinds are {valid}")
    return kinds


def _load(path: str) -> "Baseline":
    from spawnfs.checking.reports.baseline_file import load

    return load(path)


class Gate:
    def __init__(self, tool: str, given: dict[str, Any]) -> None:
        """It takes its own options out of `given`."""
        self._tool, self._here = tool, ""
        with contextlib.suppress(OSError):  # Asked now, as the build may remove the directory.
            self._here = os.getcwd()
        self._fatal = _kinds(given.pop("fail_on"))
        self._checks = given.pop("check") or bool(self._fatal)
        files = {name: given.pop(name) for name in (*_FORMATS, "baseline", "write_baseline")}
        self._files: dict[str, str] = {k: path for k, path in files.items() if path is not None}
        self._baselines: dict[str, Baseline] = {}
        self.finds_unused: bool = given.pop("unused") or "unused-input" in self._fatal
        self.wants_a_verdict = bool(self._checks or self._files)

    def prepare(self) -> None:
        """Refuses, before the build starts, whatever would fail after it."""
        for option, path in self._files.items():
            if not path:
                raise InputError(f"--{option} needs the name of a file")
            if option == "baseline":
                self._baselines[option] = _load(path)
            elif not destinations.stream_at(path):
                flags.check_writable(path)
                if option == "write_baseline" and os.path.isfile(path) and os.path.getsize(path):
                    with within("--write_baseline updates the file, so mend or remove it"):
                        self._baselines[option] = _load(path)
        for exempt in ("baseline", "write_baseline"):  # These two may name one file.
            destinations.refuse_shared({k: v for k, v in self._files.items() if k != exempt})

    def conclude(self, verdict: "Verdict", code: int) -> int:
        """Reports the verdict on a build that ended with `code`, and returns our exit code."""
        from spawnfs.checking.reports.review import Review
        from spawnfs.checking.reports.words import in_words

        review = Review(self._tool, verdict, has_failed=bool(code))
        if "baseline" in self._baselines:
            match = self._match(self._baselines["baseline"], review)
            review.known, review.mended = match.known, list(match.mended.values())
        notes: list[str] = []
        troubles = []
        for path, text, note in self._documents(review):
            try:
                destinations.write(path, text)
                notes += filter(None, [note])
            except SpawnfsError as error:
                troubles.append(str(error))
        if code and "write_baseline" in self._files:
            notes.append("the build did not finish, so no baseline is written")
        for paragraph in [*in_words(review, self._here), *notes, *troubles]:
            say(paragraph)
        return code or (REFUSED if troubles else int(self._checks and self._fails(review)))

    def _fails(self, review: "Review") -> bool:
        kinds = {each.kind for each in review.new}
        fatal = kinds & self._fatal if self._fatal else kinds - {"unused-input"}
        return bool(fatal or review.verdict.unchecked)

    def _match(self, baseline: "Baseline", review: "Review") -> "BaselineMatch":
        from spawnfs.checking.reports.baseline import BaselineMatch

        return BaselineMatch(baseline, review, finds_unused=self.finds_unused)

    def _documents(self, review: "Review") -> Iterator[tuple[str, str, str]]:
        """Each file's path, its text, and what to say once it is written."""
        for option, module in _FORMATS.items():
            if path := self._files.get(option):
                render = importlib.import_module(f"spawnfs.checking.reports.{module}").render
                yield path, render(review), ""
        if (path := self._files.get("write_baseline")) and not review.has_failed:
            from spawnfs.checking.reports.baseline_file import Baseline, dump

            old = self._baselines.get("write_baseline") or self._baselines.get("baseline")
            match = self._match(old or Baseline(), review)
            yield path, dump(match.updated()), f"wrote the baseline {path}: {match.changes}"
