"""A record as one HTML page, with no script and nothing to fetch."""

import importlib.resources
import math
import statistics
from collections.abc import Iterable, Iterator

from spawnfs.base.markup import Markup, document, join, tag
from spawnfs.bench.reports import caveats, delay_sweeps, history, tables
from spawnfs.bench.reports.break_even import BreakEvenMap, maps
from spawnfs.bench.reports.chart import chart, chart_of_change
from spawnfs.bench.reports.formatting import imitating, milliseconds
from spawnfs.bench.reports.two_runs import TwoRuns
from spawnfs.bench.reports.verdict import verdict
from spawnfs.bench.results.record import PHASES, Comparison, Estimate, RunRecord, Series
from spawnfs.bench.results.stats import is_tie

_METHOD = (
    "Times are end to end. Each figure is a median, with its 95% confidence interval "
    "in brackets. CPU includes the daemon's. drain is the wait for background deletion at the end "
    "of a batch, and other is mostly the batch's start-up."
)
_COLOURS = "Blue: the first design is faster. Orange: it is slower. No colour: too close to call."


def page(record: RunRecord) -> str:
    return _document(caveats.warnings(record), _body(record))


def page_of_change(runs: TwoRuns) -> str:
    body = [tag("p", note, class_="note") for note in runs.notes()]
    body.append(chart_of_change(runs, warns=False))
    return _document(runs.warnings(), [*body, *(_section(p.section()) for p in runs.pairs())])


def _document(warnings: Iterable[str], body: Iterable[Markup]) -> str:
    style = importlib.resources.files(__package__).joinpath("page.css").read_text("utf-8")
    warned = (tag("p", warning, class_="warning") for warning in warnings)
    return document("spawnfs bench", style, tag("h1", "spawnfs bench"), *warned, *body)


def _section(section: tables.Section) -> Markup:
    lines = tag("ul", *(tag("li", line) for line in section.lines))
    return tag("section", tag("h3", section.title), _table(section.table, "section"), lines)


def _body(record: RunRecord) -> Iterator[Markup]:
    sweep = list(maps(record.sweep))
    yield tag("h2", "Verdict")
    verdicts = [
        tag(
            "li", tag("a", tag("b", each.workload), href=f"#w{index}"),
            f"{imitating(each.delays)}: {verdict(each)}",
        )
        for index, each in enumerate(record.workloads)
        if each.baseline is None
    ]  # fmt: skip
    for each in sweep:
        if each.design == sweep[0].design:
            points = ". ".join(f"At {f:.0%} read: {each.break_even(f)}" for f in each.rows)
            pair = f"{imitating(each.delays)}: {each.design} against {each.other}"
            verdicts.append(tag("li", tag("b", "sweep"), f"{pair}. {points}."))
    yield tag("ul", *verdicts)
    yield from (tag("p", caveat, class_="note") for caveat in caveats.notes(record))
    if record.comparisons:
        yield chart(record, warns=False)
    yield from (_section(history.section(each)) for each in record.workloads if each.steps)
    yield from (_section(each.section()) for each in delay_sweeps.sweeps(record))
    if record.targets:
        yield tag("h2", "Targets")
        table = tables.targets(record)
        for row, result in zip(table.rows, record.targets, strict=True):
            row["result"] = tag("span", row["result"], class_=result.status)
        yield _table(table, "targets")
    if sweep:
        yield tag("h2", "Break-even map")
        yield tag("p", _COLOURS, class_="note")
        yield from map(_map, sweep)
    if record.workloads:
        yield tag("h2", "Where the time goes")
        yield tag("p", _METHOD, class_="note")
        for index, comparison in enumerate(record.workloads):
            yield tag("section", *_comparison(comparison), id=f"w{index}")
    yield tag("h2", "This run")
    took = f"{record.seconds:.0f} s"
    facts = {"command": record.command, "started": record.created, "took": took, **record.host}
    yield tag("dl", *(join([tag("dt", k), tag("dd", v)]) for k, v in facts.items()))


def _table(table: tables.Table, kind: str, *caption: Markup) -> Markup:
    columns = table.columns
    head = tag("thead", tag("tr", *(tag("th", column) for column in columns)))
    rows = (tag("tr", *(tag("td", row.get(each, "")) for each in columns)) for row in table.rows)
    return tag(
        "div", tag("table", *caption, head, tag("tbody", *rows), class_=kind), class_="scroll"
    )


def _comparison(comparison: Comparison) -> Iterator[Markup]:
    yield tag("h3", f"{comparison.workload} ", tag("small", tables.subtitle(comparison)))
    timings = tables.timings(comparison)
    totals, phases = timings.only(tables.TOTALS + tables.DAEMON), timings.only(PHASES)
    if not phases.rows:
        yield from (_table(totals, "totals"), _table(tables.metrics(comparison), "metrics"))
        return
    keys = (join([tag("i", class_=f"phase-{phase}"), phase]) for phase in PHASES)
    yield tag("div", *keys, class_="legend note")
    for row, series in zip(totals.rows, comparison.series, strict=True):
        row["phases"] = _bar(series, comparison)
    yield _table(totals, "series")
    yield tag("details", tag("summary", "Phases in ms"), _table(phases, "phases"))
    if (requests := tables.requests(comparison)).rows:
        yield _table(requests, "requests")
    if (shares := tables.shares(comparison)).rows:
        yield from (tag("p", caveats.SHARES, class_="note"), _table(shares, "shares"))


def _bar(series: Series, comparison: Comparison) -> Markup:
    """As long as the design's time, which is less than its phases' sum when jobs overlap."""
    longest = max(statistics.median(each.seconds) for each in comparison.in_state(series.state))
    total = sum(series.phases.get(phase, 0) for phase in PHASES)
    pieces = (
        tag(
            "span", class_=f"phase-{phase}", style=f"width:{seconds / total:.2%}",
            title=f"{phase}: {milliseconds(seconds)} ms",
        )
        for phase in PHASES
        if total > 0 and (seconds := series.phases.get(phase))
    )  # fmt: skip
    width = statistics.median(series.seconds) / longest
    return tag("div", *pieces, class_="bar", style=f"width:{width:.2%}")


def _map(found: BreakEvenMap) -> Markup:
    table = tables.break_even(found)
    for cells, ratios in zip(table.rows, found.rows.values(), strict=True):
        for count, ratio in ratios.items():
            heading = f"{count:,.0f} inputs"
            cells[heading] = tag("div", cells[heading], style=_background(ratio))
    return _table(table, "map", tag("caption", found.title))


def _background(ratio: Estimate) -> str:
    strength = 0 if is_tie(ratio) else min(0.6, 0.12 + abs(math.log10(ratio.value)) * 0.4)
    return f"background:rgba({'43,108,176' if ratio.value >= 1 else '217,130,43'},{strength:.2f})"
