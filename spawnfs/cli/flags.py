"""The options that say how spawns run, for every command that runs them."""

import errno
import os
import stat
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from spawnfs.base.click_options import Decorator, flag, many, value
from spawnfs.base.errors import InputError, refuse
from spawnfs.execution.spawns.options import Options
from spawnfs.staging.stagers.registry import STAGERS

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _field(name: str, metavar: str, help: str, kind: Any = None) -> Decorator:
    """For a field of Options, which holds the default."""
    default = getattr(Options, name)
    return value(f"--{name}", metavar, help + f" [default: {default}]" * bool(default), kind)


def _switch(name: str, help: str, *more: str) -> Decorator:
    spellings = [f"--{name}/--no{name}", *more]
    return click.option(*spellings, name, default=getattr(Options, name), help=help)


COUNT, SECONDS = click.IntRange(min=1), click.FloatRange(min=0)
DIRECTORY = click.Path(exists=True, file_okay=False)

GENERAL = [
    _field("execroot", "DIR", "Where relative backing paths start, and outputs land."),
    value("-j --jobs", "N", "Spawns to run at once. [default: one per processor]", COUNT),
    _switch("keep_going", "After a failure, run all that does not depend on it.", "-k"),
    _field("stager", "NAME", f"How views are built: auto, {', '.join(STAGERS)}."),
    flag("--audit", "Report used, unused and undeclared inputs."),
    flag("--discover", "Show all of the execroot; report what was used."),
    value("--spawn_strategy", "LIST", "Strategies to try, in order."),
    many("--strategy", "MNEMONIC=LIST", "Strategies for one mnemonic."),
    many("--strategy_regexp", "REGEXP=LIST", "Strategies for spawns whose description matches."),
    _field(
        "local_termination_grace_seconds", "S", "From SIGTERM to SIGKILL at a timeout.", SECONDS
    ),
]
HOST_ACCESS = [
    _field("sandbox_base", "DIR", "Where sandboxes are made."),
    _switch("sandbox_default_allow_network", "Whether spawns reach the network, unless they say."),
    many("--sandbox_writable_path", "PATH", "A host path that spawns may write."),
    many("--sandbox_block_path", "PATH", "A host path that spawns may not read."),
    many("--sandbox_tmpfs_path", "DIR", "A directory to cover with an empty, private one."),
    many("--sandbox_add_mount_pair", "SOURCE[:TARGET]", "A host path to show at TARGET."),
]
HERMETIC = [
    _switch("sandbox_hermetic", "Show only the view and the paths that are mounted or writable."),
]
AT_EXECROOT = [_switch("sandbox_at_execroot", "Show the view at the execroot's own path.")]
SANDBOX = [
    *HOST_ACCESS,
    *HERMETIC,
    _switch(
        "sandbox_debug",
        "Keep each sandbox, and print how to open a shell in it. The last 8 such runs stay.",
    ),
]
WORKER = [
    _switch("worker_sandboxing", "Show each worker request only its own inputs."),
    _field("worker_max_instances", "N", "Workers of one kind; more requests wait.", COUNT),
    _field("worker_max_total", "N", "Workers of all kinds; the longest idle gives way.", COUNT),
    _field("worker_memory_limit_mb", "MB", "Memory for all workers; the largest goes.", COUNT),
    _field("worker_idle_timeout", "S", "Retire a worker that is idle this long.", SECONDS),
]
REMOTE = [
    _field("remote_executor", "URL", "A Remote Execution server: grpc://, grpcs:// or unix:."),
    _field("remote_instance_name", "NAME", "The server's instance."),
    many("--remote_header", "NAME=VALUE", "A header for every call. @FILE gives one a line."),
    many("--remote_default_exec_properties", "NAME=VALUE", "A platform property."),
    _switch("remote_accept_cached", "Whether a cached result will do."),
    _field("remote_retries", "N", "Retries of a call that may pass later.", click.IntRange(min=0)),
    _field("remote_timeout", "S", "The longest wait for a call other than Execute.", SECONDS),
    _field("tls_certificate", "FILE", "The authority to trust for the server."),
    _field("tls_client_certificate", "FILE", "This client's certificate."),
    _field("tls_client_key", "FILE", "This client's key."),
]


def with_flags(*groups: Sequence[Decorator]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed([option for group in groups for option in group]):
            command = option(command)
        return command

    return decorate


def to_options(flags: dict[str, Any]) -> Options:
    given = {name: value for name, value in flags.items() if value is not None}
    general = given.pop("spawn_strategy", "")
    by_mnemonic = {}
    for text in given.pop("strategy", ()):
        mnemonic, _, names = text.rpartition("=")
        if mnemonic:
            by_mnemonic[mnemonic] = names.split(",")
        else:
            general = general or names
    by_pattern = []
    for text in given.pop("strategy_regexp", ()):
        pattern, equals, names = text.rpartition("=")
        if not equals:
            raise click.BadParameter(f"{text!r} is not REGEXP=LIST", param_hint="--strategy_regexp")
        by_pattern.append((pattern, names.split(",")))
    return Options(
        spawn_strategy=general.split(","), strategy=by_mnemonic, strategy_regexp=by_pattern, **given
    )


def expand_switch(word: str) -> str:
    """Bazel's `--flag=false`, and the usual `--no-flag`, as `--noflag`."""
    name, equals, value = word.removeprefix("--").replace("-", "_").partition("=")
    if not word.startswith("--") or not isinstance(
        getattr(Options, name.removeprefix("no_"), 0), bool
    ):
        return word
    if name.startswith("no_") and not equals:
        return f"--no{name[3:]}"
    if value in ("true", "yes", "1", "false", "no", "0"):
        return f"--{name}" if value in ("true", "yes", "1") else f"--no{name}"
    return word


class SwitchCommand(click.Command):
    """One that takes each spelling of a switch."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [expand_switch(word) for word in args])


def check_writable(path: str) -> None:
    """For a report, before a run that may take minutes. It leaves the file as it is."""
    try:
        if not os.path.exists(path):
            target = os.path.realpath(path) if os.path.islink(path) else path
            os.close(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
            os.unlink(target)
        elif not stat.S_ISFIFO(os.stat(path).st_mode):
            os.close(os.open(path, os.O_WRONLY))
        elif not os.access(path, os.W_OK):  # To open and close a pipe would end its reader.
            raise refuse(errno.EACCES)
    except OSError as error:
        raise InputError(f"cannot write a report to {path}: {error.strerror}") from None
