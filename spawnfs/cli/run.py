"""`spawnfs run`."""

import gc
import json
import os
import time
from collections.abc import Sequence
from typing import Any

import click

from spawnfs.base.errors import InputError
from spawnfs.cli import REFUSED, flags
from spawnfs.cli.reporter import Reporter
from spawnfs.execution.attempt import Span
from spawnfs.execution.backends.backend import DEFAULT_ENV
from spawnfs.execution.executor import Executor
from spawnfs.execution.plan import plan
from spawnfs.execution.result import Result
from spawnfs.execution.spawn import Batch, Spawn
from spawnfs.execution.spawnfile import load


class _Run(click.Command):
    """click drops the `--` that tells a command from a spawn file, so it is split off first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            at = args.index("--")
            args, ctx.meta["argv"] = args[:at], args[at + 1 :]
        return super().parse_args(ctx, [flags.expand_switch(word) for word in args])


@click.command("run", cls=_Run)
@click.argument("files", nargs=-1, metavar="SPAWNS.json | - | -- COMMAND...")
@click.option(
    "-i", "--input", "inputs", multiple=True, metavar="PATH", help="An input file or tree."
)
@click.option("-o", "--output", "outputs", multiple=True, metavar="PATH", help="An output.")
@click.option("--output_dir", "output_dirs", multiple=True, metavar="DIR", help="An output tree.")
@click.option(
    "-e", "--env", multiple=True, metavar="NAME[=VALUE]", help="A variable to set or pass."
)
@click.option(
    "--timeout", type=click.FloatRange(min=0), metavar="S", help="The command's time limit."
)
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each spawn.")
@click.option("--profile", metavar="FILE", help="Write a trace that Perfetto opens.")
@flags.with_flags(flags.GENERAL, flags.SANDBOX, flags.WORKER, flags.REMOTE)
@click.pass_context
def command(
    ctx: click.Context, /, files: Sequence[str], as_json: bool, profile: str | None, **given: Any
) -> int:
    """Run the spawns in a file, or one command with its inputs and outputs."""
    started = time.perf_counter()
    inline = {
        name: given.pop(name) for name in ("inputs", "outputs", "output_dirs", "env", "timeout")
    }
    options = flags.to_options(given)
    if profile and not os.path.isdir(os.path.dirname(profile) or "."):
        raise InputError(f"--profile: there is no directory for {profile}")
    # The trees hold no cycles, and collecting while millions of entries are made is slow.
    gc.disable()
    batch = _batch(files, ctx.meta.get("argv"), inline)
    tasks = plan(batch, options.execroot)
    gc.freeze()
    gc.enable()
    planned = time.perf_counter()
    reporter = Reporter(len(tasks), batch.source, as_json=as_json)
    with Executor(options, reporter.warn) as executor:
        # The output of several commands is held back, so that their lines do not mix.
        echo = (1, 2) if len(tasks) == 1 and not as_json else ()
        attempts = executor.run(tasks, on_done=reporter.ended, echo=echo)
        ran = time.perf_counter()
    ended = time.perf_counter()
    results = [attempt.result for attempt in attempts]
    reporter.summarise(results, ended - started)
    if profile:
        from spawnfs.execution.profile import trace

        setup = [Span("map", started, planned), Span("cleanup", ran, ended)]
        with open(profile, "w", encoding="utf-8") as file:
            json.dump(trace(attempts, setup), file)
    return _exit_code(results)


def _batch(files: Sequence[str], argv: list[str] | None, inline: dict[str, Any]) -> Batch:
    if argv is None:
        if len(files) != 1 or any(inline.values()):
            raise click.UsageError("give one spawn file, or options and then `-- COMMAND`")
        return load(files[0])
    if files or not argv:
        raise click.UsageError("give a command after `--`, and no spawn file before it")
    env = dict(DEFAULT_ENV) if inline["env"] else None
    for setting in inline.pop("env"):
        name, equals, value = setting.partition("=")
        if env is not None and (equals or name in os.environ):
            env[name] = value if equals else os.environ[name]
    return Batch([Spawn(argv, id=os.path.basename(argv[0]), env=env, **inline)])


def _exit_code(results: Sequence[Result]) -> int:
    if any(result.status == "error" for result in results):
        return REFUSED
    if len(results) == 1:
        return results[0].exit_code or 0
    return int(any(result.status != "ok" for result in results))
