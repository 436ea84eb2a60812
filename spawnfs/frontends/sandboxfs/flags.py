"""The command line. Bazel runs `--version` before each build, so the rest is imported late."""

import contextlib
import logging
import os
import re
import sys
from typing import Any

import click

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


@click.command("sandboxfs", cls=_SandboxfsCommand)
@click.option(
    "--allow",
    metavar="self|root|other",
    default="self",
    show_default=True,
    help="Who may use the mount: this user, root as well, or everyone.",
)
@click.option(
    "--cpu_profile", metavar="PATH", help="Write a CPU profile, in pstats format, at exit."
)
@click.option("--input", "input_path", metavar="PATH", default="-", help="Read requests from here.")
@click.option(
    "--mapping",
    "mappings",
    metavar="ro|rw:PATH:TARGET",
    multiple=True,
    help="Show TARGET at PATH in the mount. May be repeated.",
)
@click.option(
    "--node_cache", is_flag=True, expose_value=False, help="No effect: files are always shared."
)
@click.option("--output", "output_path", metavar="PATH", default="-", help="Write replies here.")
@click.option(
    "--reconfig_threads",
    metavar="COUNT",
    default="1",
    help="No effect: requests are answered in order.",
)
@click.option(
    "--ttl",
    metavar="SECONDSs",
    default="60s",
    show_default=True,
    help="How long the kernel may cache names and attributes.",
)
@click.option("--version", is_flag=True, help="Show the version and exit.")
@click.option("--xattrs", is_flag=True, help="Pass extended attributes through.")
@click.argument("arguments", metavar="MOUNT_POINT", nargs=-1)
def command(
    arguments: tuple[str, ...],
    *,
    version: bool,
    allow: str,
    mappings: tuple[str, ...],
    ttl: str,
    reconfig_threads: str,
    cpu_profile: str | None,
    **options: Any,
) -> None:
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
