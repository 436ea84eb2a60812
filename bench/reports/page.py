"""A record as one HTML page, with no script and nothing to fetch."""

import importlib.resources
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence

from spawnfs.bench.reports import caveats, tables
from spawnfs.bench.reports.chart import chart
from spawnfs.bench.reports.markup import Markup, join, tag
from spawnfs.bench.reports.verdict import Map, caveats, is_tie, maps, verdict
from spawnfs.bench.results.record import PHASES, Comparison, Estimate, Record, Series

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy"'
    " content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_METHOD = (
    "Times are per spawn and end to end. Each figure is a median, with its 95% confidence interval "
    "in brackets. CPU includes the daemon's. drain is the wait for background deletion at the end "
    "of a batch, and other is mostly the batch's start-up."
)


def page(record: Record) -> str:
    style = importlib.resources.files("spawnfs.bench").joinpath("report.css").read_text("utf-8")
    head = tag("head", _HEAD, tag("title", "spawnfs bench"), tag("style", Markup(style)))
    return f"<!doctype html>\n{tag('html', head, tag('body', *_body(record)), lang='en')}\n"


def _body(record: Record) -> Iterator[Markup]:
    sweep = maps(record.sweep)
    yield tag("h1", "spawnfs bench")
    yield from (tag("p", warning, class_="warning") for warning in caveats.warnings(record))
    yield tag("h2", "Verdict")
    verdicts = [
        tag("li", tag("a", tag("b", each.workload), href=f"#w{index}"), f": {verdict(each)}")
        for index, each in enumerate(record.workloads)
    ]
    for each in sweep:
        if each.design == sweep[0].design:
            points = "; ".join(f"{each.break_even(f)} at {f:.0%} read" for f in each.rows)
            verdicts.append(
                tag("li", tag("b", "sweep"), f": {each.design} against {each.other}: {points}.")
            )
    yield tag("ul", *verdicts)
    yield from (tag("p", caveat, class_="note") for caveat in caveats(record))
    if record.comparisons:
        yield chart(record, warns=False)
    if record.targets:
        yield tag("h2", "Targets")
        rows = []
        for outcome in record.targets:
            *cells, status = tables.target_cells(outcome)
            rows.append(_row([*cells, tag("span", status, class_=outcome.status)]))
        yield _table(tables.TARGET_COLUMNS, rows, "targets")
    if sweep:
        yield tag("h2", "Break-even map")
        note = (
            "Blue: the first design is faster. Orange: it is slower. No colour: too close to call."
        )
        yield tag("p", note, class_="note")
        yield from map(_map, sweep)
    if record.workloads:
        yield tag("h2", "Where the time goes")
        yield tag("p", _METHOD, class_="note")
        for index, comparison in enumerate(record.workloads):
            yield tag("section", *_comparison(comparison), id=f"w{index}")
    yield tag("h2", "This run")
    facts = {
        "command": record.command,
        "started": record.created,
        "took": f"{record.seconds:.0f} s",
    }
    yield tag("dl", *(join([tag("dt", k), tag("dd", v)]) for k, v in (facts | record.host).items()))


def _row(cells: Iterable[str]) -> Markup:
    return tag("tr", *(tag("td", cell) for cell in cells))


def _table(columns: Sequence[str], rows: Sequence[Markup], kind: str, caption: str = "") -> Markup:
    head = tag("thead", tag("tr", *(tag("th", column) for column in columns)))
    parts = [*([tag("caption", caption)] if caption else []), head, tag("tbody", *rows)]
    return tag("div", tag("table", *parts, class_=kind), class_="scroll")


def _comparison(comparison: Comparison) -> Iterator[Markup]:
    jobs = f", {comparison.jobs} jobs" if comparison.jobs > 1 else ""
    yield tag("h3", f"{comparison.workload} ", tag("small", comparison.title + jobs))
    keys = (join([tag("i", class_=f"phase-{phase}"), phase]) for phase in PHASES)
    yield tag("div", *keys, class_="legend note")
    for state, group in tables.states(comparison):
        longest = max(statistics.median(series.seconds) for series in group)
        rows = []
        for series in group:
            design, *cells = tables.cells(series, tables.reference(group))
            rows.append(
                _row([design, _bar(series, longest), *cells, *tables.daemon_cells(series)])
            )
        columns = [state, "", *tables.COLUMNS[1:], *tables.DAEMON_COLUMNS]
        yield _table(columns, rows, "series")
    rows = [
        _row([s.design, s.state, *(tables.milliseconds(s.phases.get(p)) for p in PHASES)])
        for s in comparison.series
    ]
    numbers = _table(["design", "state", *PHASES], rows, "phases")
    yield tag("details", tag("summary", "Phases in ms"), numbers)


def _bar(series: Series, longest: float) -> Markup:
    """As long as the design's time, which is less than its phases' sum when jobs overlap."""
    total = sum(series.phases.get(phase, 0) for phase in PHASES)
    pieces = (
        tag(
            "span", class_=f"phase-{phase}", style=f"width:{seconds / total:.2%}",
            title=f"{phase}: {tables.milliseconds(seconds)} ms",
        )
        for phase in PHASES
        if total > 0 and (seconds := series.phases.get(phase))
    )  # fmt: skip
    width = statistics.median(series.seconds) / longest
    return tag("div", *pieces, class_="bar", style=f"width:{width:.2%}")


def _map(each: Map) -> Markup:
    rows = [
        tag(
            "tr",
            tag("td", f"{fraction:.0%}"),
            *(_map_cell(row.get(count)) for count in each.counts),
            tag("td", each.break_even(fraction)),
        )
        for fraction, row in each.rows.items()
    ]
    columns = ["read", *(f"{count:,} inputs" for count in each.counts), "break-even"]
    return _table(columns, rows, "map", f"Times faster that {each.design} is than {each.other}")


def _map_cell(ratio: Estimate | None) -> Markup:
    if ratio is None:
        return tag("td")
    strength = 0 if is_tie(ratio) else min(0.6, 0.12 + abs(math.log10(ratio.value)) * 0.4)
    colour = "43,108,176" if ratio.value >= 1 else "217,130,43"
    style = f"background:rgba({colour},{strength:.2f})"
    return tag("td", tables.with_interval(ratio), style=style)
