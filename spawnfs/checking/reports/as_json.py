"""A verdict as JSON."""

import json

from spawnfs.checking.verdict import Verdict


def as_json(verdict: Verdict, tool: str) -> str:
    findings = [
        {"kind": f.kind, "output": f.output, "path": f.path, "advice": f.advice.format(it="it")}
        for f in verdict.findings
    ]
    unchecked = [{"output": each.output, "reason": each.reason} for each in verdict.unchecked]
    document = {"format": f"spawnfs-{tool}", "version": 1, "unchecked": unchecked}
    return json.dumps({**document, "findings": findings}, indent=1) + "\n"
