"""What `spawnfs run` does, once its arguments are read."""

import contextlib
import functools
import gc
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from spawnfs.base.cancel import Cancel
from spawnfs.base.home import Home
from spawnfs.base.processes import processes_for
from spawnfs.cli.messages import REFUSED
from spawnfs.cli.reporter import Reporter
from spawnfs.execution.attempt import Span
from spawnfs.execution.backends.backend import DEFAULT_ENV
from spawnfs.execution.backends.linux_standing import default_standing
from spawnfs.execution.executor import Executor
from spawnfs.execution.launcher.starting import start_ahead
from spawnfs.execution.planning.plan import Task, plan
from spawnfs.execution.spawns.options import Options, job_count
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.spawns.spawn import Batch, Spawn
from spawnfs.execution.strategies.strategy import Strategy

_STANDARD_STREAMS = (1, 2)


def spawn_of(argv: Sequence[str], env: Sequence[str] = (), **fields: Any) -> Spawn:
    """For the one-command form. Each of `env` is `NAME=VALUE`, or the name of one to pass on."""
    variables = dict(DEFAULT_ENV)
    for setting in env:
        name, equals, value = setting.partition("=")
        if equals or name in os.environ:
            variables[name] = value if equals else os.environ[name]
    return Spawn(argv, id=os.path.basename(argv[0]), env=variables, **fields)


def run_plain(spawn: Spawn) -> int:
    """On defaults. Returns the exit code."""
    started, options = time.perf_counter(), Options()
    reporter = Reporter(1, "", options, as_json=False)
    with Executor(options, reporter.warn) as executor:
        executor.runtime.prober.skips_trials = True
        attempt = executor.run_one(spawn, ".", Cancel(), _STANDARD_STREAMS)
        reporter.ended(attempt)
    reporter.summarise([attempt.result], time.perf_counter() - started)
    return _exit_code([attempt.result])


def stand_ahead(options: Options) -> None:
    """Has a batch's second launcher build its sandbox on another processor, during planning."""
    unnamed = "remote" if options.remote_executor else "sandboxed"
    first = next(filter(None, options.spawn_strategy), unnamed)
    is_likely = first in ("sandboxed", "linux-sandbox") and not options.sandbox_base
    if is_likely and job_count(options) > 1 and (standing := default_standing(Home(options.home))):
        start_ahead(standing)


def run_batch(
    read: Callable[[], Batch], options: Options, *, as_json: bool, profile: str | None
) -> int:
    """Returns the exit code."""
    started = time.perf_counter()
    batch = read()
    tasks = plan(batch, options.execroot)
    gc.freeze()
    gc.enable()
    planned = time.perf_counter()
    reporter = Reporter(len(tasks), batch.source, options, as_json=as_json)
    warn = functools.cache(reporter.warn)  # Each job process may have the same to say.
    with _job_processes(options, tasks, warn) as delegate, Executor(options, warn) as executor:
        # The output of several commands is held back, so that their lines do not mix.
        echo = _STANDARD_STREAMS if len(tasks) == 1 and not as_json else ()
        attempts = executor.run(tasks, on_done=reporter.ended, echo=echo, delegate=delegate)
        ran = time.perf_counter()
    ended = time.perf_counter()
    results = [attempt.result for attempt in attempts]
    reporter.summarise(results, ended - started)
    if profile:
        import json

        from spawnfs.execution.profile import trace

        setup = [Span("map", started, planned), Span("cleanup", ran, ended)]
        with open(profile, "w", encoding="utf-8") as file:
            json.dump(trace(attempts, setup), file)
    return _exit_code(results)


@contextlib.contextmanager
def _job_processes(
    options: Options, tasks: Sequence[Task], warn: Callable[[str], None]
) -> Iterator[Callable[[Strategy], Strategy] | None]:
    """Only for a batch that has two spawns for each job, and so repays their start."""
    count = processes_for(job_count(options))
    is_large = count > 1 and len(tasks) >= 2 * job_count(options)
    # macOS's libraries do not survive a fork, and only a few runs' debug sandboxes are kept.
    if is_large and sys.platform == "linux" and not options.sandbox_debug:
        from spawnfs.execution.jobs.client import JobProcesses

        with JobProcesses(count, options, tasks, warn) as processes:
            yield processes.delegate
    else:
        yield None


def _exit_code(results: Sequence[Result]) -> int:
    if any(result.status == "error" for result in results):
        return REFUSED
    if len(results) == 1:
        return results[0].exit_code or 0
    return int(any(result.status != "ok" for result in results))
