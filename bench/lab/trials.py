"""Untimed runs before the samples: what works on this host, and whether a case means anything."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spawnfs import Batch, Options, Spawn
from spawnfs.base.errors import InputError, SpawnfsError, UnavailableError
from spawnfs.bench import interrupts
from spawnfs.bench.lab.case import Case
from spawnfs.bench.lab.designs import LOCAL, Design, parse
from spawnfs.bench.lab.runner import new_runner
from spawnfs.bench.scratch import temporary_directory
from spawnfs.staging.layout import Place


def try_design(design: Design, base: Options, scratch: Path, places: Sequence[Place] = ()) -> str:
    """Runs `true`, and returns the strategy that ran it.

    This also loads the design's code, which would otherwise count against its cold spawn.
    """
    if design.peer:
        design.peer.program()
    with temporary_directory(scratch) as execroot:
        case = Case("trial", "", execroot, lambda _: Batch([Spawn(["true"])]), 1, places=places)
        with new_runner(replace(design, peer=None), case, base, scratch) as runner:
            runner.require_success(results := runner.run_untimed())
    return results[0].strategy or ""


def why_no_common_path(base: Options, scratch: Path) -> str | None:
    """None if a command's directory can be shown at another path, even with no sandbox."""
    if sys.platform != "linux":
        return "it takes Linux's mount namespaces"
    try:
        with temporary_directory(scratch) as elsewhere:
            try_design(parse(LOCAL), base, scratch, [Place("", str(elsewhere))])
    except SpawnfsError:
        interrupts.current().check()
        return "this host allows no mount namespace, as `spawnfs doctor` explains"
    return None


def unread_share(case: Case, base: Options, scratch: Path) -> float | None:
    """The share of spawns that read no input through their view, as when a command names its
    inputs by absolute path. None if this host cannot audit."""
    try:
        with new_runner(Design("audit"), case, replace(base, audit=True), scratch) as runner:
            unread = [not result.audit.used for result in runner.run_untimed() if result.audit]
    except (UnavailableError, InputError):
        return None
    return round(sum(unread) / len(unread), 3) if unread else None
