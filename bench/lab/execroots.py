"""Where each design runs a case: apart from those that it would disturb, yet all at one path."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from spawnfs.bench.lab.case import BatchRequest, Case
from spawnfs.bench.lab.designs import LOCAL, Design
from spawnfs.bench.lab.input_copy import InputCopy
from spawnfs.bench.lab.local_execroot import LocalExecroot
from spawnfs.bench.scratch import temporary_directory
from spawnfs.staging.layout import Place


@contextlib.contextmanager
def cases_by_design(
    case: Case, designs: Sequence[Design], scratch: Path, *, one_path: bool
) -> Iterator[dict[Design, Case]]:
    """The case as each design gets it. The copies go with the block."""
    with contextlib.ExitStack() as stack:

        def directory() -> Path:
            return stack.enter_context(temporary_directory(scratch))

        # The one path is `local`'s own directory, so that the baseline pays for no mount.
        common = directory()
        needs_path = one_path and not case.places
        placed = replace(case, places=[Place("", str(common))]) if needs_path else case
        cases = dict.fromkeys(designs, placed)
        for design in designs:
            if design.relinks:
                cases[design] = _with_own_inputs(placed, directory(), directory())
            elif design.name == LOCAL and case.from_user:
                cases[design] = _for_local(case, common)
        yield cases


def _with_own_inputs(case: Case, execroot: Path, outside: Path) -> Case:
    """A new hard link moves a file's ctime, and every cache then takes the file for changed."""
    copy = InputCopy(case.execroot, execroot, outside)
    copy.of(case.batch(BatchRequest()))  # Most of the copying, before any sample.
    return replace(case, execroot=execroot, batch=lambda request: copy.of(case.batch(request)))


def _for_local(case: Case, execroot: Path) -> Case:
    """With no sandbox, a user's commands may write anywhere in their execroot."""
    batch = InputCopy(case.execroot, execroot).of(case.batch(BatchRequest()))
    local = LocalExecroot(batch, execroot)
    return replace(case, execroot=execroot, batch=lambda _: local.reset())
