"""What becomes of a verdict: its reports and the exit code. Every build tool's command has this."""

from typing import TYPE_CHECKING, Any

from spawnfs.base.click_options import flag, value
from spawnfs.cli import flags
from spawnfs.cli.messages import say

if TYPE_CHECKING:
    from spawnfs.checking.verdict import Verdict

OPTIONS = [
    flag("--check", "Exit with 1 for a finding, or an unchecked command."),
    flag("--unused", "Also report declared inputs that a command never touched."),
    value("--report", "FILE", "Write the findings as JSON."),
]


class Gate:
    def __init__(self, tool: str, given: dict[str, Any]) -> None:
        """It takes its own options out of `given`."""
        self._tool = tool
        self._checks, self._report = given.pop("check"), given.pop("report")
        self.finds_unused: bool = given.pop("unused")
        self.wants_a_verdict = bool(self._checks or self._report)

    def prepare(self) -> None:
        """Refuses, before the build starts, whatever would fail after it."""
        if self._report:
            flags.check_writable(self._report)

    def conclude(self, verdict: "Verdict", code: int) -> int:
        """Reports the verdict on a build that ended with `code`, and returns our exit code."""
        from spawnfs.checking.reports.as_json import as_json
        from spawnfs.checking.reports.words import in_words

        if self._report:
            with open(self._report, "w", encoding="utf-8") as file:
                file.write(as_json(verdict, self._tool))
        for paragraph in in_words(verdict):
            say(paragraph)
        return code or int(self._checks and not verdict.is_clean)
