"""Builds under `bazel`, with its default sandbox, and under `spawnfs bazel`, by turns.

Run it as `python -m spawnfs.bench.suites.bazel`.
"""

import functools
import json
import os
import re
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

import click

from spawnfs.base.errors import SpawnfsError
from spawnfs.bench.bazel.offline import VERSIONS, Bazel, offline_bazel
from spawnfs.bench.lab.sampler import Pair, by_turns, summary
from spawnfs.bench.suites import bazel_builds

_CASES = {
    "genrules": (bazel_builds.genrules, 1.25),
    "new": (bazel_builds.new_inputs, 2.0),
    "shared": (bazel_builds.shared_inputs, 1.0),
    "differing": (bazel_builds.differing_inputs, 0.4),
}
"""Each with its target."""
_PROJECT_TARGET = 1.03


def _sample(bazel: Bazel, case: bazel_builds.Case, is_ours: bool) -> float:
    os.sync()
    began = time.perf_counter()
    log = bazel.run(*case.arguments, ours=is_ours).stderr
    seconds = time.perf_counter() - began
    if runners(log) != {"remote" if is_ours else "linux-sandbox"}:
        raise SpawnfsError(f"the actions did not all run in the sandbox:\n{log[-2000:]}")
    case.finish()
    click.echo(f"{seconds:6.2f} s  {'spawnfs ' * is_ours}bazel", err=True)
    return seconds


def runners(log: str) -> set[str]:
    """The strategies that ran a build's commands, from the summary at the end of Bazel's log."""
    found = re.search(r"INFO: \d+ process(?:es)?: (.*)\.", log)
    names = {part.partition(" ")[2] for part in found[1].split(", ")} if found else set()
    return names - {"internal", "action cache hit"}


def measure(
    major: int, make: Callable[[Bazel], bazel_builds.Case], warm_ups: int, repeats: int
) -> list[Pair]:
    with offline_bazel(major) as bazel:
        case = make(bazel)
        sample = functools.partial(_sample, bazel, case)
        return by_turns(sample, warm_ups + repeats, case.prepare)[warm_ups:]


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, metavar="[genrules | new | shared | differing | DIRECTORY]...")
@click.option("--inputs", type=click.IntRange(min=1), default=20_000, help="For each large action.")
@click.option("--actions", type=click.IntRange(min=1), default=10, help="With many inputs.")
@click.option("--rounds", type=click.IntRange(min=1), default=7, help="Pairs of builds.")
@click.option("--warm_ups", type=click.IntRange(min=0), default=3, help="Pairs before those.")
@click.option("--json", "json_file", type=click.File("w"), help="Write every timing here.")
def main(
    names: Sequence[str], inputs: int, actions: int, rounds: int, warm_ups: int,
    json_file: TextIO | None,
) -> None:  # fmt: skip
    """Time the named builds under Bazel 9, or all four. A DIRECTORY is a workspace for Bazel 7."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up.
    if unknown := [name for name in names if name not in _CASES and not os.path.isdir(name)]:
        raise click.BadParameter(f"{unknown[0]} is neither a case nor a directory")
    measured = {}
    for name in names or _CASES:
        if name in _CASES:
            (build, target), major = _CASES[name], 9
            make = functools.partial(build, size=bazel_builds.Size(inputs, actions))
        else:
            target, major = _PROJECT_TARGET, 7
            make = functools.partial(bazel_builds.project, directory=Path(name))
        try:
            pairs = measured[name] = measure(major, make, warm_ups, rounds)
        except SpawnfsError as error:
            raise click.ClickException(str(error)) from None
        ratios = [ours / plain for plain, ours in pairs]
        click.echo(f"{name}: {summary(f'Bazel {VERSIONS[major]}', pairs, ratios, 'x', target)}")
    if json_file is not None:
        json.dump(measured, json_file, indent=2)


if __name__ == "__main__":
    main()
