"""`spawnfs ninja`."""

import os
from collections.abc import Sequence
from typing import Any

import click

from spawnfs.base.python import become
from spawnfs.cli import flags, watching
from spawnfs.frontends.ninja.build import NinjaBuild
from spawnfs.frontends.ninja.request import NinjaRequest

_PASSED_ON = ("-C", "-f", "-j", "-k", "-l", "-d", "-w")


class _Ninja(flags.SwitchCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """All that follows `-t` is a tool's, and no option of Ninja's."""
        flagged = args[: args.index("--")] if "--" in args else args
        at = next((n for n, word in enumerate(flagged) if word.startswith("-t")), len(args))
        ctx.meta["tool"] = args[at:]
        return super().parse_args(ctx, args[:at])


@click.command("ninja", cls=_Ninja)
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@click.option("-C", "C", multiple=True, metavar="DIR", help="The build directory.")
@click.option("-f", "f", multiple=True, metavar="FILE", help="The manifest. [default: build.ninja]")
@click.option("-j", "j", multiple=True, metavar="N", help="Commands to run at once.")
@click.option("-k", "k", multiple=True, metavar="N", help="Go on until N have failed; 0 for any.")
@click.option("-l", "l", multiple=True, hidden=True)
@click.option("-d", "d", multiple=True, hidden=True)
@click.option("-w", "w", multiple=True, hidden=True)
@click.option("-n", "n", is_flag=True, hidden=True)
@click.option("-v", "--verbose", is_flag=True, hidden=True)
@click.option("--quiet", is_flag=True, hidden=True)
@click.option("--version", is_flag=True, hidden=True)
@flags.with_flags(watching.OPTIONS)
@click.pass_context
def command(ctx: click.Context, /, targets: Sequence[str], **given: Any) -> int:
    """Run Ninja, watch what its commands read and write, and name missing dependencies.

    Ninja's other options are passed on: -l, -d, -w, -n, -t, -v and --quiet.
    """
    values = {name: given.pop(name[1]) for name in _PASSED_ON}
    words = [word for name, listed in values.items() for each in listed for word in (name, each)]
    words += [f"--{name}" for name in ("verbose", "quiet", "version") if given.pop(name)]
    words += ["-n"] * given.pop("n")
    ours = watching.Watching("ninja", given)
    request = NinjaRequest(
        directory=os.path.realpath((".", *values["-C"])[-1]), flags=words, targets=targets,
        manifest=("build.ninja", *values["-f"])[-1], **ours.request,
    )  # fmt: skip
    builds_nothing = bool(ctx.meta["tool"]) or "-n" in words or "--version" in words
    if ours.is_plain(request, "-n and -t" * builds_nothing):
        become(request.ninja, [*request.argv, *ctx.meta["tool"]], request.ninjas_env)
    return ours.run(NinjaBuild, request, ("", *values["-j"])[-1])
