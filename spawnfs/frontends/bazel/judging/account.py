"""The verdict on a build: each of its actions was checked, now or before, or was not and why.

An action's record holds while its first output is the very file that it made then.
"""

from collections.abc import Callable, Iterator, Mapping

from spawnfs.base.home import Home
from spawnfs.checking.project import Globs
from spawnfs.checking.records import RecordFile
from spawnfs.checking.verdict import Unchecked, Verdict
from spawnfs.frontends.bazel.asking.events import BuildEvents
from spawnfs.frontends.bazel.asking.graph import BazelAction
from spawnfs.frontends.bazel.asking.survey import Survey
from spawnfs.frontends.bazel.judging import advice
from spawnfs.frontends.bazel.messages import BuildRequest
from spawnfs.frontends.bazel.running.observed import ActionRecord
from spawnfs.frontends.bazel.running.sorting import UNLISTED, WORKER, LabelGlobs, Sorting, Why
from spawnfs.frontends.watched.roots import top_of_sources
from spawnfs.staging.disk import status_of

_AGAIN = "run `bazel clean`, and build again"
_EARLIER = Why("built without spawnfs", f"it is up to date from a build without spawnfs; {_AGAIN}")
_UNAUDITED = Why("built without --unused", f"it ran without --unused; {_AGAIN}")
_CACHED = Why("from a cache", f"its result came from a cache; {_AGAIN} with --check")
_ELSEWHERE = Why("run by Bazel", "Bazel ran it itself, as a strategy or an option asks")
_NOT_ELSEWHERE = {"total", "internal", "action cache hit"}


class Account:
    """`obstacle` is why no action of this build ran in our sandbox, if there is one reason."""

    def __init__(
        self, request: BuildRequest, survey: Survey, sorting: Sorting, told: BuildEvents,
        obstacle: Why | None,
    ) -> None:  # fmt: skip
        self._request, self._survey, self._sorting = request, survey, sorting
        self._told, self._obstacle = told, obstacle

    def settle(
        self, fresh: Mapping[BazelAction, ActionRecord], home: Home, warn: Callable[[str], None]
    ) -> dict[BazelAction, ActionRecord]:
        """The record of each action that the build has needed. `fresh` has those that it ran."""
        survey, graph = self._survey, self._survey.graph
        file = RecordFile(home, survey.execroot, warn)
        before = file.extra(dict[str, ActionRecord])
        kept, records, runners = dict(before), {}, self._told.runners
        if runners is not None:
            runners = runners.difference(_NOT_ELSEWHERE, ["remote"] * bool(fresh))
        needed = {graph.output(each): each for each in (*graph.needed_by(self._told), *fresh)}
        for output, action in needed.items():
            if action.is_internal and action not in fresh:
                continue
            status = status_of(f"{survey.execroot}/{output}")
            made = status and (status.st_ino, status.st_size, status.st_mtime_ns)
            record, old = fresh.get(action), kept.pop(output, None)
            if record is None and old is not None and old.output == made:
                record = old
            elif record is None and status:
                is_new = status.st_ctime_ns >= survey.began_ns
                record = (
                    self._ran_elsewhere(action, runners) if is_new else ActionRecord(why=_EARLIER)
                )
            if record is not None and made:
                record.output, kept[output] = made, record
            if record is not None and not record.is_internal:
                records[action] = record
        if kept != before:
            file.save({}, None, kept)
        return records

    def _ran_elsewhere(self, action: BazelAction, runners: set[str] | None) -> ActionRecord:
        """Bazel counts actions by their runners, but does not say which was whose."""
        if runners == set():
            return ActionRecord(is_internal=True)
        hits = {each for each in runners or () if "cache hit" in each}
        why = self._obstacle or self._sorting.why_not_ours(action)
        if hits and (why is None or hits == runners):
            why = _CACHED
        elif why is None and runners == {"worker"}:
            why = WORKER
        return ActionRecord(why=why or _ELSEWHERE)

    def verdict(
        self, records: Mapping[BazelAction, ActionRecord], unlisted: Mapping[str, str]
    ) -> Verdict:
        """`unlisted` has the target of each action that the survey lacks, by output."""
        request, survey = self._request, self._survey
        verdict = Verdict(
            build_dir=survey.named("bazel-out"), noun="checked action",
            source_dir=top_of_sources([survey.workspace], survey.workspace, ()),
        )  # fmt: skip
        checked, labels = {}, {survey.named(path): label for path, label in unlisted.items()}
        verdict.unchecked += [_unchecked(output, UNLISTED) for output in labels]
        for action, record in records.items():
            output = survey.named(survey.graph.output(action))
            labels[output] = action.label
            if self._sorting.is_unwatched(action):
                verdict.left_out.append(output)
                continue
            is_unaudited = request.finds_unused and record.touched is None
            if why := record.why or (_UNAUDITED if is_unaudited else None):
                verdict.unchecked.append(_unchecked(output, why))
            else:
                verdict.checked += 1
                verdict.checked_outputs += [output] * (not record.has_failed)
            if not record.why:
                checked[action] = record
        files, targets = Globs(request.ignored), LabelGlobs(request.ignored)
        verdict.findings = sorted(
            each
            for each in set(advice.findings(survey, checked, finds_unused=request.finds_unused))
            if not (each.path in files or each.output in files or labels[each.output] in targets)
        )
        verdict.unchecked.sort()
        verdict.left_out.sort()
        verdict.targets = {output: labels[output] for output in _named_in(verdict)}
        return verdict


def _unchecked(output: str, why: Why) -> Unchecked:
    return Unchecked(output, why.reason, why.gist)


def _named_in(verdict: Verdict) -> Iterator[str]:
    yield from (each.output for each in verdict.findings)
    yield from (each.output for each in verdict.unchecked)
    yield from verdict.left_out
