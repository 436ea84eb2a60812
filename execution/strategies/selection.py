"""Every strategy, and Bazel's rules for which one runs a spawn."""

import re
import threading
from collections.abc import Sequence

from spawnfs.base.errors import InputError
from spawnfs.base.registry import Registry
from spawnfs.execution.backends.registry import BACKENDS
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.strategies.strategy import Strategy

STRATEGIES: Registry[type[Strategy]] = Registry(
    __package__,
    {
        **dict.fromkeys(["sandboxed", *BACKENDS], "sandboxed.Sandboxed"),
        "local": "local.Local",
        "standalone": "local.Local",
        "worker": "worker.Worker",
        "remote": "remote.Remote",
        "dynamic": "dynamic.Dynamic",
    },
)
_WORKER_REQUIREMENTS = {"supports-workers", "supports-multiplex-workers"}


def _names(given: str | Sequence[str], option: str) -> list[str]:
    names = [name for name in (given.split(",") if isinstance(given, str) else given) if name]
    for name in names:
        if name not in STRATEGIES:
            raise InputError(
                f"--{option}: unknown strategy {name!r} (known: {', '.join(STRATEGIES)})"
            )
    return names


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise InputError(f"--strategy_regexp: {text!r} is no regular expression: {error}") from None


class Strategies:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        options = runtime.options
        self._general = _names(options.spawn_strategy, "spawn_strategy")
        self._by_mnemonic = {key: _names(v, "strategy") for key, v in options.strategy.items()}
        self._by_pattern = [
            (_pattern(text), _names(names, "strategy_regexp"))
            for text, names in options.strategy_regexp
        ]
        self._made: dict[str, Strategy] = {}
        self._lock = threading.Lock()
        self._preparing = threading.Lock()

    def get(self, name: str) -> Strategy:
        with self._lock:
            if name not in self._made:
                self._made[name] = STRATEGIES[name](name, self._runtime, self.get)
            return self._made[name]

    def candidates(self, task: Task) -> list[str]:
        """The one list that applies."""
        spawn = task.spawn
        for pattern, names in reversed(self._by_pattern):
            if names and pattern.search(spawn.description):
                return names
        if names := self._by_mnemonic.get(spawn.mnemonic) or self._general:
            return names
        remote = ["remote"] if self._runtime.options.remote_executor else []
        worker = ["worker"] if _WORKER_REQUIREMENTS & spawn.requirements.keys() else []
        return [*remote, *worker, "sandboxed", "local"]

    def select(self, task: Task) -> Strategy:
        """The first that takes the task. A failure never moves on to the next."""
        refusals = []
        for name in self.candidates(task):
            strategy = self.get(name)
            reason = strategy.declines(task)
            if reason is None:
                with self._preparing:
                    strategy.prepare(task)
                return strategy
            refusals.append(f"{name} does not, as {reason}")
        raise InputError(f"spawn {task.id!r}: no strategy takes it: {'; '.join(refusals)}")

    def close(self) -> None:
        for strategy in list(self._made.values()):
            strategy.close()
