"""Joins the rules of all of a build's Makes into one graph, with the order that Make keeps to.

That is the order under `-j`, whatever the user gave: prerequisites start together, unless
`.NOTPARALLEL`, `.WAIT` or a sub-make's own `-j1` says otherwise. A sub-make begins after its
caller's prerequisites, and after the sub-makes that the same recipe ran before it.
"""

import collections
import os
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from spawnfs.checking.graph import Step
from spawnfs.frontends.make.makefiles import Makefiles
from spawnfs.frontends.make.request import options_in
from spawnfs.frontends.make.rules import WAIT, Rule
from spawnfs.frontends.make.runs import MakeRun

Learnt = Callable[[MakeRun, Rule], Sequence[str]]
"""The prerequisites that a Make had from the rule's own depfile. A clean build lacks those."""


class Node(Struct, eq=False):
    """One rule in one Make. Several Makes may have a rule for the same file."""

    make: MakeRun
    rule: Rule
    paths: list[str]
    step: Step
    leads_to_a_makefile: bool
    prerequisites: list["Node"] = []
    done: Step | None = None
    """For a rule that starts Makes: what follows its recipe and all of their steps."""

    @property
    def calls(self) -> list[MakeRun]:
        return self.make.calls.get(self.rule.targets[0], [])


class Outline:
    """It has the rules that the goals lead to. `also` chooses among the rest: a step may use the
    file of such a rule, and lose a race under other goals."""

    def __init__(
        self,
        tops: Sequence[MakeRun],
        texts: Makefiles,
        learnt: Learnt,
        also: Callable[[MakeRun, Rule], bool],
    ) -> None:
        self.texts, self.learnt = texts, learnt
        self._walks: list[_Walk] = []
        self.nodes: list[Node] = []
        """In the order of a build with one job."""
        self.steps: list[Step] = []
        makes = [make for top in tops for make in top.with_calls()]
        self.ruled = {
            make.path(name)
            for make in makes
            for rule in make.rules
            if rule.recipe is not None
            for name in rule.targets
        }
        self.add_makes(tops, self.join([]), None, is_serial=False)
        reached = {path for node in self.nodes for path in node.paths}
        for walk in list(self._walks):
            others = (r for r in walk.make.rules if r.recipe and r.is_target and not r.is_phony)
            for rule in others:
                if walk.make.path(rule.targets[0]) not in reached and also(walk.make, rule):
                    walk.add(rule)

    def join(self, order_only: Sequence[Step], needs: Sequence[Step] = ()) -> Step:
        self.steps.append(Step("", needs=needs, order_only=order_only))
        return self.steps[-1]

    def add_makes(
        self, makes: Sequence[MakeRun], start: Step, caller: Step | None, *, is_serial: bool
    ) -> list[Step]:
        """Returns the end of each."""
        ends: dict[MakeRun, Step] = {}
        for make in makes:
            earlier = [end for other, end in ends.items() if other.ended_ns <= make.began_ns]
            self._walks.append(walk := _Walk(self, make, caller, is_serial))
            ends[make] = walk.run(self.join([start, *earlier]))
        return list(ends.values())


