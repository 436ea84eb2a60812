"""`spawnfs bazel` with options of ours. Without any, `entry` runs it and loads no click."""

from typing import Any

import click

from spawnfs.base.click_options import many
from spawnfs.base.errors import InputError
from spawnfs.cli import flags, gate
from spawnfs.cli.messages import say
from spawnfs.frontends.bazel.command import run_bazel
from spawnfs.frontends.bazel.command_line import COMMANDS, RUNS_ACTIONS, CommandLine

_OPTIONS = [
    *gate.OPTIONS,
    many("--ignore", "GLOB", "Report nothing about files or targets whose name ends so."),
    many("--unwatched", "GLOB", "Leave to Bazel, and do not count, targets whose label ends so."),
]
_HONOURED = """\b
Our sandbox honours these options of Bazel's:
  --sandbox_writable_path, --sandbox_block_path, --sandbox_tmpfs_path,
  --sandbox_add_mount_pair, --sandbox_base, --sandbox_default_allow_network,
  --incompatible_sandbox_hermetic_tmp, --test_tmpdir,
  --experimental_use_hermetic_linux_sandbox,
  --local_termination_grace_seconds, --jobs, --local_test_jobs,
  --default_test_resources, --local_resources and its older forms,
  --spawn_strategy, --strategy, --strategy_regexp, --genrule_strategy,
  --modify_execution_info

Any other that changes the sandbox, such as --sandbox_debug, --sandbox_fake_hostname,
--sandbox_fake_username or a cgroup, leaves the whole build to Bazel's own, unchecked.
"""


class _Bazel(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Ours stand among Bazel's startup options."""
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        takes_a_value = {name: not each.is_flag for each in options for name in each.opts}
        ours, theirs, words = list[str](), list[str](), iter(args)
        for word in words:
            name, equals, _ = word.partition("=")
            (ours if name in takes_a_value else theirs).append(word)
            if takes_a_value.get(name) and not equals:
                if (value := next(words, None)) is None:
                    raise InputError(f"{name} needs a value")
                ours.append(value)
            elif word in COMMANDS and CommandLine(theirs).command:
                break
        return super().parse_args(ctx, [*ours, "--", *theirs, *words])


@click.command("bazel", cls=_Bazel, epilog=_HONOURED)
@click.argument("arguments", nargs=-1, metavar="BAZEL'S ARGUMENTS")
@flags.with_flags(_OPTIONS)
def command(arguments: tuple[str, ...], **given: Any) -> int:
    """Run the `bazel` on PATH, with our sandbox in place of its own, and name missing files.

    Our options come before Bazel's command. Example: spawnfs bazel --check test //...
    """
    ours, words = gate.Gate("bazel", given), list(arguments)
    if ours.wants_a_verdict and CommandLine(words).command not in RUNS_ACTIONS:
        raise InputError(f"only {', '.join(RUNS_ACTIONS)} have anything to check or report")
    ours.prepare()
    request = {
        "wants_a_verdict": ours.wants_a_verdict,
        "finds_unused": ours.finds_unused,
        "ignored": list(given["ignore"]),
        "unwatched": list(given["unwatched"]),
    }
    return run_bazel(words, say, request, ours.conclude)
