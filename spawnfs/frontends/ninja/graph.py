"""A manifest's edges as the steps of a build graph.

A *spelling* is a path as the manifest has it. Ninja orders edges by spellings, so two spellings of
one file order nothing.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Set

from spawnfs.base.paths import Locator, with_link_target
from spawnfs.checking.graph import BuildGraph, Step, grouped, reachable
from spawnfs.frontends.ninja import logs, syntax
from spawnfs.frontends.ninja.manifest import Manifest


class NinjaGraph(BuildGraph):
    """The graph at one moment, as it depends on dyndep files, logs, and which outputs exist.

    `kept_at` says where to read a dyndep file that was made elsewhere.
    """

    def __init__(
        self, directory: str, manifest: Manifest, name: str, kept_at: Callable[[str], str] = str
    ) -> None:
        self.manifest = manifest
        self.path = functools.cache(Locator(directory))
        self.with_target = functools.cache(lambda spelling: with_link_target(self.path(spelling)))
        self._recorded = functools.cache(self._as_recorded)
        self.log_path, self.deps_path = (
            os.path.join(directory, manifest.top.get("builddir"), f".ninja_{each}")
            for each in ("log", "deps")
        )
        self.edges = {Step(self.path(edge.outputs[0])): edge for edge in manifest.edges}
        self.by_spelling = {
            spelling: step
            for step, edge in reversed(self.edges.items())
            for spelling in (*edge.line.outputs, *edge.line.implicit_outputs)
        }
        # Only an edge's own bindings, or its rule's, can name a dyndep file.
        edges = (e for e in manifest.edges if "dyndep" in e.bindings or "dyndep" in e.rule)
        self.dyndeps = {self.path(edge.path("dyndep")) for edge in edges}
        self._read_dyndeps(kept_at)
        self.regenerator = self.by_spelling.get(syntax.canonical(name))
        self._describe_steps()
        super().__init__(list(self.edges))

    def _read_dyndeps(self, kept_at: Callable[[str], str]) -> None:
        for path in self.dyndeps:
            # One may be missing, stale or cut short until its edge has run. Ninja judges it then.
            with contextlib.suppress(OSError, ValueError, IndexError, KeyError):
                for text, *_ in syntax.statements(syntax.read(kept_at(path))):
                    if text.startswith("build "):
                        self._add(syntax.build_line(text.removeprefix("build"), lambda _: ""))

    def _add(self, more: syntax.BuildLine) -> None:
        step = self.by_spelling[more.outputs[0]]
        edge = self.edges[step]
        edge.inputs = edge.line.inputs + edge.line.implicit_inputs + more.implicit_inputs
        edge.outputs = edge.line.outputs + edge.line.implicit_outputs + more.implicit_outputs
        self.by_spelling.update(dict.fromkeys(more.implicit_outputs, step))

    def makers_of(self, spellings: Iterable[str]) -> list[Step]:
        return list(filter(None, map(self.by_spelling.get, spellings)))

    def _describe_steps(self) -> None:
        by_command: dict[str, list[Step]] = {}
        for step, edge in self.edges.items():
            step.inputs = [path for each in edge.inputs for path in self.with_target(each)]
            step.outputs = list(map(self.path, edge.outputs))
            step.needs, step.order_only = map(self.makers_of, (edge.inputs, edge.order_only))
            if not edge.is_phony:
                step.command = edge.get("command")
                by_command.setdefault(step.command, []).append(step)
                depfile, rspfile = edge.path("depfile"), edge.path("rspfile")
                step.has_depfile = bool(depfile or edge.get("deps"))
                step.pool = pool if self.manifest.pools.get(pool := edge.get("pool")) == 1 else ""
                if depfile or rspfile:
                    step.own = frozenset(map(self.path, filter(None, (depfile, rspfile))))
        for same in by_command.values():
            if len(same) > 1:  # Edges with one command each write the outputs of all.
                own = frozenset(path for step in same for path in (*step.own, *step.outputs))
                for step in same:
                    step.own = own
        self._find_those_that_always_run()
        for step in self.edges:
            # `build side: phony main` declares a further output, as CMake's OBJECT_OUTPUTS does.
            if step.command is None and len(step.needs) == 1 and os.path.isfile(step.id):
                step.needs[0].outputs = [*step.needs[0].outputs, *step.outputs]
        if self.regenerator:  # Ninja brings the manifest up to date before all else.
            first = reachable([self.regenerator], lambda each: (*each.needs, *each.order_only))
            for step in self.edges.keys() - first:
                step.order_only = [*step.order_only, self.regenerator]

    def _find_those_that_always_run(self) -> None:
        """Ninja finds an edge out of date if an output is missing, as a version stamp's is. That
        passes on to all that need it, unless it has `restat`."""
        missing, needers = [], grouped((need, step) for step in self.edges for need in step.needs)
        for step, edge in self.edges.items():
            if not (edge.is_phony and (edge.inputs or edge.order_only)):
                exist = [os.access(path, os.F_OK) for path in step.outputs]
                step.is_utility = not (exist[0] or edge.is_phony)
                missing += [step] * (not all(exist))

        def reached_by(step: Step) -> Sequence[Step]:
            return () if self.edges[step].get("restat") else needers.get(step, ())

        for step in reachable(missing, reached_by):
            step.always_runs = True

    def wanted_for(self, targets: Sequence[str]) -> set[Step]:
        """The steps that Ninja would bring up to date."""
        named = targets or self.manifest.defaults
        if not named:
            return set(self.steps)

        def earlier(step: Step) -> list[Step]:
            validations = self.makers_of(self.edges[step].line.validations)
            return [*step.needs, *step.order_only, *validations]

        return reachable((step for target in named for step in self._named(target)), earlier)

    def _named(self, target: str) -> Iterator[Step]:
        """`x.c^` stands for the first edge that has `x.c` as an input."""
        spelling = syntax.canonical(target.removesuffix("^"))
        if target.endswith("^"):
            users = (s for s, e in self.edges.items() if spelling in e.inputs + e.order_only)
            yield from filter(None, [next(users, None)])
        else:
            within = syntax.canonical(os.path.join(self.manifest.top.get("builddir"), spelling))
            yield from self.makers_of([spelling, within])[:1]

    @functools.cached_property
    def _deps(self) -> logs.Deps:
        return logs.Deps(self.deps_path)

    def depfile_spellings(self, step: Step) -> list[str]:
        edge = self.edges[step]
        if edge.get("deps"):
            return self._deps.of(edge.outputs[0])
        return logs.in_depfile(self.path(edge.path("depfile"))) if step.has_depfile else []

    def recorded_inputs(self, step: Step) -> Set[str]:
        return set().union(*map(self._recorded, self.depfile_spellings(step)))

    def _as_recorded(self, spelling: str) -> tuple[str, ...]:
        """The files that a depfile's entry makes inputs. None for `/build/gen.h` if the manifest
        says `gen.h`: Ninja takes that for a source, and so notices its change one build late."""
        paths = self.with_target(spelling)
        return () if paths[0] in self.generated and spelling not in self.by_spelling else paths
