"""From a finished build's records to a verdict, with replays where the records leave a doubt."""

import contextlib
import filecmp
import functools
import os
import time
from collections.abc import Callable, Collection, Set
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from spawnfs.base.errors import SpawnfsError, UnavailableError, describe
from spawnfs.base.paths import is_within
from spawnfs.checking import intake
from spawnfs.checking.exemptions import Exemptions, find_stores, is_a_clue
from spawnfs.checking.graph import Step
from spawnfs.checking.judge import judge
from spawnfs.checking.project import Project
from spawnfs.checking.records import StepRecord
from spawnfs.checking.suspects import Suspects
from spawnfs.checking.verdict import Finding, Unchecked, Verdict
from spawnfs.execution.tracing.accesses import Accesses

if TYPE_CHECKING:
    from spawnfs.checking.proof import Prover
    from spawnfs.execution.spawns.options import Options


class BuildOutcome(Struct, kw_only=True):
    """What came of one build."""

    wanted: Set[Step]
    """The steps that its targets need, whether they ran or not."""
    failed: Set[Step]
    unheard: Set[Step]
    """Those that may have run in it with no listener."""
    left_out: Set[Step]
    was_interrupted: bool


class Check:
    """It brings `records` up to date. With `proves`, every step is replayed."""

    def __init__(
        self, project: Project, records: dict[str, StepRecord], built: BuildOutcome,
        options: "Options",
        say: Callable[[str], None], *, proves: bool,
    ) -> None:  # fmt: skip
        self._project, self._records, self._built = project, records, built
        self._options, self._say, self._proves = options, say, proves
        self._steps = [
            step
            for step in project.graph.commands
            if step in built.wanted
            and step not in built.left_out
            and step.id not in project.ignored
            and (step in built.failed or project.last_run(step) is not None)
        ]
        self._held = contextlib.ExitStack()
        self._obstacles: dict[Step, str] = {}
        """Why a step could not be replayed just now. The next build tries again."""
        self._no_views = "the build was interrupted" if built.was_interrupted else ""
        self._survey()

    @property
    def is_final(self) -> bool:
        """Whether the verdict holds for as long as nothing is built."""
        return not self._obstacles

    def _survey(self) -> None:
        project, built = self._project, self._built
        known = intake.current(project, self._records)
        known.update((step, self._records[step.id]) for step in built.failed)
        # What another target's chore once did, such as `coverage`, is no part of this build.
        self._known = {s: each for s, each in known.items() if s in built.wanted or not s.is_chore}
        runs = {step: record.accesses for step, record in self._known.items()}
        self._stores = find_stores(project, runs.values())
        self._suspects = Suspects(project, runs, Exemptions(project, runs, self._stores))

    def verdict(self) -> Verdict:
        with self._held:
            if unobserved := list(filter(self._is_to_be_observed, self._steps)):
                self._replay(unobserved, self._observe)
                self._survey()
            self._settle_listings(set(unobserved))
            findings = self._judge()
            if self._settle_failures(findings) | self._settle_copies(findings):
                findings = self._judge()
        reasons = {step: why for step in self._steps if (why := self._why_unchecked(step))}
        by_id = {step.id: step for step in self._steps}

        def advised(each: Finding) -> Finding:
            step = by_id[each.output]
            return replace(
                each, advice=self._project.advise(each, step, self._known[step].accesses)
            )

        return Verdict(
            sorted(advised(each) for each in findings if each.output in by_id),
            sorted(Unchecked(step.id, why) for step, why in reasons.items()),
            len(self._steps) - len(reasons),
            sorted(step.id for step in self._built.left_out if not self._project.configures(step)),
        )

    def _judge(self) -> set[Finding]:
        runs = {
            step: replace(each.accesses, missed=each.accesses.missed | each.needs)
            if each.needs
            else each.accesses
            for step, each in self._known.items()
        }
        return judge(self._project, runs, self._built.failed, self._stores)

    @functools.cached_property
    def _prover(self) -> "Prover | None":
        from spawnfs.checking.proof import Prover
        from spawnfs.execution.launcher.start_errors import in_brief

        try:
            prover = Prover(self._project, self._options, self._say)
        except (SpawnfsError, OSError) as error:
            why = in_brief(error) if isinstance(error, UnavailableError) else describe(error)
            self._no_views = f"there are no views here ({why}; see `spawnfs doctor`)"
            return None
        self._held.callback(prover.close)
        return prover

    def _replay(self, steps: Collection[Step], work: Callable[["Prover", Step], None]) -> set[Step]:
        """Returns those for which there is no result."""
        if not steps:
            return set()
        if self._no_views or not (prover := self._prover):
            self._obstacles.update(dict.fromkeys(steps, self._no_views))
            return set(steps)
        from spawnfs.checking.proof import NoEvidenceError

        troubles = prover.each(steps, functools.partial(work, prover))
        for step, error in troubles.items():
            if not isinstance(error, NoEvidenceError):
                self._obstacles[step] = str(error)
            elif record := self._known.get(step):
                record.trouble = str(error)
                record.proved = self._suspects.fingerprint(step, record.accesses)
            else:
                self._keep(step, Accesses(is_complete=False)).trouble = str(error)
        return set(troubles)

    def _keep(self, step: Step, accesses: Accesses) -> StepRecord:
        earlier = self._records.get(step.id)
        record = intake.new_record(self._project, step, accesses, time.time_ns(), earlier)
        self._records[step.id] = record
        return record

    def _is_to_be_observed(self, step: Step) -> bool:
        if (record := self._known.get(step)) is None:
            return self._proves or step in self._built.unheard
        is_partial = not record.accesses.is_complete and step not in self._built.failed
        return is_partial and (self._proves or not record.trouble)

    def _observe(self, prover: "Prover", step: Step) -> None:
        seen = prover.observe(step, self._suspects).accesses
        # A view cannot tell a failed open from a mere look, and only the first is a need.
        seen = replace(seen, missed=frozenset(filter(is_a_clue, seen.missed)))
        self._keep(step, intake.trimmed(self._project, step, seen, made=None))

    def _unawaited_output(self, step: Step, record: StepRecord) -> str | None:
        """An output that the step may have wanted when it listed a directory."""
        accesses = record.accesses
        if not (accesses.listed or accesses.searched) or self._project.is_opaque(step, accesses):
            return None
        listed = self._suspects.in_listings(step, accesses)
        return next((path for path in listed if path not in accesses.read), None)

    def _settle_listings(self, observed: Set[Step]) -> None:
        def is_due(step: Step) -> bool:
            record = self._known.get(step)
            if not record or not record.accesses.is_complete or step in self._built.failed:
                return False
            if self._project.is_opaque(step, record.accesses):
                return False
            if self._proves or step in observed:
                return True
            if not (record.needs or self._unawaited_output(step, record)):
                return False
            return record.proved != self._suspects.fingerprint(step, record.accesses)

        def prove(prover: "Prover", step: Step) -> None:
            record = self._known[step]
            record.needs, record.trouble = prover.needs(step, self._suspects), ""
            record.proved = self._suspects.fingerprint(step, record.accesses)

        self._replay(list(filter(is_due, self._steps)), prove)

    def _settle_failures(self, findings: Set[Finding]) -> bool:
        """Finds out whether a step failed because it came too early. True if any did."""
        explained = {each.output for each in findings if each.kind == "unordered-input"}
        late = {
            step: found
            for step in self._steps
            if step in self._built.failed and step.id not in explained
            if not self._built.was_interrupted
            if (found := self._suspects.late(step, self._known[step]))
        }

        def prove(prover: "Prover", step: Step) -> None:
            self._known[step].needs = prover.lacked(step, self._suspects, late[step])

        for step in self._replay(late, prove):
            self._known[step].needs = frozenset(self._suspects.named(step).intersection(late[step]))
        return any(self._known[step].needs for step in late)

    def _settle_copies(self, findings: Set[Finding]) -> bool:
        """A copy-if-different only reads a destination that is up to date, which is then an output,
        and no input. True if there is any such."""
        by_id, alike = {step.id: step for step in self._steps}, dict[Step, set[str]]()
        for each in findings:
            step = by_id.get(each.output) if each.kind == "undeclared-input" else None
            if step and self._looks_like_a_copy(each.path, self._known[step]):
                alike.setdefault(step, set()).add(each.path)
        copies: dict[Step, Set[str]] = {}

        def prove(prover: "Prover", step: Step) -> None:
            copies[step] = prover.writes(step, self._suspects, alike[step])
            self._known[step].not_copies |= alike[step] - copies[step]

        for step in self._replay(alike, prove):
            copies[step] = {p for p in alike[step] if not self._project.may_be_a_source(p)}
        for step, paths in copies.items():
            record = self._known[step]
            record.accesses = replace(record.accesses, written=record.accesses.written | paths)
        made = set[str]().union(*copies.values())
        # They passed for sources until now, so no record has kept those that a depfile names.
        for step, record in self._known.items() if made else ():
            if step.has_depfile and (read := self._project.graph.recorded_inputs(step) & made):
                record.accesses = replace(record.accesses, read=record.accesses.read | read)
        return bool(made)

    def _looks_like_a_copy(self, path: str, record: StepRecord) -> bool:
        project = self._project
        if not is_within(path, project.directory) or project.graph.maker(path):
            return False
        with contextlib.suppress(OSError):
            if path not in record.not_copies and os.path.getsize(path):
                others = filter(os.path.isfile, record.accesses.read - {path})
                return any(filecmp.cmp(path, each, shallow=False) for each in others)
        return False

    def _why_unchecked(self, step: Step) -> str:
        record, obstacle = self._known.get(step), self._obstacles.get(step)
        if step in self._built.failed:
            return ""
        if record is None and obstacle:
            return f"it ran with no listener, and {obstacle}"
        if record is None and step.id in self._records and not self._records[step.id].runs:
            return "it failed when spawnfs last saw it; build it again, or use --prove"
        if record is None:
            return "it last ran without spawnfs; build it again, or use --prove"
        if not record.accesses.is_complete:
            unheard = "the listener could not hear all of it"
            return f"{unheard}, and {obstacle}" if obstacle else record.trouble or unheard
        why = obstacle or record.trouble
        if why and self._proves:
            return why
        if why and (output := self._unawaited_output(step, record)):
            holds = f"it lists a directory that holds {output}"
            return f"{holds}, which it does not wait for, and {why}"
        return ""
