"""The command line. Bazel runs `--version` before each build, so the rest is imported late."""

import contextlib
import logging
import os
import re
import sys
from typing import Any

import click

from spawnfs.base.errors import SpawnfsError, describe, quote
from spawnfs.base.standard_streams import fill_closed_streams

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


def _mappings(_: object, __: object, given: tuple[str, ...]) -> list[tuple[str, str, bool]]:
    mappings = []
    for text in given:
        fields = text.split(":", 2)
        if len(fields) != 3:
            raise click.BadParameter(f"{quote(text)} needs three fields, as in ro:/PATH:/TARGET")
        kind, path, target = fields
        if kind not in ("ro", "rw"):
            raise click.BadParameter(f"{quote(text)}: the type must be ro or rw, not {quote(kind)}")
        for field in path, target:
            if not field.startswith("/"):
                raise click.BadParameter(f"{quote(text)}: path {quote(field)} is not absolute")
        if ".." in path.split("/"):
            raise click.BadParameter(f"{quote(text)}: path {quote(path)} has a '..' component")
        mappings.append((path, target, kind == "rw"))
    return mappings


def _seconds(_: object, __: object, text: str) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?s", text):
        raise click.BadParameter(f"{quote(text)} must be a number of seconds and an s, as in 60s")
    return min(float(text[:-1]), _MAX_TTL)


def _version(context: click.Context, _: object, given: bool) -> None:
    # Not eager, so that --help wins wherever it stands.
    if given:
        click.echo(_VERSION)
        context.exit()


@click.command("sandboxfs")
@click.option(
    "--allow",
    type=click.Choice(["self", "root", "other"]),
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
    callback=_mappings,
    help="Show TARGET at PATH in the mount. May be repeated.",
)
@click.option(
    "--node_cache", is_flag=True, expose_value=False, help="No effect: files are always shared."
)
@click.option("--output", "output_path", metavar="PATH", default="-", help="Write replies here.")
@click.option(
    "--reconfig_threads",
    metavar="COUNT",
    type=click.IntRange(min=1),
    expose_value=False,
    help="No effect: requests are answered in order.",
)
@click.option(
    "--ttl",
    metavar="SECONDSs",
    default="60s",
    show_default=True,
    callback=_seconds,
    help="How long the kernel may cache names and attributes.",
)
@click.option(
    "--version",
    is_flag=True,
    expose_value=False,
    callback=_version,
    help="Show the version and exit.",
)
@click.option("--xattrs", is_flag=True, help="Pass extended attributes through.")
@click.argument("mount_point")
def main(mappings: list[tuple[str, str, bool]], cpu_profile: str | None, **options: Any) -> None:
    """Mounts a filesystem of mappings at MOUNT_POINT, and adds and removes sandboxes on request.

    Requests are JSON objects on standard input; replies go to standard output.
    """
    from spawnfs.frontends.sandboxfs.protocol import Mapping
    from spawnfs.frontends.sandboxfs.serving import serve

    fill_closed_streams()
    _start_logging()
    static = [Mapping(path, target, writable=writable) for path, target, writable in mappings]
    try:
        with contextlib.ExitStack() as stack:
            if cpu_profile is not None:
                from spawnfs.frontends.sandboxfs import profiling

                stack.enter_context(profiling.cpu_profile(cpu_profile))
            serve(mappings=static, **options)
    except (SpawnfsError, OSError) as error:
        click.echo(f"sandboxfs: {describe(error)}", err=True)
        sys.exit(1)


def _start_logging() -> None:
    """RUST_LOG is a list of `level` or `module=level`. The most talkative one counts."""
    names = [part.rpartition("=")[2] for part in os.environ.get("RUST_LOG", "").lower().split(",")]
    level = min((_LEVELS[name] for name in names if name in _LEVELS), default=logging.WARNING)
    logging.basicConfig(format="sandboxfs: %(message)s")
    logging.getLogger("spawnfs").setLevel(level)
