"""Builds under Bazel's own sandbox, and under `spawnfs bazel` or the `sandboxfs` command.

Each design has a warm server of its own, as for a team that stays with it. On one that they shared,
Bazel 9 would take no action for up to date after a switch, and we would list the actions again.
"""

import itertools
import os
import shutil
import uuid
from collections.abc import Callable

from spawnfs import SpawnfsError
from spawnfs.bench.bazel.offline import VERSIONS, Bazel, offline_bazel, runners, sandboxfs_flags
from spawnfs.bench.lab import cpu
from spawnfs.bench.lab.sampler import Sample
from spawnfs.bench.lab.suite import SuiteRun, timed
from spawnfs.bench.results import stats
from spawnfs.bench.results.targets import Target
from spawnfs.bench.suites import bazel_builds
from spawnfs.bench.suites.bazel_builds import Reads, check_and_remove

_OURS = "spawnfs bazel"
_DESIGNS = ["bazel", _OURS]


def genrules(run: SuiteRun) -> None:
    with offline_bazel(9) as bazel:
        reads = bazel_builds.genrules(bazel.workspace, run.scaled(300), run.scaled(1000, least=100))
        _build(run, bazel, f"{len(reads)} genrules of up to 100 inputs", reads, 2, at_most=1.1)


def nothing_to_do(run: SuiteRun) -> None:
    with offline_bazel(9) as bazel:
        reads = bazel_builds.genrules(
            bazel.workspace, run.scaled(1000), run.scaled(1000, least=100)
        )
        (bazel.workspace / bazel_builds.SALT).touch()

        def build(design: str) -> set[str]:
            words = [*_server_of(bazel, design), "build", "//:all"]
            return runners(bazel.run(*words, ours=design == _OURS).stderr)

        def take(design: str) -> Sample:
            with cpu.metered(None) as cost:
                if build(design):
                    raise SpawnfsError("a build that had nothing to do ran an action")
            return Sample(cost, cost.wall)

        for design in _DESIGNS:
            build(design)
        title = f"{len(reads):,} genrules that are up to date, Bazel {VERSIONS[9]}"
        found = run.compare(run.name, title, _DESIGNS, take, rounds=15, warm_ups=5)
    theirs, ours = (each.seconds for each in found.series)
    added = stats.typical([mine - plain for mine, plain in zip(ours, theirs, strict=True)])
    run.expect(run.name, f"{_OURS}: the time that it adds", added, 0.4, " s")


def _server_of(bazel: Bazel, design: str) -> list[str]:
    return [f"--output_base={bazel.scratch}/base{_DESIGNS.index(design)}"]


def many_inputs(run: SuiteRun, *, shared: bool) -> None:
    actions, inputs = run.scaled(10, least=2), run.scaled(20_000)
    title = f"{actions} actions with {'the same' if shared else 'differing'} {inputs:,} inputs"
    with offline_bazel(9) as bazel:
        reads = bazel_builds.many_groups(bazel.workspace, actions, inputs, shared=shared)
        _build(run, bazel, title, reads, 1, at_most=1 if shared else 0.39)


def new_inputs(run: SuiteRun) -> None:
    """One action, whose inputs neither sandbox has seen. Bazel hashes them for another action."""
    inputs, rounds = run.scaled(20_000), itertools.count()
    reads: Reads = {"a0": []}

    def replace_sources() -> None:
        for earlier in bazel.workspace.glob("in*"):
            shutil.rmtree(earlier)
        reads["a0"] = bazel_builds.one_glob(bazel.workspace, 2, inputs, f"in{next(rounds)}")["a0"]
        for server in (_server_of(bazel, design) for design in _DESIGNS):
            bazel.run(*server, "build", "--nobuild", "//:a0")
            bazel.run(*server, "build", "--spawn_strategy=local", "//:a1")

    with offline_bazel(9) as bazel:
        _build(run, bazel, f"one action with {inputs:,} new sources", reads, 1, 2, replace_sources)


def project(run: SuiteRun) -> None:
    """A clean build of all that someone else's workspace has, and its tests but for the large."""
    arguments = ["test", "--jobs=2", "--test_size_filters=-large", "--build_tests_only", "//..."]
    with offline_bazel(7) as bazel:
        shutil.copytree(run.directory, bazel.workspace, symlinks=True, dirs_exist_ok=True)
        title = f"a clean build and its tests, Bazel {VERSIONS[7]}"
        _compare(
            run,
            bazel,
            title,
            arguments,
            1.05,
            lambda server: bazel.run(*server, "clean"),
            lambda: None,
        )


def _build(
    run: SuiteRun, bazel: Bazel, title: str, reads: Reads, jobs: int, at_most: float,
    edit: Callable[[], None] | None = None,
) -> None:  # fmt: skip
    """Compares builds of a generated workspace. Before each round, `edit` changes the sources."""

    def change_salt() -> None:
        (bazel.workspace / bazel_builds.SALT).write_text(uuid.uuid4().hex)

    arguments = ["build", f"--jobs={jobs}", *(f"//:{name}" for name in reads)]
    _compare(
        run, bazel, f"{title}, Bazel {VERSIONS[9]}", arguments, at_most,
        lambda _: check_and_remove(bazel.workspace, reads), edit or change_salt,
    )  # fmt: skip


def _compare(
    run: SuiteRun, bazel: Bazel, title: str, arguments: list[str], at_most: float,
    after_build: Callable[[list[str]], object], before_round: Callable[[], None],
) -> None:  # fmt: skip
    def take(design: str) -> Sample:
        server = _server_of(bazel, design)
        os.sync()
        with cpu.metered(None) as cost:
            log = bazel.run(*server, *arguments, ours=design == _OURS).stderr
        if runners(log) != {"remote" if design == _OURS else "linux-sandbox"}:
            raise SpawnfsError(f"the actions did not all run in the sandbox:\n{log[-2000:]}")
        after_build(server)
        return Sample(cost, cost.wall)

    run.compare(
        run.name, title, _DESIGNS, take, rounds=7, warm_ups=3, at_most=at_most,
        before_round=before_round,
    )  # fmt: skip


def sandboxfs(run: SuiteRun) -> None:
    actions, inputs = run.scaled(10, least=2), run.scaled(20_000)
    sandboxed = "--spawn_strategy=linux-sandbox"
    # Bazel 6.6.0 fails to mount its private /tmp in a reused sandbox.
    reuse = ["--reuse_sandbox_directories", "--noincompatible_sandbox_hermetic_tmp"]
    flags = {
        "reused forests": [sandboxed, *reuse],
        "no sandbox": ["--spawn_strategy=local"],
        "fresh forests": [sandboxed],
        "sandboxfs": [sandboxed, *sandboxfs_flags()],
    }

    def take(design: str) -> Sample:
        arguments = ["--jobs=1", *flags[design], *(f"//:{name}" for name in reads)]
        sample = timed(lambda: bazel.run("build", *arguments))
        check_and_remove(bazel.workspace, reads)
        return sample

    with offline_bazel(6) as bazel:
        (bazel.workspace / "WORKSPACE").write_text('workspace(name = "ws")\n')
        reads = bazel_builds.one_glob(bazel.workspace, actions, inputs)
        title = f"{actions} actions with the same {inputs:,} inputs, Bazel {VERSIONS[6]}"
        found = run.compare(run.name, title, flags, take, rounds=3, warm_ups=1)
    target = Target(run.name, "sandboxfs", "faster than", "fresh forests", 3)
    run.record.targets.append(target.judge(found))
