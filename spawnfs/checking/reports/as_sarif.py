"""A verdict as SARIF 2.1.0, which GitHub shows in a pull request."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from urllib.parse import quote

import spawnfs
from spawnfs.base.paths import is_within
from spawnfs.checking.graph import grouped
from spawnfs.checking.reports.causes import Cause, causes
from spawnfs.checking.reports.kinds import KINDS
from spawnfs.checking.reports.phrases import Namer
from spawnfs.checking.reports.portable import PortableNames
from spawnfs.checking.reports.review import Review
from spawnfs.checking.verdict import Location, Verdict

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ROOT = "%SRCROOT%"
_Object = dict[str, object]


def render(review: Review) -> str:
    verdict, name = review.verdict, Namer(review.verdict.source_dir, review.verdict.targets)
    notifications = [
        {
            "level": "warning",
            "message": _message(f"unchecked: {name.step(each.output)}: {name.prose(each.reason)}"),
        }
        for each in verdict.unchecked
    ]
    run: _Object = {
        "tool": {"driver": {"name": "spawnfs", "version": spawnfs.__version__, "rules": _rules()}},
        "invocations": [
            {
                "executionSuccessful": not review.has_failed,
                "toolExecutionNotifications": notifications,
            }
        ],
        "results": list(_results(review, name)),
        "properties": {"buildTool": review.tool},
    }
    if verdict.source_dir:
        top = verdict.source_dir.rstrip("/")
        run["originalUriBaseIds"] = {_ROOT: {"uri": f"file://{_encoded(top)}/"}}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _rules() -> list[_Object]:
    return [
        {
            "id": kind,
            "name": kind.title().replace("-", ""),
            "shortDescription": {"text": meaning.title},
            "fullDescription": {"text": f"{meaning.title}. {meaning.harm}"},
            "help": {"text": f"{meaning.harm} Change the build file as the result's message says."},
            "defaultConfiguration": {"level": meaning.level},
        }
        for kind, meaning in KINDS.items()
    ]


def _results(review: Review, name: Namer) -> Iterator[_Object]:
    """One for each cause and line. Known findings are left out, not marked as suppressed, so that
    a viewer which ignores such marks does not raise them."""
    verdict, portable = review.verdict, PortableNames(review.verdict)
    for whole in causes(review.new, name):
        for location, findings in grouped((f.location, f) for f in whole.findings).items():
            cause, first = Cause(findings, name), findings[0]
            lines = [f"{cause.sentence}.", *(f"- {each}" for each in cause.examples())]
            # With no line number, so that an edit above the step does not make a new alert.
            identity = ascii([first.kind, portable.name(first.output), first.advice])
            result: _Object = {
                "ruleId": cause.kind,
                "ruleIndex": list(KINDS).index(cause.kind),
                "level": KINDS[cause.kind].level,
                "message": _message("\n".join(lines) + f"\n\n{cause.advice}" * bool(cause.advice)),
                "locations": [
                    _place(location if location.file else Location(first.output), verdict)
                ],
                "partialFingerprints": {"step/v1": hashlib.sha256(identity.encode()).hexdigest()},
                "properties": {
                    "findings": [
                        {"output": name.path(each.output), "path": name.path(each.path)}
                        for each in findings
                    ]
                },
            }
            if first.cause.file and first.cause != location:
                related = {**_place(first.cause, verdict), "message": _message("The cause")}
                result["relatedLocations"] = [related]
            yield result


def _message(text: str) -> _Object:
    """SARIF takes `{0}` for a placeholder, and `[a](b)` for a link."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[][\\]", r"\\\g<0>", text))}


def _encoded(path: str) -> str:
    return quote(os.fsencode(path))


def _place(location: Location, verdict: Verdict) -> _Object:
    artifact = {"uri": f"file://{_encoded(location.file)}"}
    if verdict.source_dir and is_within(location.file, verdict.source_dir):
        relative = os.path.relpath(location.file, verdict.source_dir)
        artifact = {"uri": _encoded(relative), "uriBaseId": _ROOT}
    region = {"startLine": max(location.line, 1)}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}
