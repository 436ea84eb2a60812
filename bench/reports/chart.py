"""A standalone SVG of a run, or of the change between two."""

from collections.abc import Sequence

from spawnfs.base.markup import Markup
from spawnfs.bench.lab.designs import LOCAL, OURS
from spawnfs.bench.reports import caveats, delay_sweeps, dot_plot, history, line_plot, tables
from spawnfs.bench.reports.delay_sweeps import DelaySweep
from spawnfs.bench.reports.dot_plot import Dot
from spawnfs.bench.reports.drawing import ALARM, FAINT, Drawing
from spawnfs.bench.reports.formatting import with_interval
from spawnfs.bench.reports.two_runs import TwoRuns, change
from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Comparison, Estimate, RunRecord


def chart(record: RunRecord, *, warns: bool = True) -> Markup:
    """`warns` is off for a page that gives the run's warnings itself."""
    plots = [
        (tables.heading(each), _against_a_baseline(each))
        for each in record.workloads or record.sweep
        if len(each.in_state("warm")) > 1 and delay_sweeps.stands_alone(each, record)
    ]
    heading = "Time of each design" + "; left is faster" * bool(plots)
    warnings = caveats.warnings(record) if warns else []
    return _drawn(heading, warnings, plots, delay_sweeps.sweeps(record))


def chart_of_change(runs: TwoRuns, *, warns: bool = True) -> Markup:
    plots = []
    for pair in runs.pairs():
        ratios = {new.design: change(old, new) for old, new in pair.series() if new.state == "warm"}
        if dots := [Dot(name, r, with_interval(r), name == OURS) for name, r in ratios.items()]:
            plots.append((pair.title, dots))
    heading = "Each design's new time over its old; left is faster"
    return _drawn(heading, runs.warnings() if warns else [], plots)


def _drawn(
    heading: str, warnings: Sequence[str], plots: Sequence[tuple[str, Sequence[Dot]]],
    sweeps: Sequence[DelaySweep] = (),
) -> Markup:  # fmt: skip
    labels = [dot.label for _, dots in plots for dot in dots]
    labels += [design for sweep in sweeps for design in sweep.times]
    drawing = Drawing(heading if labels else "No two designs to compare", labels)
    intervals = " with 95% intervals" * bool(plots)
    drawing.paragraph(f"Warm, end to end. Medians{intervals}, on logarithmic scales.", FAINT)
    for warning in warnings:
        drawing.paragraph(f"Warning: {warning}", ALARM)
    for title, dots in plots:
        dot_plot.plot(drawing, title, dots)
    for sweep in sweeps:
        line_plot.plot(drawing, sweep)
    return drawing.finish()


def _against_a_baseline(comparison: Comparison) -> list[Dot]:
    """A history keeps its order, and other designs go from the fastest to the slowest."""
    warm, steps = comparison.in_state("warm"), history.steps(comparison)
    baseline = comparison.find(LOCAL) or tables.reference(comparison, warm[0])
    named = [("local (no sandbox)" if s.design == LOCAL else s.design, s) for s in warm]
    dots = []
    for label, series in steps or named:
        ratio = Estimate(1) if series is baseline else stats.ratio(series.seconds, baseline.seconds)
        figure = "baseline" if series is baseline else with_interval(ratio)
        dots.append(Dot(label, ratio, figure, series.design == OURS))
    return dots if steps else sorted(dots, key=lambda dot: dot.ratio.value)
