"""A verdict as one HTML page, with no script and nothing to fetch."""

import importlib.resources
import itertools
import os
from collections.abc import Iterable, Iterator

from spawnfs.base.markup import Markup, document, join, tag
from spawnfs.checking.graph import grouped
from spawnfs.checking.reports.causes import Cause, causes
from spawnfs.checking.reports.drawing import draw
from spawnfs.checking.reports.kinds import KINDS
from spawnfs.checking.reports.phrases import Namer, counted
from spawnfs.checking.reports.review import Review

_DRAWN = 3
"""How many steps of one cause are drawn. All are listed."""


def render(review: Review) -> str:
    project = os.path.basename(review.verdict.source_dir)
    title = f"spawnfs {review.tool}" + f": {project}" * bool(project)
    style = importlib.resources.files(__package__).joinpath("page.css").read_text("utf-8")
    return document(title, style, tag("h1", title), *_body(review))


def _body(review: Review) -> Iterator[Markup]:
    name = Namer(review.verdict.source_dir, review.verdict.targets)
    by_kind = grouped((each.kind, each) for each in causes(review.new, name))
    yield tag("p", review.totals, class_="totals")
    if review.has_failed:
        yield tag("p", "The build did not finish, so there may be more.", class_="failed")
    links = (
        tag(
            "a",
            f"{kind}: {counted(len(group), 'thing')} to mend",
            class_=KINDS[kind].level,
            href=f"#{kind}",
        )
        for kind, group in by_kind.items()
    )
    yield tag("nav", *links)
    for kind, group in by_kind.items():
        yield tag("h2", kind, id=kind)
        yield tag("p", f"{KINDS[kind].title}. {KINDS[kind].harm}", class_="aside")
        yield from (_card(each, review, name) for each in group)
    yield from _others(review, name)


def _card(cause: Cause, review: Review, name: Namer) -> Markup:
    parts = [tag("h3", cause.sentence)]
    if cause.place:
        parts.append(tag("p", "at ", tag("code", cause.place), class_="aside"))
    parts += [draw(each, name) for each in itertools.islice(cause.by_output.values(), _DRAWN)]
    if (left := len(cause.by_output) - _DRAWN) > 0:
        parts.append(tag("p", f"and {counted(left, 'more step')}, listed below", class_="aside"))
    if cause.advice:
        parts.append(tag("p", cause.advice, class_="advice"))
    summary = tag("summary", f"{counted(len(cause.findings), 'finding')}, with commands")
    details = tag("details", summary, *_steps(cause, review, name))
    return tag("article", *parts, details, class_=KINDS[cause.kind].level)


def _steps(cause: Cause, review: Review, name: Namer) -> Iterator[Markup]:
    """Each step with its files and its command, and then the other steps of a race."""
    rivals = {each.other for each in cause.findings if each.other}.difference(cause.by_output)
    for output in [*cause.by_output, *sorted(rivals)]:
        findings = cause.by_output.get(output, [])
        place = name.place(findings[0].location) if findings else "the other step"
        yield tag("h4", name.step(output), " ", tag("small", place))
        if findings:
            yield _list(map(cause.file, findings))
        if command := review.verdict.commands.get(output):
            yield _list(command.split("\n"), class_="command")


def _others(review: Review, name: Namer) -> Iterator[Markup]:
    if review.unchecked:
        yield tag("h2", "Unchecked commands")
    for reason, outputs in review.unchecked.items():
        yield tag("p", name.prose(reason))
        yield _list(name.steps(outputs))
    if review.verdict.left_out:
        yield tag("h2", "Not watched, and so not checked")
        yield _list(name.steps(review.verdict.left_out))
    if review.mended:
        yield tag("h2", "Mended since the baseline")
        yield _list(f"{e.kind}: {name.step(e.output)}: {name.path(e.path)}" for e in review.mended)


def _list(lines: Iterable[str], **attributes: str) -> Markup:
    """One element, however many lines there are."""
    return tag("pre", Markup("\n".join(join([line]) for line in lines)), **attributes)
