"""The accesses of a command that ran in an audited view."""

from collections.abc import Container, Iterable

from spawnfs.execution.tracing.accesses import Accesses, Paths
from spawnfs.staging.stagers.virtual_changes import changes
from spawnfs.staging.view import View
from spawnfs.vfs.report import ViewReport


def accesses_in(
    view: View, report: ViewReport, top: str, leaving_out: Container[str] = ()
) -> Accesses:
    """`top` is the directory that the view stands for. Writes to `leaving_out` are not looked at.

    Unless the view records reads, all that the command looked up counts as read.
    """

    def placed(view_paths: Iterable[str] | None) -> Paths:
        return frozenset(f"{top}/{each}".rstrip("/") for each in view_paths or ())

    made = changes(view, leaving_out)
    return Accesses(
        read=placed(report.found if report.read is None else report.read),
        missed=placed(report.missed),
        listed=placed(report.listed),
        written=placed(each.view_path for each in made if each.leaves_a_file),
        removed=placed(
            {each.view_path for each in made if not each.status}
            - {each.view_path for each in made if each.status}
        ),
        created=placed(each.view_path for each in made if each.before is None),
        locked=None,
    )
