"""The demo's three parts, in order."""

import signal
import sys
from pathlib import Path

import click
from rich.console import Console

import spawnfs
from spawnfs import Options, Spawn
from spawnfs.base.errors import SpawnfsError, UnavailableError, describe
from spawnfs.bench import interrupts, progress
from spawnfs.bench.demo import libpng
from spawnfs.bench.lab import designs
from spawnfs.bench.lab.experiment import Experiment
from spawnfs.bench.reports import caveats, tables, terminal
from spawnfs.bench.results.record import Comparison
from spawnfs.bench.run import run
from spawnfs.bench.scratch import temporary_directory, temporary_home

_SECRET = "the undeclared header"
_ESCAPE = 'cat "$(dirname "$(realpath src/main.c)")/undeclared.h"'


def _timings(build: Comparison) -> tables.Table:
    rows = []
    for first, later in zip(build.in_state("cold"), build.in_state("warm"), strict=True):
        against = tables.reference(build, later)
        row = {
            "design": later.design,
            "first build": f"{first.seconds[0] * first.spawns:.2f} s",
            "next build": f"{later.seconds[0] * later.spawns:.2f} s",
            f"against {against.design}": f"{later.seconds[0] / against.seconds[0]:.2f}x",
        }
        rows.append(row)
    return tables.Table(rows)


def _escapes(stager: str, execroot: Path) -> bool:
    """Whether a spawn can read a file that lies beside its one input."""
    with temporary_home(execroot.parent) as home:
        options = designs.parse(stager).options(Options(execroot=execroot, home=home))
        (result,) = spawnfs.run(Spawn(["sh", "-c", _ESCAPE], inputs=["src/main.c"]), options)
    if result.status not in ("ok", "failed"):
        raise SpawnfsError(f"the escape did not run under {stager}: {result.error}")
    return result.stdout.decode() == _SECRET


def _show_escape(console: Console, stagers: list[str]) -> None:
    console.print(f"   The only input is src/main.c. The command is: {_ESCAPE}\n", markup=False)
    with interrupts.deferred(), temporary_directory(prefix="spawnfs-demo-") as scratch:
        (scratch / "x/src").mkdir(parents=True)
        (scratch / "x/src/main.c").write_text("int main(void) { return 0; }\n")
        (scratch / "x/src/undeclared.h").write_text(_SECRET)
        for stager in stagers:
            if _escapes(stager, scratch / "x"):
                said = "[red]escaped[/]: the input is a link, and it led to the real source tree"
            else:
                said = "[green]stopped[/]: the input is a real file, with nothing beside it"
            console.print(f"{stager:12} {said}")


def _show_timings(console: Console, scale: float) -> Comparison:
    console.print("   Compile them, archive them, link them into one program, and run it.\n")
    with progress.shown():
        record = run(Experiment(workloads=["build"], repeats=1, scale=scale))
    (build,) = record.comparisons
    console.print(
        f"{build.series[0].spawns} spawns, {build.jobs} at once, in "
        f"{record.host.get('backend', 'no sandbox')}. Each compile declares {build.inputs:,} "
        "headers. `local` is no sandbox at all.\n"
    )
    terminal.draw(console, _timings(build))
    console.print()
    if not build.differences:
        console.print("The outputs are identical under every design, byte for byte.", style="green")
    for caveat in (*caveats.warnings(record), *caveats.notes(record)):
        console.print(caveat, markup=False)
    return build


def demo(console: Console, scale: float) -> None:
    console.print("1. Check libpng's own build with `spawnfs ninja`\n", style="bold")
    try:
        libpng.show(console)
    except UnavailableError as error:
        console.print(f"Skipped: {error}", markup=False)
    console.print("\n2. Build zlib's example programs under each stager", style="bold")
    build = _show_timings(console, scale)
    console.print("\n3. Try to read a file that was not declared", style="bold")
    _show_escape(console, [each for each in ("symlink", "fuse-cached", "fuse") if build.find(each)])
    console.print("\nNext: put `spawnfs` before `ninja` or `bazel` in a project of your own.")


@click.command()
@click.option(
    "--scale", type=click.FloatRange(0, 1, min_open=True), default=1.0,
    envvar="SPAWNFS_DEMO_SCALE", show_envvar=True, help="Below 1, declare fewer headers.",
)  # fmt: skip
def main(scale: float) -> None:
    """Find a fault in a real build, time each stager, and try an escape."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        demo(terminal.stdout(), scale)
    except (SpawnfsError, OSError) as error:
        sys.exit(f"demo: {describe(error)}")


if __name__ == "__main__":
    main()
