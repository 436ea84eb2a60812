"""`spawnfs serve`."""

import gc
import os
import shlex
from collections.abc import Sequence
from typing import Any

import click

from spawnfs.cli import flags
from spawnfs.cli.messages import say
from spawnfs.execution.remote.extra import require_grpc


class _Serve(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [flags.expand_switch(word) for word in args])


@click.command("serve", cls=_Serve)
@click.option(
    "--listen",
    required=True,
    metavar="unix:PATH | HOST:PORT",
    help="Only you can reach a socket; anyone who can reach a port can run commands as you.",
)
@click.option("--cache_base", metavar="DIR", help="Where the cache is made. [default: the home]")
@click.option(
    "--cache_size", default="10G", show_default=True, metavar="SIZE", help="The cache's limit."
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Actions to run at once. [default: one per processor]",
)
@click.option("--stager", metavar="NAME", help="auto, fuse-cached, fuse or copy. [default: auto]")
@click.option(
    "--engine_arg", multiple=True, metavar="ARG", help="An argument for buildbox-casd. Repeatable."
)
@flags.with_flags(flags.SANDBOX)
def command(
    listen: str, cache_base: str | None, cache_size: str, engine_arg: Sequence[str], **given: Any
) -> None:
    """Serve the Remote Execution API, for Bazel 7 and later."""
    require_grpc()
    from spawnfs.frontends.reapi.engine import Address, parse_size, serving

    address, size = Address.parse(listen), parse_size(cache_size)
    # Input trees hold no cycles, and each full collection would walk all of them.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    with serving(
        address, flags.to_options(given), say,
        cache_base=cache_base, cache_size=size, engine_arguments=engine_arg,
    ) as engine:  # fmt: skip
        sandbox = engine.sandbox
        if not isinstance(address.where, str):
            say(f"anyone who can reach {address} can run commands as user {os.geteuid()}")
        say(f"serving ({sandbox.backend.name} with {sandbox.stager.name}); add to .bazelrc:")
        click.echo(f"build --remote_executor={shlex.quote(address.url)}")
        click.echo("build --spawn_strategy=remote,sandboxed,local")
        engine.supervise(say)
