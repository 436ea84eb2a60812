"""Running Bazel and saying the verdict. It loads what that takes only once Bazel is under way."""

from __future__ import annotations

import importlib
import os

from spawnfs.frontends.bazel.client import BazelClient
from spawnfs.frontends.bazel.command_line import RUNS_ACTIONS, CommandLine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from spawnfs.checking.verdict import Verdict


def _in_words(verdict: Verdict, code: int, say: Callable[[str], None]) -> int:
    from spawnfs.checking.reports.review import Review
    from spawnfs.checking.reports.words import in_words

    for paragraph in in_words(Review("bazel", verdict), os.getcwd()):
        say(paragraph)
    return code


def run_bazel(
    words: list[str], say: Callable[[str], None], request: dict[str, Any],
    conclude: Callable[[Verdict, int], int] | None = None,
) -> int:  # fmt: skip
    """`request` has more fields of a BuildRequest. `conclude` gives the exit code."""
    client = BazelClient(say)
    if CommandLine(words).command not in RUNS_ACTIONS:
        client.become([client.bazel, *words])
    conclusion = client.build(
        {"words": words, **request},
        lambda: importlib.import_module("spawnfs.checking.reports.words"),
    )
    code: int = conclusion["code"]
    for note in conclusion.get("notes", ()):
        say(note)
    if conclusion["verdict"] is not None:
        import msgspec

        from spawnfs.checking.verdict import Verdict

        verdict = msgspec.convert(conclusion["verdict"], Verdict)
        code = conclude(verdict, code) if conclude else _in_words(verdict, code, say)
    if conclusion["script"] and not code:
        client.become([*conclusion["script"]])
    return code
