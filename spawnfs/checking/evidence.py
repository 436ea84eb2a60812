"""What is known of each step of a finished build: its record, and what replays add to that.

This chooses the steps to replay, and keeps the results. `proof` does the replaying.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Collection, Set
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from spawnfs.base.errors import SpawnfsError, UnavailableError, describe
from spawnfs.checking import intake
from spawnfs.checking.exemptions import Exemptions, find_tool_dirs, is_git_or_ccache
from spawnfs.checking.graph import Step
from spawnfs.checking.project import Project
from spawnfs.checking.records import StepRecord
from spawnfs.checking.suspects import Suspects
from spawnfs.checking.verdict import Finding
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.tracing.accesses import Accesses

if TYPE_CHECKING:
    from spawnfs.checking.proof import Prover


class BuildOutcome(Struct, kw_only=True):
    """What came of one build."""

    wanted: Set[Step]
    """The steps that its targets need, whether they ran or not."""
    failed: Set[Step]
    unheard: Set[Step]
    """The steps that may have run with no listener."""
    left_out: Set[Step]
    was_interrupted: bool


class Evidence:
    """It brings `records` up to date. With `proves`, every step is replayed."""

    def __init__(
        self, project: Project, records: dict[str, StepRecord], built: BuildOutcome,
        options: Options, say: Callable[[str], None], *, proves: bool,
    ) -> None:  # fmt: skip
        self.project, self.records, self.built, self.proves = project, records, built, proves
        self._options, self._say = options, say
        self.steps = [
            step
            for step in project.graph.commands
            if step in built.wanted
            and step not in built.left_out
            and step.name not in project.ignored
            and (step in built.failed or project.last_run(step) is not None)
        ]
        """Those that the verdict is about."""
        self.by_id = {step.id: step for step in self.steps}
        self.obstacles: dict[Step, str] = {}
        """Why a step could not be replayed just now. The next build tries again."""
        self.sandboxes = contextlib.ExitStack()
        """Those that replays have started, for the caller to close."""
        self._no_views = "the build was interrupted" if built.was_interrupted else ""
        self._survey()

    def _survey(self) -> None:
        project, built = self.project, self.built
        known = intake.current(project, self.records)
        known.update((step, self.records[step.id]) for step in built.failed)
        # What a utility such as `coverage` did in another build is no part of this one.
        self.known = {s: each for s, each in known.items() if s in built.wanted or not s.is_utility}
        runs = {step: record.accesses for step, record in self.known.items()}
        self.tool_dirs = find_tool_dirs(project, runs.values())
        self.suspects = Suspects(project, runs, Exemptions(project, runs, self.tool_dirs))

    @functools.cached_property
    def _prover(self) -> "Prover | None":
        from spawnfs.checking.proof import Prover
        from spawnfs.execution.launcher.start_errors import in_brief

        try:
            prover = Prover(self.project, self._options, self._say)
        except (SpawnfsError, OSError) as error:
            why = in_brief(error) if isinstance(error, UnavailableError) else describe(error)
            self._no_views = f"there are no views here ({why}; see `spawnfs doctor`)"
            return None
        self.sandboxes.callback(prover.close)
        return prover

    def _replay(self, steps: Collection[Step], work: Callable[["Prover", Step], None]) -> set[Step]:
        """Calls `work` for each step, and returns the steps whose replay gave no result."""
        if not steps:
            return set()
        if self._no_views or not (prover := self._prover):
            self.obstacles.update(dict.fromkeys(steps, self._no_views))
            return set(steps)
        from spawnfs.checking.proof import NoEvidenceError

        troubles = prover.each(steps, functools.partial(work, prover))
        for step, error in troubles.items():
            if not isinstance(error, NoEvidenceError):
                self.obstacles[step] = str(error)
            elif record := self.known.get(step):
                record.trouble = str(error)
                record.proved = self.suspects.fingerprint(step, record.accesses)
            else:
                self._keep(step, Accesses(is_complete=False)).trouble = str(error)
        return set(troubles)

    def _keep(self, step: Step, accesses: Accesses) -> StepRecord:
        earlier = self.records.get(step.id)
        record = intake.new_record(self.project, step, accesses, time.time_ns(), earlier)
        self.records[step.id] = record
        return record

    def _is_to_be_observed(self, step: Step) -> bool:
        if self.project.script(step) is None:
            return False
        if (record := self.known.get(step)) is None:
            return self.proves or step in self.built.unheard
        is_partial = not record.accesses.is_complete and step not in self.built.failed
        return is_partial and (self.proves or not record.trouble)

    def _observe(self, prover: "Prover", step: Step) -> None:
        seen = prover.observe(step, self.suspects).accesses
        # A view cannot tell a failed open from a mere look, and only the first is a need.
        seen = replace(seen, missed=frozenset(filter(is_git_or_ccache, seen.missed)))
        self._keep(step, intake.trimmed(self.project, step, seen, made=None))

    def settle_unheard(self) -> set[Step]:
        """Replays the steps that the listener missed, or heard only in part, and returns them."""
        if unheard := list(filter(self._is_to_be_observed, self.steps)):
            self._replay(unheard, self._observe)
            self._survey()
        return set(unheard)

    def settle_listings(self, observed: Set[Step]) -> None:
        """Finds out which outputs a step needs unopened, as `ls *.txt > list` does."""

        def is_due(step: Step) -> bool:
            record = self.known.get(step)
            if not record or not record.accesses.is_complete or step in self.built.failed:
                return False
            if self.project.is_opaque(step, record.accesses) or not self.project.script(step):
                return False
            if self.proves or step in observed:
                return True
            if not (record.needs or self.suspects.unawaited(step, record.accesses)):
                return False
            return record.proved != self.suspects.fingerprint(step, record.accesses)

        def prove(prover: "Prover", step: Step) -> None:
            record = self.known[step]
            record.needs, record.trouble = prover.needs(step, self.suspects), ""
            record.proved = self.suspects.fingerprint(step, record.accesses)

        self._replay(list(filter(is_due, self.steps)), prove)

    def settle_failures(self, findings: Set[Finding]) -> bool:
        """Finds out whether a step failed because it came too early. True if any did."""
        explained = {each.output for each in findings if each.kind == "unordered-input"}
        late = {
            step: found
            for step in self.steps
            if step in self.built.failed and step.id not in explained
            if not self.built.was_interrupted and self.project.script(step)
            if (found := self.suspects.late(step, self.known[step]))
        }

        def prove(prover: "Prover", step: Step) -> None:
            self.known[step].needs = prover.missing_at_failure(step, self.suspects, late[step])

        for step in self._replay(late, prove):
            self.known[step].needs = frozenset(self.suspects.named(step).intersection(late[step]))
        return any(self.known[step].needs for step in late)

    def settle_copies(self, findings: Set[Finding]) -> bool:
        """`cmake -E copy_if_different a b` only reads `b` when that is up to date, so an output
        passes for an input. This finds such files, and marks them as written. True if any were."""
        alike: dict[Step, set[str]] = {}
        for each in findings:
            step = self.by_id.get(each.output) if each.kind == "undeclared-input" else None
            if not (step and self.project.script(step)):
                continue
            if self.suspects.looks_like_a_copy(each.path, self.known[step]):
                alike.setdefault(step, set()).add(each.path)
        copies: dict[Step, Set[str]] = {}

        def prove(prover: "Prover", step: Step) -> None:
            copies[step] = prover.writes(step, self.suspects, alike[step])
            self.known[step].not_copies |= alike[step] - copies[step]

        for step in self._replay(alike, prove):
            copies[step] = {p for p in alike[step] if not self.project.may_be_a_source(p)}
        for step, paths in copies.items():
            record = self.known[step]
            record.accesses = replace(record.accesses, written=record.accesses.written | paths)
        made = set[str]().union(*copies.values())
        # They passed for sources until now, so no record has kept those that a depfile names.
        for step, record in self.known.items() if made else ():
            if step.has_depfile and (read := self.project.graph.recorded_inputs(step) & made):
                record.accesses = replace(record.accesses, read=record.accesses.read | read)
        return bool(made)
