"""Records from known figures, and the text of their reports."""

import io
from html.parser import HTMLParser
from pathlib import Path

from rich.console import Console

from spawnfs.bench.reports import terminal
from spawnfs.bench.results import record
from spawnfs.bench.results.record import Comparison, RunRecord, Series

# Written by the release that introduced each version. Never regenerate one.
STORED = Path(__file__).with_name("stored")


def comparison(name, times, **fields):
    series = [Series(design, "warm", 1, seconds, {"run": 1}) for design, seconds in times.items()]
    return Comparison(name, name, series, **fields)


def results(*comparisons, **fields):
    return RunRecord(record.FORMAT, 1, "", "", {}, 1, comparisons=list(comparisons), **fields)


def shown(results, width=200, show=terminal.show):
    console = Console(file=io.StringIO(), width=width)
    show(results, console)
    return console.file.getvalue()


class Page(HTMLParser):
    """It reads a chart too."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data
