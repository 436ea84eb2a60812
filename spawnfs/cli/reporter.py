"""What `spawnfs run` prints."""

import collections
import sys
from collections.abc import Sequence

from spawnfs.cli.messages import say
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.result import Result
from spawnfs.staging.stagers.registry import STAGERS

_SHOWN = 20


class Reporter:
    def __init__(self, total: int, source: str, options: Options, *, as_json: bool) -> None:
        """`source` is empty for the one-command form."""
        self._options = options
        self._has_hinted = False
        self._total = total
        self._source = f"{source}: " if source else ""
        self._as_json = as_json
        self._done = 0
        self._progress = sys.stderr.isatty() and total > 1 and not as_json
        self._show("starting")

    def _show(self, text: str) -> None:
        if self._progress:
            import shutil

            line = f"[{self._done}/{self._total}] {text}" if text else ""
            line = "".join(c if c.isprintable() else "?" for c in line)
            sys.stderr.write(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}")
            sys.stderr.flush()

    def warn(self, message: str) -> None:
        self._show("")
        say(message)

    def ended(self, attempt: Attempt) -> None:
        result = attempt.result
        self._done += 1
        self._show("")
        if self._as_json:
            import json

            print(json.dumps(result.to_json()), flush=True)
        else:
            for stream, data in ((sys.stdout, result.stdout), (sys.stderr, result.stderr)):
                stream.buffer.write(data)
                stream.flush()
            self._explain(attempt)
        result.stdout = result.stderr = b""  # A long batch must not hold on to all of it.
        if result.status == "error":
            say(f"{self._source}spawn {result.id!r}: {result.error}")
        if shell := result.details.get("debug_shell"):
            say(f"the sandbox of {result.id!r} is kept; to open a shell in it:\n  {shell}")
        self._show(attempt.task.spawn.description or result.id)

    def _explain(self, attempt: Attempt) -> None:
        result = attempt.result
        if result.status in ("failed", "timeout"):
            say(f"spawn {result.id!r} failed: {result.error or f'exit code {result.exit_code}'}")
        discovers = self._options.discover
        if result.status == "failed" and not discovers and _could_discover(result):
            self._hint("if an input is missing, run again with --discover to learn which")
        if audit := result.audit:
            say(
                f"audit of {result.id!r}: {len(audit.used)} used, {len(audit.unused)} unused, "
                f"{len(audit.undeclared)} undeclared, {len(audit.discarded)} discarded"
            )
            for kind, paths in vars(audit).items():
                for path in paths[:_SHOWN]:
                    print(f"  {kind:<10} {path}", file=sys.stderr)
                if len(paths) > _SHOWN:
                    print(f"  {kind:<10} … --json lists all {len(paths)}", file=sys.stderr)
            if discovers and not self._source:
                say(_missing_flags(result.details["flags"]))
                for caveat in attempt.caveats:
                    say(caveat)

    def _hint(self, message: str) -> None:
        """A run gives one at most."""
        if not self._has_hinted:
            self._has_hinted = True
            say(message)

    def summarise(self, results: Sequence[Result], seconds: float) -> None:
        self._show("")
        if self._as_json:
            return
        statuses = collections.Counter(result.status for result in results)
        used = collections.Counter(
            " with ".join(filter(None, (result.strategy, result.stager))) for result in results
        )
        counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
        how = ", ".join(f"{count} {way}" for way, count in used.items() if way)
        say(f"{counts or 'no spawns'} in {seconds:.2f} s" + (f" ({how})" if how else ""))


def _could_discover(result: Result) -> bool:
    """Not where the host has no FUSE, or the user named a stager that makes a real tree."""
    return result.stager is not None and STAGERS[result.stager].audits


def _missing_flags(flags: Sequence[str]) -> str:
    import shlex

    return f"add these flags: {shlex.join(flags)}" if flags else "found no flag to add"
