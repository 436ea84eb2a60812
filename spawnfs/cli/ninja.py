"""`spawnfs ninja`."""

import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from spawnfs.base.click_options import flag, many
from spawnfs.base.errors import InputError, UnavailableError
from spawnfs.base.python import original_environment, restore_signals
from spawnfs.cli import flags, gate
from spawnfs.cli.messages import say
from spawnfs.frontends.ninja.build import WatchedBuild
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
@flags.with_flags(gate.OPTIONS)
@flag("--prove", "After the build, replay every command in a view.")
@flag("--confine", "Refuse writes outside the build directory.")
@many("--ignore", "GLOB", "Report nothing about files or edges whose path ends so.")
@many("--unwatched", "GLOB", "Neither watch nor check the edges whose first output ends so.")
@many("--source_dir", "DIR", "Where the sources are, if no build file tells.", flags.DIRECTORY)
@flags.with_flags(flags.HOST_ACCESS)
@click.pass_context
def command(
    ctx: click.Context, /, targets: Sequence[str], prove: bool, confine: bool,
    ignore: Sequence[str], unwatched: Sequence[str], source_dir: Sequence[str],
    **given: Any,
) -> int:  # fmt: skip
    """Run Ninja, watch what its commands read and write, and name missing dependencies.

    Ninja's other options are passed on: -l, -d, -w, -n, -t, -v and --quiet.
    """
    values = {name: given.pop(name[1]) for name in _PASSED_ON}
    words = [word for name, listed in values.items() for each in listed for word in (name, each)]
    words += [f"--{name}" for name in ("verbose", "quiet", "version") if given.pop(name)]
    words += ["-n"] * given.pop("n")
    verdicts = gate.Gate("ninja", given)
    request = NinjaRequest(
        directory=os.path.realpath((".", *values["-C"])[-1]), env=original_environment(),
        manifest=("build.ninja", *values["-f"])[-1], flags=words, targets=targets,
        source_dirs=[os.path.realpath(each) for each in source_dir], ignored=ignore,
        unwatched=unwatched, confines=confine, proves=prove, finds_unused=verdicts.finds_unused,
    )  # fmt: skip
    wants_a_verdict = verdicts.wants_a_verdict or prove
    if request.is_reentered:
        _exec_ninja(request, ctx.meta["tool"])
    if ctx.meta["tool"] or "-n" in words or "--version" in words:
        if wants_a_verdict:
            raise InputError("-n and -t run no command, so there is nothing to check or report")
        _exec_ninja(request, ctx.meta["tool"])
    if sys.platform != "linux":
        raise UnavailableError("`spawnfs ninja` needs Linux", "use plain ninja")
    verdicts.prepare()

    jobs = ("", *values["-j"])[-1]
    options = flags.to_options({**given, "jobs": int(jobs) or None if jobs.isdecimal() else None})
    code, verdict = WatchedBuild(request, options, say).run(may_step_aside=not wants_a_verdict)
    return code if verdict is None else verdicts.conclude(verdict, code)


def _exec_ninja(request: NinjaRequest, tool: Sequence[str]) -> NoReturn:
    restore_signals()
    os.execve(request.ninja, [*request.argv, *tool], request.ninjas_env)
