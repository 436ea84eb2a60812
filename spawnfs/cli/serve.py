"""`spawnfs serve`."""

import contextlib
import os
import shlex
import sys
import time
from collections.abc import Sequence
from typing import Any

import click

from spawnfs.base.click_options import flag, many, value
from spawnfs.base.errors import InputError
from spawnfs.base.home import Home
from spawnfs.cli import flags
from spawnfs.cli.messages import say

_LISTEN = (
    "Only you get in, and at a port also those who send the token that is in the home. "
    "[default: a socket in the home]"
)
_CACHE_SIZE = "The cache's limit. What was used longest ago goes first."
_STAGERS = "auto, fuse-cached, fuse-direct, fuse, copy or copy-reuse. [default: auto]"
_ENGINES = click.Choice(["embedded", "buildbox"])
_FOR_CLIENTS = """\b
An action's platform properties, of which all others are ignored:
  network           off or on, in place of --sandbox_default_allow_network
  umask             In octal. The default is 022.
  container-image, chrootRootDigest
                    Refused unless empty: actions use the host's tools.

The node property unix_mode is honoured, on inputs and in output_node_properties, but an input
cannot be setuid, setgid or sticky. bazel_tool_input is accepted. Any other, such as mtime, is
refused.

\b
The status that a client gets for a fault:
  FAILED_PRECONDITION  Input blobs are missing, the host cannot enforce a
                       restriction, or an output is a pipe, socket or device.
  INVALID_ARGUMENT     An upload does not match its digest, a path leaves the
                       root, or a property is refused.
  RESOURCE_EXHAUSTED   The disk is full, or a blob or an action's outputs are
                       larger than the cache.
  DATA_LOSS            A download found a damaged blob.
  DEADLINE_EXCEEDED    The action timed out.
"""


@click.command("serve", cls=flags.SwitchCommand, epilog=_FOR_CLIENTS)
@value("--listen", "unix:PATH | HOST:PORT", _LISTEN)
@many("--workspace", "DIR", "Its files and external repositories need no upload.", flags.DIRECTORY)
@value("--cache_base", "DIR", "Where the cache is made. [default: the home]")
@value("--cache_size", "SIZE", _CACHE_SIZE, default="10G", show_default=True)
@flag("--cache_results", "Answer a repeated action from the cache, even after a host tool changes.")
@value("-j --jobs", "N", "Actions to run at once. [default: one per processor]", flags.COUNT)
@value("--stager", "NAME", _STAGERS)
@click.option("--engine", type=_ENGINES, help="[default: embedded; with --engine_arg, buildbox]")
@many("--engine_arg", "ARG", "An argument for buildbox-casd.")
@flags.with_flags(flags.SANDBOX)
def command(
    listen: str | None, workspace: Sequence[str], cache_base: str | None, cache_size: str,
    cache_results: bool, engine: str | None, engine_arg: Sequence[str], **given: Any,
) -> None:  # fmt: skip
    """Serve the Remote Execution API on this machine. For Bazel, `spawnfs bazel` is simpler."""
    from spawnfs.frontends.reapi.address import SERVE_SOCKET, Address, private_address
    from spawnfs.frontends.reapi.cache import claimed, parse_size
    from spawnfs.frontends.reapi.port import TOKEN, guarded

    is_buildbox = engine == "buildbox" or (engine is None and bool(engine_arg))
    if engine_arg and not is_buildbox:
        raise InputError("--engine_arg is for --engine=buildbox")
    if workspace and is_buildbox:
        raise InputError("--workspace is for the embedded endpoint; BuildBox serves only uploads")
    home, options = Home(), flags.to_options(given)
    address = Address.parse(listen or f"unix:{home.path(SERVE_SOCKET)}")
    size, cache = parse_size(cache_size), f"{os.path.realpath(cache_base or home.root)}/engine"
    address.check_free()
    with contextlib.ExitStack() as stack:
        stack.enter_context(claimed(cache, "--cache_base"))
        port = None if isinstance(address.where, str) else address.where
        socket = stack.enter_context(private_address(home)) if port else address
        caching: Any = {"cache": cache, "cache_size": size, "caches_results": cache_results}
        if is_buildbox:
            from spawnfs.frontends.reapi.runner import buildbox

            running = stack.enter_context(
                buildbox.serving(socket, options, say, engine_arguments=engine_arg, **caching)
            )
            sandbox = running.sandbox
        else:
            from spawnfs.frontends.reapi.endpoint.serving import serving

            roots = list(dict.fromkeys(map(os.path.realpath, workspace)))
            sandbox = stack.enter_context(
                serving(socket, options, say, workspaces=roots, **caching)
            )
        if port:
            stack.enter_context(guarded(port, socket, home))
            who = "other users and hosts" if sys.platform == "linux" else "clients"
            say(
                f"{who} need --remote_header='authorization=Bearer TOKEN', with the token in "
                f"{home.path(TOKEN)}"
            )
        say(f"serving ({sandbox.backend.name} with {sandbox.stager.name}); add to .bazelrc:")
        click.echo(f"build --remote_executor={shlex.quote(address.url)}")
        click.echo("build --spawn_strategy=worker,remote,sandboxed,local")
        if is_buildbox:
            running.supervise(say)
        while True:
            time.sleep(1)  # Not `pause`, which would miss a signal that one of gRPC's threads took.
