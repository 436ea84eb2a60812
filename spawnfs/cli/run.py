"""The arguments of `spawnfs run`."""

import errno
import os
from collections.abc import Sequence
from typing import Any

import click

from spawnfs.base.click_options import flag, many, value
from spawnfs.base.errors import InputError, quote
from spawnfs.base.paths import relative_to
from spawnfs.cli import flags
from spawnfs.cli.running import run_batch, spawn_of, stand_ahead
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.spawn import Batch
from spawnfs.execution.spawns.spawn_file import load

_READ_ONLY = "A directory of inputs in which the command writes nothing. Reading there is faster."


def _with_links(paths: Sequence[str], links: Sequence[str], execroot: str) -> dict[str, object]:
    inputs: dict[str, object] = {relative_to(path, execroot): path for path in paths}
    for link in links:
        try:
            inputs[relative_to(link, execroot)] = {
                "symlink": os.readlink(os.path.join(execroot, link))
            }
        except OSError as error:
            cause = "it is not a symbolic link" if error.errno == errno.EINVAL else error.strerror
            raise InputError(f"--input_link {quote(link)}: {cause}") from None
    return inputs


class _Run(flags.SwitchCommand):
    """click drops the `--` that tells a command from a spawn file, so it is split off first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            at = args.index("--")
            args, ctx.meta["argv"] = args[:at], args[at + 1 :]
        return super().parse_args(ctx, args)


@click.command("run", cls=_Run)
@click.argument("files", nargs=-1, metavar="SPAWNS.json | - | -- COMMAND...")
@many("-i --input inputs", "PATH", "An input file or tree.")
@many("--input_link input_links", "PATH", "An input that stays a symbolic link, unlike with -i.")
@many("-o --output outputs", "PATH", "An output.")
@many("--output_dir output_dirs", "DIR", "An output tree.")
@many("--optional_output optional_outputs", "PATH", "An output that the command need not make.")
@many("--writable_dir writable_dirs", "DIR", "A directory that exists at the start.")
@value("--cwd", "DIR", "Where in its view the command starts.", default="")
@many("--read_only_dir read_only_dirs", "DIR", _READ_ONLY)
@many("-e --env", "NAME[=VALUE]", "A variable to set or pass.")
@value("--timeout", "S", "The command's time limit.", flags.SECONDS)
@flag("--json as_json", "Print one line of JSON for each spawn.")
@value("--profile", "FILE", "Write a trace that Perfetto opens.")
@flags.with_flags(flags.GENERAL, flags.SANDBOX, flags.AT_EXECROOT, flags.WORKER, flags.REMOTE)
@click.pass_context
def command(
    ctx: click.Context, /, files: Sequence[str], as_json: bool, profile: str | None, **given: Any
) -> int:
    """Run the spawns in a file, or one command with its inputs and outputs.

    An input's or output's path may be absolute if it lies in the execroot. Example:

    \b
      spawnfs run -i a.c -o a.o -- gcc -c a.c -o a.o
    """
    inline = {name: given.pop(name) for name in list(given) if name not in Options.__annotations__}
    options, argv = flags.to_options(given), ctx.meta.get("argv")
    if profile and not os.path.isdir(os.path.dirname(profile) or "."):
        raise InputError(f"--profile: there is no directory for {profile}")
    if argv is None:
        if len(files) != 1 or any(inline.values()):
            raise click.UsageError("give one spawn file, or options and then `-- COMMAND`")
        stand_ahead(options)
        return run_batch(lambda: load(files[0]), options, as_json=as_json, profile=profile)
    if files or not argv:
        raise click.UsageError("give a command after `--`, and no spawn file before it")
    if links := inline.pop("input_links"):
        inline["inputs"] = _with_links(inline["inputs"], links, os.path.realpath(options.execroot))
    batch = Batch([spawn_of(argv, **inline)])
    return run_batch(lambda: batch, options, as_json=as_json, profile=profile)
