"""A verdict as one HTML page, with no script and nothing to fetch."""

import importlib.resources
import itertools
import os
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, tostring

from spawnfs.base.errors import printable
from spawnfs.checking.reports.causes import Cause, causes
from spawnfs.checking.reports.drawing import draw
from spawnfs.checking.reports.elements import element
from spawnfs.checking.reports.kinds import KINDS
from spawnfs.checking.reports.phrases import Namer, counted
from spawnfs.checking.reports.review import Review

_DRAWN = 3
"""How many steps of one cause are drawn. All are listed."""
_POLICY = {
    "http-equiv": "Content-Security-Policy",
    "content": "default-src 'none'; style-src 'unsafe-inline'",
}


def render(review: Review) -> str:
    project = printable(os.path.basename(review.verdict.source_dir))
    title = f"spawnfs {review.tool}" + f": {project}" * bool(project)
    style = importlib.resources.files(__package__).joinpath("page.css").read_text("utf-8")
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("meta", **_POLICY),
        element("title", title),
        element("style", style),
    )
    page = element("html", head, element("body", element("h1", title), *_body(review)), lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"


def _body(review: Review) -> Iterator[Element]:
    name = Namer(review.verdict.source_dir)
    by_kind = {
        kind: list(group)
        for kind, group in itertools.groupby(causes(review.new, name), lambda each: each.kind)
    }
    yield element("p.totals", review.totals)
    if review.has_failed:
        yield element("p.failed", "The build did not finish, so there may be more.")
    links = (
        element(
            f"a.{KINDS[kind].level}",
            f"{kind}: {counted(len(group), 'thing')} to mend",
            href=f"#{kind}",
        )
        for kind, group in by_kind.items()
    )
    yield element("nav", *links)
    for kind, group in by_kind.items():
        yield element("h2", kind, id=kind)
        yield element("p.aside", f"{KINDS[kind].title}. {KINDS[kind].harm}")
        yield from (_card(each, review, name) for each in group)
    yield from _others(review, name)


def _card(cause: Cause, review: Review, name: Namer) -> Element:
    parts = [element("h3", cause.sentence)]
    if cause.place:
        parts.append(element("p.aside", "at ", element("code", cause.place)))
    parts += [draw(each, name) for each in itertools.islice(cause.by_output.values(), _DRAWN)]
    if (left := len(cause.by_output) - _DRAWN) > 0:
        parts.append(element("p.aside", f"and {counted(left, 'more step')}, listed below"))
    if cause.advice:
        parts.append(element("p.advice", cause.advice))
    summary = element("summary", f"{counted(len(cause.findings), 'finding')}, with commands")
    details = element("details", summary, *_steps(cause, review, name))
    return element(f"article.{KINDS[cause.kind].level}", *parts, details)


def _steps(cause: Cause, review: Review, name: Namer) -> Iterator[Element]:
    """Each step with its files and its command, and then the other steps of a race."""
    rivals = {each.other for each in cause.findings if each.other}.difference(cause.by_output)
    for output in [*cause.by_output, *sorted(rivals)]:
        findings = cause.by_output.get(output, [])
        place = name.place(findings[0].location) if findings else "the other step"
        yield element("h4", name.path(output), " ", element("small", place))
        if findings:
            yield _list(map(cause.file, findings))
        if command := review.verdict.commands.get(output):
            yield element("pre.command", "\n".join(map(printable, command.split("\n"))))


def _others(review: Review, name: Namer) -> Iterator[Element]:
    if review.unchecked:
        yield element("h2", "Unchecked commands")
    for reason, outputs in review.unchecked.items():
        yield element("p", name.prose(reason))
        yield _list(name.paths(outputs))
    if review.verdict.left_out:
        yield element("h2", "Not watched, and so not checked")
        yield _list(name.paths(review.verdict.left_out))
    if review.mended:
        yield element("h2", "Mended since the baseline")
        yield _list(f"{e.kind}: {name.path(e.output)}: {name.path(e.path)}" for e in review.mended)


def _list(lines: Iterable[str]) -> Element:
    """One element, however many lines there are."""
    return element("pre", "\n".join(lines))
