"""Draws a step, its files, and the edge that the build's graph lacks.

The boxes are HTML, since SVG cannot wrap a long name.
"""

from collections.abc import Sequence

from spawnfs.base.markup import Markup, tag
from spawnfs.checking.reports.causes import SHOWN
from spawnfs.checking.reports.phrases import Namer
from spawnfs.checking.verdict import Finding


def _box(role: str, names: Sequence[str]) -> Markup:
    rows = [tag("code", each) for each in names[:SHOWN]]
    if len(names) > SHOWN:
        rows.append(tag("small", f"and {len(names) - SHOWN:,} more"))
    return tag("div", tag("small", role + "s" * (len(names) > 1)), *rows, class_=f"box {role}")


def _arrow(style: str, label: str) -> Markup:
    shaft, head = tag("path", class_="shaft", d="M2 24H44"), tag("path", d="M36 17l9 7-9 7")
    picture = tag("svg", shaft, head, viewBox="0 0 48 48")
    return tag("div", picture, tag("small", label), class_=f"arrow {style}")


def draw(findings: Sequence[Finding], name: Namer) -> Markup:
    """The findings agree in their kind and their step."""
    first = findings[0]
    step = _box("step", [name.step(first.output)])
    files = _box("file", name.paths(each.path for each in findings))
    others = name.paths(sorted({each.other for each in findings if each.other}))
    other = _box("step", others or ["another step"])
    match first.kind:
        case "undeclared-input":
            parts = [files, _arrow("missing", "read, but not declared"), step]
        case "undeclared-output":
            parts = [step, _arrow("missing", "writes, but does not declare"), files]
        case "unused-input":
            parts = [files, _arrow("needless", "declared, but not read"), step]
        case "unordered-input":
            parts = [other, _arrow("seen", "makes"), files, _arrow("seen", "needed by"), step]
        case "conflicting-output":
            parts = [step, _arrow("seen", "writes"), files, _arrow("seen back", "writes"), other]
    if len(parts) == 3:
        return tag("figure", *parts)
    order = tag("div", tag("small", "no order between these steps"), class_="order missing")
    return tag("figure", *parts, order, class_="race")
