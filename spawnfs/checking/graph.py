"""The steps of a build, and which comes before which."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from typing import TypeVar

from msgspec import Struct

from spawnfs.base.paths import with_ancestors
from spawnfs.execution.tracing.accesses import NONE, Paths

_K = TypeVar("_K")
_V = TypeVar("_V")


class Step(Struct, eq=False):
    """Paths are absolute, and have no link but in their last name."""

    id: str
    """Its `name`. Where several steps have one name, a NUL and more follow."""
    command: str | None = None
    """A shell command. A step without one only gives others a name, as Ninja's `phony` does."""
    inputs: Collection[str] = ()
    """The files whose change makes it run again. With a link comes the file that it leads to."""
    outputs: Collection[str] = ()
    needs: Sequence["Step"] = ()
    """The steps whose running makes it run too."""
    order_only: Sequence["Step"] = ()
    """Those that it only waits for."""
    own: Paths = NONE
    """Other files that the build tool knows it to use, such as a depfile."""
    has_depfile: bool = False
    pool: str = ""
    """No two steps with the same one run at once."""
    always_runs: bool = False
    is_utility: bool = False
    """Whether its outputs name no file, as with the targets `format` and `install`."""
    directory: str = ""
    """Where it starts, if that is not the project's directory."""
    caller: "Step | None" = None
    """The step that starts the sub-make of which this is a part."""

    @property
    def name(self) -> str:
        """Its first output."""
        return name_in(self.id)

    def callers(self) -> Iterator["Step"]:
        step = self.caller
        while step:
            yield step
            step = step.caller


def name_in(step_id: str) -> str:
    return step_id.partition("\0")[0]


class StepSet:
    """A set of one graph's steps, as bits: each of 30,000 steps may come after all the rest."""

    __slots__ = ("_bits", "_numbers")

    def __init__(self, numbers: dict[Step, int], bits: int = 0) -> None:
        self._numbers, self._bits = numbers, bits

    def __contains__(self, step: Step) -> bool:
        number = self._numbers.get(step)
        return number is not None and bool(self._bits >> number & 1)

    def __iter__(self) -> Iterator[Step]:
        bits = reversed(f"{self._bits:b}")
        return iter([step for step, bit in zip(self._numbers, bits, strict=False) if bit == "1"])

    def __len__(self) -> int:
        return self._bits.bit_count()

    def __or__(self, other: "StepSet") -> "StepSet":
        return StepSet(self._numbers, self._bits | other._bits)

    def intersects(self, other: "StepSet") -> bool:
        return bool(self._bits & other._bits)


class BuildGraph:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self.commands = [step for step in steps if step.command is not None]
        made = {path: step for step in reversed(self.commands) for path in step.outputs}
        self.sources = {path for step in self.commands for path in step.inputs} - made.keys()
        """The declared inputs that no step makes. They include what configuring wrote."""
        self.dirs = with_ancestors({p.rpartition("/")[0] for p in (*made, *self.sources)})
        """The directories with a file of the graph in or below them."""
        self.generated = {path: step for path, step in made.items() if path not in self.dirs}
        """The outputs, less those that are directories with other files of the graph in them."""
        self._by_command = grouped((step.command, step) for step in self.commands)
        self._numbers: dict[Step, int] = {}
        self._before: dict[Step, int] = {}
        self._causes: dict[Step, int] = {}

    def recorded_inputs(self, step: Step) -> Set[str]:
        """The further inputs that the build tool has learnt of from the step's depfile."""
        return NONE

    def maker(self, path: str) -> Step | None:
        """The step that declares the file as an output, or a directory that holds it."""
        while path not in self.generated:
            if not path or path in self.dirs:
                return None
            path = path.rpartition("/")[0]
        return self.generated[path]

    def with_command(self, command: str) -> Sequence[Step]:
        """A build tool does not say which step a command is for, and several may have the same."""
        return self._by_command.get(command, ())

    def are_one_command(self, one: Step, other: Step) -> bool:
        """Whether their accesses cannot be told apart."""
        return one.command == other.command

    def only(self, step: Step) -> StepSet:
        return StepSet(self._numbers, self._bit(step))

    def before(self, step: Step) -> StepSet:
        """All that it waits for, however indirectly."""
        return self._closure(step, self._before, lambda each: (*each.needs, *each.order_only))

    def causes(self, step: Step) -> StepSet:
        """All whose running makes it run too."""
        return self._closure(step, self._causes, lambda each: each.needs)

    def are_ordered(self, one: Step, other: Step) -> bool:
        return one is other or one in self.before(other) or other in self.before(one)

    def after(self, step: Step) -> set[Step]:
        """All that waits for it."""
        return reachable([step], lambda each: self._waiters.get(each, ())) - {step}

    @functools.cached_property
    def _waiters(self) -> dict[Step, list[Step]]:
        return grouped((e, step) for step in self.steps for e in (*step.needs, *step.order_only))

    def _bit(self, step: Step) -> int:
        return 1 << self._numbers.setdefault(step, len(self._numbers))

    def _closure(
        self, start: Step, known: dict[Step, int], earlier: Callable[[Step], Sequence[Step]]
    ) -> StepSet:
        """All that `earlier` leads to. It does not recurse, as a chain of steps may be long."""
        pending = [] if start in known else [(start, False)]
        while pending:
            step, is_ready = pending.pop()
            if is_ready:
                for each in earlier(step):
                    known[step] |= known[each] | self._bit(each)
            elif step not in known:
                known[step] = 0
                pending += [(step, True), *((each, False) for each in earlier(step))]
        return StepSet(self._numbers, known[start])


def reachable(starts: Iterable[_K], neighbours: Callable[[_K], Iterable[_K]]) -> set[_K]:
    """All that `neighbours` leads to from `starts`, and those themselves."""
    found = set(starts)
    pending = list(found)
    while pending:
        new = set(neighbours(pending.pop())) - found
        pending += new
        found |= new
    return found


def grouped(pairs: Iterable[tuple[_K, _V]]) -> dict[_K, list[_V]]:
    groups: dict[_K, list[_V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
