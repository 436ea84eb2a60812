"""A verdict in words that say what to change."""

import itertools
from collections.abc import Iterator

from spawnfs.checking.reports.causes import SHOWN, causes
from spawnfs.checking.reports.phrases import Namer, counted, some
from spawnfs.checking.reports.review import Review

_MOST_REASONS = 5


def in_words(review: Review, here: str) -> Iterator[str]:
    """What is mended, a paragraph for each thing to mend, what went unchecked, and the totals."""
    verdict, name = review.verdict, Namer(here, review.verdict.targets)
    if review.mended:
        heading = f"mended: {counted(len(review.mended), 'finding')} that the baseline had"
        rows = (f"{e.kind}: {name.step(e.output)}: {name.path(e.path)}" for e in review.mended)
        yield "\n    ".join([heading, *rows])
    for cause in causes(review.new, name):
        lines = [f"{cause.kind}: {cause.sentence}", *(f"  {each}" for each in cause.examples())]
        yield "\n  ".join(filter(None, [*lines, cause.place and f"at {cause.place}", cause.advice]))
    for reason, outputs in itertools.islice(review.unchecked.items(), _MOST_REASONS):
        yield f"unchecked: {some(name.steps(outputs), SHOWN)}: {name.prose(reason)}"
    if len(review.unchecked) > _MOST_REASONS:
        yield "unchecked: others too; --report lists them all"
    if verdict.left_out:
        yield f"not watched, and so not checked: {some(name.steps(verdict.left_out), SHOWN)}"
    if verdict.checked or verdict.unchecked:
        yield review.totals
