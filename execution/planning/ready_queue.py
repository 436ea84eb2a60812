"""Which tasks may start, given those that have succeeded. Its work is linear in the plan."""

import heapq
from collections.abc import Sequence

from spawnfs.execution.planning.dependencies import Join, Need
from spawnfs.execution.planning.plan import Task


class ReadyQueue:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks = tasks
        self.ready: list[int] = []
        """A heap of indexes."""
        self._done: set[Need] = set()
        self._awaited: dict[Need, set[Need]] = {}
        self._waiters: dict[Need, list[Need]] = {}
        self._blockers: dict[Need, int | None] = {}
        self._advance([(index, task.needs) for index, task in enumerate(tasks)])

    def succeeded(self, index: int) -> None:
        self._advance(self._complete(index))

    def blocker(self, index: int) -> int | None:
        """Once all is over, a task that this one was still waiting for."""
        chain: list[Need] = [index]
        while chain[-1] not in self._blockers:
            awaited = self._awaited.get(chain[-1], set())
            tasks = [need for need in awaited if isinstance(need, int)]
            if tasks or not awaited:
                self._blockers[chain[-1]] = min(tasks, default=None)
            elif (join := next(iter(awaited))) in chain:
                self._blockers[chain[-1]] = None
            else:
                chain.append(join)
        self._blockers.update(dict.fromkeys(chain, self._blockers[chain[-1]]))
        return self._blockers[index]

    def _complete(self, node: Need) -> list[tuple[Need, set[Need]]]:
        """Returns those that now wait for nothing."""
        self._done.add(node)
        waiters = self._waiters.pop(node, [])
        for waiter in waiters:
            self._awaited[waiter].remove(node)
        return [(waiter, set()) for waiter in waiters if not self._awaited[waiter]]

    def _advance(self, pending: list[tuple[Need, set[Need]]]) -> None:
        while pending:
            node, needs = pending.pop()
            late_needs = (self._tasks[node] if isinstance(node, int) else node).late_needs
            awaited = needs - self._done
            if not awaited and late_needs is not None:
                awaited = late_needs(self._done) - self._done
            if awaited:
                self._awaited[node] = awaited
                for need in awaited:
                    if isinstance(need, Join) and need not in self._waiters:
                        pending.append((need, need.needs))
                    self._waiters.setdefault(need, []).append(node)
            elif isinstance(node, int):
                heapq.heappush(self.ready, node)
            else:
                pending += self._complete(node)
