"""A verdict as JSON."""

import json

from spawnfs.checking.reports.review import Review
from spawnfs.checking.verdict import Finding, Location, Verdict


def _place(location: Location) -> dict[str, object] | None:
    return {"file": location.file, "line": location.line} if location.file else None


def _subject(finding: Finding) -> dict[str, object]:
    return {"kind": finding.kind, "output": finding.output, "path": finding.path}


def _target(output: str, verdict: Verdict) -> dict[str, object]:
    return {"target": verdict.targets[output]} if output in verdict.targets else {}


def render(review: Review) -> str:
    verdict = review.verdict
    findings = [
        {
            **_subject(each),
            "location": _place(each.location),
            "advice": each.advice.replace("{it}", "it"),
            "cause": _place(each.cause),
            "other": each.other or None,
            **_target(each.output, verdict),
            "known": each in review.known,
        }
        for each in verdict.findings
    ]
    document = {
        "format": f"spawnfs-{review.tool}",
        "version": 1,
        "unchecked": [
            {"output": each.output, "reason": each.reason, **_target(each.output, verdict)}
            for each in verdict.unchecked
        ],
        "findings": findings,
        "mended": list(map(_subject, review.mended)),
    }
    return json.dumps(document, indent=1) + "\n"
