"""`spawnfs ninja`."""

import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from spawnfs.base.errors import InputError, UnavailableError
from spawnfs.base.python import original_environment, restore_signals
from spawnfs.cli import flags
from spawnfs.cli.messages import say
from spawnfs.frontends.ninja.request import CannotCheckError, Request, Summary, find_ninja

_PASSED_ON = ("-C", "-f", "-j", "-k", "-l", "-d", "-w")


class _Ninja(flags.Command):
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
@click.option("--check", is_flag=True, help="Exit with 1 if there is any finding.")
@click.option("--report", metavar="FILE", help="Write the findings as JSON.")
@click.option(
    "--ignore", multiple=True, metavar="GLOB",
    help="Report nothing about files or edges whose path ends so. Repeatable.",
)  # fmt: skip
@click.option(
    "--source_dir", multiple=True, metavar="DIR", type=click.Path(exists=True, file_okay=False),
    help="Where the sources are. Repeatable. [default: found from the build files]",
)  # fmt: skip
@flags.with_flags(flags.REACH)
@click.pass_context
def command(
    ctx: click.Context, /, targets: Sequence[str], check: bool, report: str | None,
    ignore: Sequence[str], source_dir: Sequence[str], **given: Any,
) -> int:  # fmt: skip
    """Run Ninja with each command in a sandbox, and name missing dependencies.

    Ninja's other options are passed on: -l, -d, -w, -n, -t, -v and --quiet.
    """
    values = {flag: given.pop(flag[1]) for flag in _PASSED_ON}
    words = [word for flag, each in values.items() for value in each for word in (flag, value)]
    words += [f"--{name}" for name in ("verbose", "quiet", "version") if given.pop(name)]
    words += ["-n"] * given.pop("n")
    ninja = find_ninja()
    if ctx.meta["tool"] or "-n" in words or "--version" in words:
        if check or report:
            raise InputError("-n and -t run no command, so there is nothing to check or report")
        _become([ninja, *words, *targets, *ctx.meta["tool"]])
    if sys.platform != "linux":
        raise UnavailableError("`spawnfs ninja` needs Linux's mount namespaces", "use plain ninja")
    if report:
        flags.check_writable(report)

    from spawnfs.execution.runtime import Runtime
    from spawnfs.frontends.ninja.build import Build

    failures = ("1", *values["-k"])[-1]
    request = Request(
        ninja=ninja, env=original_environment(),
        directory=os.path.realpath((".", *values["-C"])[-1]),
        manifest=("build.ninja", *values["-f"])[-1], flags=words, targets=targets,
        failures_allowed=int(failures) if failures.isdecimal() else 0,
        source_dirs=[os.path.realpath(each) for each in source_dir], ignored=ignore,
    )  # fmt: skip
    try:
        with Runtime(flags.to_options(given), say) as runtime:
            summary = Build(request, runtime, say).run()
    except CannotCheckError as error:
        if check or report:
            raise UnavailableError(error.reason, "see `spawnfs doctor`") from None
        say(f"running plain Ninja, with no sandbox, since {error}. See `spawnfs doctor`")
        _become([ninja, *words, *(["--", *targets] if targets else [])])
    if report:
        from spawnfs.frontends.ninja.report import as_json

        with open(report, "w", encoding="utf-8") as file:
            file.write(as_json(summary.findings))
    _tell(summary, check=check)
    return summary.code or int(check and bool(summary.findings or summary.unchecked))


def _become(argv: list[str]) -> NoReturn:
    restore_signals()
    os.execv(argv[0], argv)


def _tell(summary: Summary, *, check: bool) -> None:
    from spawnfs.frontends.ninja.report import in_words, shown

    for paragraph in in_words(summary.findings, summary.generator):
        say(paragraph)
    if summary.outside:
        say(f"not sandboxed, and so not checked: {', '.join(map(shown, sorted(summary.outside)))}")
    findings, commands = len({each[:3] for each in summary.findings}), len(summary.checked)
    if commands:
        say(f"{_counted(findings, 'finding')} in {_counted(commands, 'command')}")
    elif check and not summary.code:
        say("no command ran, so none was checked; clean the build directory to check them all")


def _counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'s' * (count != 1)}"
