"""Reports on delays, histories and two runs, from known figures."""

import pytest

from spawnfs.base.errors import InputError
from spawnfs.bench.reports import break_even, chart, delay_sweeps, history, page, terminal
from spawnfs.bench.reports.two_runs import TwoRuns
from spawnfs.bench.results import durations, record
from tests.bench.records import STORED, Page, comparison, results, shown


def reports(run):
    return shown(run), Page(page.page(run)).text, Page(chart.chart(run)).text


def steady(**seconds):
    return {design: [each * 0.99, each, each * 1.01] for design, each in seconds.items()}


@pytest.mark.parametrize(
    ("text", "written"),
    [("200us", "200us"), (" 0.2 MS", "200us"), ("200µs", "200us"), ("200μs", "200us"),
     (".0015s", "1.5ms"), ("1000us", "1ms"), ("500ns", "500ns"), ("0", "0"), ("0ms", "0")],
)  # fmt: skip
def test_a_delay_as_people_type_it(text, written):
    assert durations.written(durations.parse(text)) == written


@pytest.mark.parametrize("text", ["", "200", "-1ms", "fast", "1 min", "nanms", "1e3us", "2s"])
def test_a_bad_delay_is_named(text):
    with pytest.raises(InputError, match=f"{text!r} is (not|too long) a delay"):
        durations.parse(text)


@pytest.mark.parametrize(
    "fields", [{}, {"steps": {"fuse": "A", "symlink": "B"}}, {"inputs": 9, "fraction_read": 1}]
)
def test_every_report_says_that_a_delay_is_imitated(fields):
    run = results(comparison("w", steady(fuse=1, symlink=2), entry_latency=200e-6, **fields))
    for text in reports(run):
        assert "Delays are imitated: 200us is added to each entry" in text
        assert "imitating 200us for each entry" in text


def test_a_crossing_lies_where_the_straight_lines_meet():
    """The view takes 100 ms. The forest takes 40 ms, and makes and removes 1,000 entries."""
    run = results(*(
        comparison("w", steady(fuse=0.1, symlink=0.04 + 1000 * delay), entry_latency=delay)
        for delay in (1e-3, 0, 20e-6)
    ))  # fmt: skip
    for text in reports(run):
        assert "fuse against symlink: wins above about 60us for each entry." in text
    assert "polyline" in Page(chart.chart(run)).tags


def test_two_swept_delays_are_never_mixed():
    points = [
        comparison(
            "s", steady(fuse=0.1 + 1000 * request, symlink=0.2 + 100 * entry), inputs=9,
            fraction_read=1, entry_latency=entry, request_latency=request,
        )
        for entry in (0, 1e-3)
        for request in (0, 1e-3)
    ]  # fmt: skip
    assert [s.crossing("fuse", "symlink") for s in delay_sweeps.sweeps(results(*points))] == [
        "wins throughout",
        "loses throughout",
        "loses above about 100us for each request",
        "loses above about 200us for each request",
    ]
    assert len({each.title for each in break_even.maps(points)}) == 4


def test_each_step_of_a_history_is_set_against_the_one_before():
    times = {**steady(a=0.01, b=0.1, c=0.04), "d": [0.03, 0.04, 0.05]}
    found = comparison("h", times, steps={name: name.upper() for name in times})
    found.find("b").phases = {"run": 1, "stage": 0.09}
    found.find("c").requests_by_operation = {"lookup": 1200, "read": 0.5}
    assert history.section(found).lines == [
        "B: loses 90 ms a spawn, at 10.0x (10.0-10.0) the time of the step before. "
        "Staging takes 90 ms more.",
        "C: gains 60 ms a spawn, at 0.40x (0.40-0.40) the time of the step before. "
        "Staging takes 90 ms less. FUSE requests: 1,200 lookup, 0.5 read.",
        "D: too close to call, at 1.00x (0.53-1.81) the time of the step before.",
    ]
    found.jobs = 2
    assert history.section(found).lines[0].endswith("Staging takes 45 ms more.")


def test_requests_are_counted_by_operation():
    run = results(comparison("w", steady(fuse=1, symlink=2)))
    run.comparisons[0].series[0].requests_by_operation = {"lookup": 1200, "read": 3}
    for text in reports(run)[:2]:
        assert "1,200 lookup, 3 read" in text


def change(old, new):
    runs = TwoRuns(["<old>.json", "new.json"], old, new)
    drawn = Page(page.page_of_change(runs))
    assert "old" not in drawn.tags
    return shown(runs, show=terminal.show_change), drawn.text


def test_two_runs_tell_a_real_change_from_noise_and_from_a_slower_machine():
    old = comparison("w", {**steady(local=1, same=2, worse=2, better=8), "lone": [1], "gone": [1]})
    new = comparison("w", {**steady(local=2, same=4, worse=8, better=2), "lone": [9]})
    (pair,) = TwoRuns(["a", "b"], results(old), results(new)).pairs()
    section = pair.section()
    verdicts = {
        row["design"]: [cell.partition(": ")[2] for cell in list(row.values())[4:]]
        for row in section.table.rows
    }
    assert verdicts == {
        "local": ["slower, beyond noise"],
        "same": ["slower, beyond noise", "within noise"],
        "worse": ["slower, beyond noise"] * 2,
        "better": ["faster, beyond noise"] * 2,
        "lone": ["too few samples"] * 2,
    }
    assert section.lines == ["Only the old run has gone."]


def test_two_runs_say_how_their_machines_and_their_work_differed():
    old = results(comparison("w", steady(fuse=1)), comparison("first", steady(fuse=1)))
    new = results(comparison("w", steady(fuse=1), request_latency=1e-3))
    old.host = {"memory": "8 GiB", "python": "3.11", "load at start": "1"}
    new.host = {"memory": "8 GiB", "python": "3.14", "load at start": "2"}
    for text in change(old, new):
        assert "The machines were alike" in text and "load at start" not in text
        assert "python was 3.11, and is 3.14" in text
        assert "Only <old>.json has: first." in text
        assert "In new.json: Delays are imitated" in text
    new.host["memory"] = "16 GiB"
    for text in change(old, new):
        assert "The machines differed: memory was 8 GiB, and is 16 GiB." in text
    for text in change(old, results()):
        assert "no workload in common" in text


def test_a_run_of_version_1_can_be_compared():
    stored = record.load(STORED / "version-1.json")
    for text in change(stored, stored):
        assert "sweep/" in text and "er, beyond noise" not in text
