"""`make demo`: a real C build under each stager, and an escape that only a forest allows."""

import signal
import sys
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table

from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.bench import designs, figures, interrupts, lab, progress, table
from spawnfs.bench.record import Comparison
from spawnfs.bench.rig import rig
from spawnfs.bench.scratch import temporary_directory
from spawnfs.bench.verdict import caveats
from spawnfs.bench.workloads.case import Case
from spawnfs.execution.executor import Executor
from spawnfs.execution.options import Options
from spawnfs.execution.plan import plan
from spawnfs.execution.spawn import Batch, Spawn

_SECRET = "the undeclared header"
_ESCAPE = 'cat "$(dirname "$(realpath src/main.c)")/undeclared.h"'


def _timings(build: Comparison) -> Table:
    warm = build.in_state("warm")
    against = figures.reference(warm)
    timings = Table("design", box=None, pad_edge=False)
    for column in ("first build", "next build", f"against {against.design}"):
        timings.add_column(column, justify="right")
    for first, later in zip(build.in_state("cold"), warm, strict=True):
        times = [f"{series.seconds[0] * series.spawns:.2f} s" for series in (first, later)]
        ratio = figures.number(later.seconds[0] / against.seconds[0])
        timings.add_row(later.design, *times, f"{ratio}x")
    return timings


def _escapes(stager: str, scratch: Path) -> bool:
    """Whether a spawn can read a file that lies beside its one input."""
    with temporary_directory(scratch) as execroot:
        (execroot / "src").mkdir()
        (execroot / "src/main.c").write_text("int main(void) { return 0; }\n")
        (execroot / "src/undeclared.h").write_text(_SECRET)
        batch = Batch([Spawn(["sh", "-c", _ESCAPE], inputs=["src/main.c"])])
        case = Case("escape", "", execroot, lambda _: batch, 1)
        with (
            rig(designs.parse(stager), case, Options(), scratch) as fresh,
            Executor(fresh.options) as executor,
        ):
            result = executor.run(plan(batch, execroot))[0].result
    if result.status not in ("ok", "failed"):
        raise SpawnfsError(f"the escape did not run under {stager}: {result.error}")
    return result.stdout.decode() == _SECRET


def demo(console: Console, scale: float) -> None:
    console.print("1. Build zlib's example programs under each stager", style="bold")
    console.print("   Compile them, archive them, link them into one program, and run it.\n")
    with progress.shown():
        record = lab.run(lab.Experiment(workloads=["build"], repeats=1, scale=scale))
    (build,) = record.comparisons
    console.print(
        f"{build.series[0].spawns} spawns, {build.jobs} at once, in "
        f"{record.host.get('backend', 'no sandbox')}. Each compile declares {build.inputs:,} "
        "headers. `local` is no sandbox at all.\n"
    )
    console.print(_timings(build))
    console.print("\nThe outputs are identical under every design, byte for byte.", style="green")
    for caveat in caveats(record):
        console.print(caveat, markup=False)

    console.print("\n2. Try to read a file that was not declared", style="bold")
    console.print(f"   The only input is src/main.c. The command is: {_ESCAPE}\n", markup=False)
    with interrupts.deferred(), temporary_directory(prefix="spawnfs-demo-") as scratch:
        for stager in ("symlink", "fuse-cached", "fuse"):
            if build.find(stager) is None:
                continue
            if _escapes(stager, scratch):
                said = "[red]escaped[/]: the input is a link, and it led to the real source tree"
            else:
                said = "[green]stopped[/]: the input is a real file, with nothing beside it"
            console.print(f"{stager:12} {said}")
    console.print("\nNext: `spawnfs bench` for careful timings, and `spawnfs run` for your spawns.")


@click.command()
@click.option(
    "--scale", type=click.FloatRange(0, 1, min_open=True), default=1.0,
    help="Below 1, declare fewer headers.",
)  # fmt: skip
def main(scale: float) -> None:
    """Run a real build under each stager."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        demo(table.terminal(), scale)
    except (SpawnfsError, OSError) as error:
        sys.exit(f"demo: {describe(error)}")


if __name__ == "__main__":
    main()
