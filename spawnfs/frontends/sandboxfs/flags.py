"""The command line. Bazel runs `--version` before each build, so the rest is imported late."""

import contextlib
import logging
import os
import re
import sys
from typing import Any

import click

from spawnfs.base.click_options import flag, many, value
from spawnfs.base.descriptors import fill_closed_streams
from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.frontends.sandboxfs.wording import bare, quoted

# Bazel picks its protocol by the first line, and accepts nothing else on it.
_VERSION = "sandboxfs 0.2.0\nThe sandboxfs command of spawnfs."
_LEVELS = {
    "off": logging.CRITICAL,
    "error": logging.ERROR,
    "warn": logging.WARNING,
    "info": logging.INFO,
    "debug": logging.DEBUG,
    "trace": logging.DEBUG,
}
_MAX_TTL = 1 << 31
_ALLOW = (
    "Who may use the mount: this user, root as well, or everyone. "
    "For an ordinary user, the last two need user_allow_other in /etc/fuse.conf."
)
_TTL = "How long the kernel may cache names and attributes."
_REFERENCE = """\b
The keys of a request, each with its short form:
  CreateSandbox, C              An object with the next three keys.
    id, i                       The name of a new sandbox, or one to add to.
    prefixes, q                 Numbers from 1, as strings, each with an
                                absolute path. Later requests can use them,
                                but cannot change them.
    mappings, m                 An array of objects with the keys below.
      path, p                   The path in the sandbox.
      underlying_path, u        Its target. A link stays a link.
      path_prefix, x            The prefix that path starts from. 0 is none.
      underlying_path_prefix, y The same, for the target.
      writable, w               The default is false.
  DestroySandbox, D             The id of a sandbox.

Requests follow one another, or stand in an array. In a name, a byte that is not UTF-8 is sent raw,
or as \\udc80 to \\udcff. Each reply is a line with id and error. At the end of the input the mount
keeps serving.

RUST_LOG=error|warn|info|debug sets what goes to standard error. The default is warn.

The exit code is 0 after an unmount from outside, 2 for a mistake on the command line, and 1 for any
other error. SIGHUP, SIGINT, SIGQUIT and SIGTERM unmount once the mount is idle, and also give 1.
"""


def _mapping(text: str) -> tuple[str, str, bool]:
    def bad(cause: str) -> click.UsageError:
        return click.UsageError(f"bad mapping {bare(text)}: {cause}")

    fields = text.split(":", 2)
    if len(fields) != 3:
        raise bad("expected three colon-separated fields, as in ro:/PATH:/TARGET")
    kind, path, target = fields
    if kind not in ("ro", "rw"):
        raise bad(f"type was {bare(kind)} but should be ro or rw")
    for field in path, target:
        if not field.startswith("/"):
            raise bad(f"path {quoted(field)} is not absolute")
    if ".." in path.split("/"):
        raise bad(f"path {quoted(path)} is not normalized: it has a '..' component")
    return path, target, kind == "rw"


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?s", text):
        raise click.UsageError(
            f"invalid time specification {bare(text)}: --ttl takes seconds and an s, as in 60s"
        )
    return min(float(text[:-1]), _MAX_TTL)


def _check_threads(text: str) -> None:
    if not re.fullmatch(r"\+?0*[1-9][0-9]*", text):
        cause = "too few" if re.fullmatch(r"\+?0+", text) else "invalid digit"
        raise click.UsageError(
            f"invalid thread count {bare(text)}: {cause}; --reconfig_threads takes 1 or more"
        )


class _SandboxfsCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            said = f"Unrecognized option: '{bare(error.option_name.lstrip('-'))}'"
            if error.possibilities:
                said += f"; did you mean {' or '.join(error.possibilities)}?"
            raise click.UsageError(said, ctx) from None


@click.command("sandboxfs", cls=_SandboxfsCommand, epilog=_REFERENCE)
@value("--allow", "self|root|other", _ALLOW, default="self", show_default=True)
@value("--cpu_profile", "PATH", "Write a CPU profile, in pstats format, at exit.")
@value("--input input_path", "PATH", "Read requests from this file or FIFO.", default="-")
@many("--mapping mappings", "ro|rw:PATH:TARGET", "Show TARGET at PATH in the mount.")
@flag("--node_cache", "No effect: files are always shared.", expose_value=False)
@value("--output output_path", "PATH", "Write replies to this file or FIFO.", default="-")
@value("--reconfig_threads", "COUNT", "No effect: requests are answered in order.", default="1")
@value("--ttl", "SECONDSs", _TTL, default="60s", show_default=True)
@flag("--version", "Show the version and exit.")
@flag("--xattrs", "Pass extended attributes through.")
@click.argument("arguments", metavar="MOUNT_POINT", nargs=-1)
def command(
    arguments: tuple[str, ...], *, version: bool, allow: str, mappings: tuple[str, ...], ttl: str,
    reconfig_threads: str, cpu_profile: str | None, **options: Any,
) -> None:  # fmt: skip
    """Mounts a filesystem of mappings at MOUNT_POINT, and adds and removes sandboxes on request.

    Requests are JSON objects on standard input; replies go to standard output.
    """
    # click would check the flags in the order given. This is the original's order.
    if version:
        click.echo(_VERSION)
        return
    if allow not in ("self", "root", "other"):
        raise click.UsageError(f"--allow: {bare(allow)} must be one of other, root, or self")
    parsed, seconds = list(map(_mapping, mappings)), _seconds(ttl)
    _check_threads(reconfig_threads)
    if len(arguments) != 1:
        raise click.UsageError("invalid number of arguments: give exactly one MOUNT_POINT")

    from spawnfs.frontends.sandboxfs.protocol import Mapping
    from spawnfs.frontends.sandboxfs.serving import serve

    fill_closed_streams()
    _start_logging()
    static = [Mapping(path, target, writable=writable) for path, target, writable in parsed]
    try:
        with contextlib.ExitStack() as stack:
            if cpu_profile is not None:
                from spawnfs.frontends.sandboxfs import profiling

                stack.enter_context(profiling.cpu_profile(cpu_profile))
            serve(arguments[0], static, allow=allow, ttl=seconds, **options)
    except (SpawnfsError, OSError) as error:
        click.echo(f"sandboxfs: {describe(error)}", err=True)
        sys.exit(1)


def _start_logging() -> None:
    """RUST_LOG is a list of `level` or `module=level`. The most talkative one counts."""
    names = [part.rpartition("=")[2] for part in os.environ.get("RUST_LOG", "").lower().split(",")]
    level = min((_LEVELS[name] for name in names if name in _LEVELS), default=logging.WARNING)
    logging.basicConfig(format="sandboxfs: %(message)s")
    logging.getLogger("spawnfs").setLevel(level)
