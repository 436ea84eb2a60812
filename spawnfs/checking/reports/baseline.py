"""Sets a verdict against a baseline: which findings it knows, and which entries are mended."""

import itertools

from spawnfs.base.paths import is_within
from spawnfs.checking.reports.baseline_file import Baseline, KnownFinding
from spawnfs.checking.reports.portable import PortableNames
from spawnfs.checking.reports.review import Review
from spawnfs.checking.verdict import Finding

_RACES = ("unordered-input", "conflicting-output")


class BaselineMatch:
    def __init__(self, baseline: Baseline, review: Review, *, finds_unused: bool) -> None:
        verdict = review.verdict
        self._baseline, self._verdict, self._names = baseline, verdict, PortableNames(verdict)
        self._finds_unused = finds_unused
        self._checked, self._others = set(verdict.checked_outputs), set(verdict.other_outputs or ())
        self._knows_every_step = verdict.other_outputs is not None and not review.has_failed

        self.known: set[Finding] = set()
        self.mended: dict[KnownFinding, Finding] = {}
        self._untold = 0
        found: dict[tuple[str, ...], list[Finding]] = {}
        for each in verdict.findings:
            found.setdefault((each.kind, each.output, each.path), []).append(each)
        for entry in sorted(baseline.entries):
            outputs, paths = self._paths(entry.output), self._paths(entry.path)
            if matches := found.keys() & itertools.product([entry.kind], outputs, paths):
                self.known.update(*map(found.__getitem__, matches))
            elif self._would_have_been_found(entry):
                self.mended[entry] = Finding(entry.kind, outputs[0], paths[0])
            else:
                self._untold += 1

    def _paths(self, name: str) -> list[str]:
        return self._names.paths(name, self._baseline.built_in)

    def _would_have_been_found(self, entry: KnownFinding) -> bool:
        if self._is_deleted(entry.output):
            return True
        if entry.kind == "unused-input" and not self._finds_unused:
            return False
        # A race may show only once both of its steps have run.
        rival = entry.other or entry.path
        lacks_rival = entry.kind in _RACES and not (
            self._is_checked(rival) or self._is_no_step(rival)
        )
        return self._is_checked(entry.output) and not lacks_rival

    def _is_checked(self, name: str) -> bool:
        return not self._checked.isdisjoint(self._paths(name))

    def _is_no_step(self, name: str) -> bool:
        is_a_step = self._is_checked(name) or not self._others.isdisjoint(self._paths(name))
        return self._knows_every_step and not is_a_step

    def _is_deleted(self, output: str) -> bool:
        """A build in `lib` says nothing of a step in `app`."""
        is_ours = any(is_within(each, self._verdict.build_dir) for each in self._paths(output))
        return is_ours and self._is_no_step(output)

    def updated(self) -> Baseline:
        """Less what is mended, and with the new findings. Every other line stays as it was."""
        old, name = self._baseline, self._names.name
        entries = {each: notes for each, notes in old.entries.items() if each not in self.mended}
        new, built_in = set(self._verdict.findings) - self.known, old.built_in
        if not entries or (new and not built_in):
            built_in = self._names.built_in
        for each in new:
            has_rival = each.kind in _RACES and each.other not in ("", each.path)
            other = name(each.other) if has_rival else ""
            entries[KnownFinding(each.kind, name(each.output), name(each.path), other)] = []
        return Baseline(entries, built_in, old.comments)

    @property
    def changes(self) -> str:
        """What `updated` does, in words."""
        added = len(self._verdict.findings) - len(self.known)
        untold = f", {self._untold:,} kept that this build could not judge" * bool(self._untold)
        return f"{added:,} added, {len(self.mended):,} removed as mended{untold}"
