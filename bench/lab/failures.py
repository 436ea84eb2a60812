"""Saying why a spawn that should have been timed has failed."""

from spawnfs.execution.spawns.result import Result

_MOST_SAID = 4000


def why_failed(result: Result) -> str:
    """With the end of its standard error; or of its output, where a test runner reports."""
    said = (result.stderr.strip() or result.stdout.strip()).decode(errors="replace")[-_MOST_SAID:]
    return ": ".join(filter(None, [result.error or f"exit code {result.exit_code}", said]))