class _Walk:
    """Goes through one Make's rules as that Make did."""

    def __init__(
        self, outline: Outline, make: MakeRun, caller: Step | None, is_serial: bool
    ) -> None:
        self._outline, self.make, self._caller = outline, make, caller
        self._nodes: dict[Rule, Node | None] = {}
        """None while its prerequisites are being walked."""
        self._leads_to_a_makefile = False
        jobs = dict(options_in(make.arguments)).get("j")
        # Unlike .NOTPARALLEL, -j1 holds for further sub-makes. At the top, the user's -j wins.
        has_one_job = (
            jobs == "1" if jobs is not None else is_serial or outline.texts.sets_one_job(make)
        )
        self._has_one_job = bool(caller) and has_one_job
        marked = make.by_name.get(".NOTPARALLEL")
        self._serial_targets = marked.prerequisites if marked else []
        # Before 4.4, .NOTPARALLEL took no notice of its prerequisites.
        is_all_serial = marked and (not marked.prerequisites or make.version.startswith("4.3"))
        self._is_serial = self._has_one_job or bool(is_all_serial)

    def run(self, start: Step) -> Step:
        make, outline = self.make, self._outline
        included = [r for r in make.rules if any(make.path(n) in make.opened for n in r.targets)]
        first = [rule for rule in included if make.path(rule.targets[0]) in make.makefiles]
        self._leads_to_a_makefile = True
        remade = self._walk(first, start)
        self._leads_to_a_makefile = False
        start = outline.join([start, *remade, *self._walk(included, start)])
        self._start, goals = start, list[Step]()
        for rule in filter(None, map(make.by_name.get, make.goals)):
            # The order of a user's goals, as in `make clean all`, is no fault of the Makefile.
            is_in_turn = goals and (self._is_serial or not self._caller)
            goals += self._walk([rule], outline.join([start, *goals]) if is_in_turn else start)
        return outline.join([start], goals)

    def add(self, rule: Rule) -> None:
        self._walk([rule], self._start)

    def _walk(self, rules: Sequence[Rule], start: Step) -> list[Step]:
        """It does not recurse, as a chain of rules may be long."""
        for rule in filter(self._is_new, rules):
            stack = [self._visit(rule, start)]
            while stack:
                if earlier := next(stack[-1], None):
                    stack.append(self._visit(*earlier))
                else:
                    stack.pop()
        return [node.done or node.step for node in map(self._nodes.get, rules) if node]

    def _is_new(self, rule: Rule) -> bool:
        """A plain source gets no node."""
        if rule in self._nodes:
            return False
        if rule.recipe is not None or rule.prerequisites or rule.order_only or rule.is_phony:
            return True
        path = self.make.path(rule.targets[0])
        return path in self._outline.ruled or (rule.is_target and not os.path.exists(path))

    def _visit(self, rule: Rule, start: Step) -> Iterator[tuple[Rule, Step]]:
        """Yields each rule that must be visited first, with what that one waits for."""
        make, outline = self.make, self._outline
        self._nodes[rule] = None
        inputs: list[str] = []
        needs: list[Node] = []
        waits, since = [start], list[Step]()
        is_serial = self._is_serial or rule.targets[0] in self._serial_targets
        declared = self._declared(rule)
        for at, name in enumerate([*declared, *rule.order_only]):
            if since and (name == WAIT or is_serial):
                start, since = outline.join([start, *since]), []
            if name == WAIT or (earlier := make.by_name.get(name)) is rule:
                continue
            if earlier and self._is_new(earlier):
                yield earlier, start
            if node := earlier and self._nodes.get(earlier):
                since.append(node.done or node.step)
                if at < len(declared):
                    needs.append(node)
                else:
                    waits.append(since[-1])
            if at < len(declared) and not (earlier and earlier.is_phony):
                inputs.append(make.path(name))

        paths = [make.path(name) for name in rule.targets if not name.endswith(")")]
        step = Step(
            "", inputs=inputs, needs=[node.done or node.step for node in needs], order_only=waits,
            directory=make.directory, caller=self._caller,
        )  # fmt: skip
        paths = paths or [make.path(rule.targets[0])]
        node = Node(make, rule, paths, step, self._leads_to_a_makefile, needs)
        if node.calls:
            ready = outline.join([*waits, *step.needs])
            ends = outline.add_makes(node.calls, ready, step, is_serial=self._has_one_job)
            step.order_only = [*waits, *ends]
            node.done = outline.join([], [step, *ends])
        outline.steps.append(step)
        outline.nodes.append(node)
        self._nodes[rule] = node

    def _declared(self, rule: Rule) -> list[str]:
        """Make lists a prerequisite twice if both the Makefile and the depfile name it."""
        learnt = collections.Counter(self._outline.learnt(self.make, rule))
        if not learnt:
            return rule.prerequisites
        kept = []
        for name in reversed(rule.prerequisites):
            learnt[path := self.make.path(name)] -= 1
            kept += [name] * (learnt[path] < 0)
        return kept[::-1]
