"""Verdicts and reports, from known figures."""

import json
import xml.etree.ElementTree as ElementTree

import pytest

from spawnfs.base.errors import InputError
from spawnfs.bench.lab.compare import spawn_counts
from spawnfs.bench.registry import WORKLOADS
from spawnfs.bench.reports import break_even, caveats, chart, tables, verdict
from spawnfs.bench.reports.page import page as html_page
from spawnfs.bench.results import record, targets
from spawnfs.bench.results.record import Comparison, Difference, Series
from spawnfs.staging.stagers.registry import STAGERS
from tests.bench.records import STORED, Page, comparison, results, shown


def test_version_1_still_opens():
    stored = record.load(STORED / "version-1.json")
    assert [each.workload for each in stored.workloads] == ["all-read"]
    assert stored.workloads[0].find("fuse-cached", "cold").requests > 0
    assert len(stored.sweep) == 6
    assert stored.targets[0].claim == "fuse-cached: faster than symlink"
    assert "saturates" not in shown(stored)
    assert "break-even" in shown(stored) and "break-even" in shown(stored, width=80)
    page = Page(html_page(stored))
    assert "Break-even map" in page.text
    assert not {"script", "link", "img"} & page.tags


def test_later_fields_are_ignored_and_later_versions_refused(tmp_path):
    data = json.loads((STORED / "version-1.json").read_text())
    path = tmp_path / "r.json"
    path.write_text(json.dumps({**data, "new": 1}))
    assert record.load(path) == record.load(STORED / "version-1.json")
    path.write_text(json.dumps({**data, "version": record.VERSION + 1}))
    with pytest.raises(InputError, match=f"has version {record.VERSION + 1}"):
        record.load(path)
    data["comparisons"][0]["series"][0]["seconds"] = [0]
    path.write_text(json.dumps(data))
    with pytest.raises(InputError, match=r"series\[0\].seconds"):
        record.load(path)


def test_names_stay_text():
    name = "<img/src=x>\"'&[bold]"
    hostile = results(
        comparison(name, {name: [1], "fuse-cached": [2]}), skipped={name: "\x1b[2J\udcff"}
    )
    hostile.comparisons[0].differences = [Difference(name, name, name, name)]
    hostile.comparisons[0].series[0].metrics = {name: [1]}
    hostile.command, hostile.host = name, {name: name}
    page = Page(html_page(hostile))
    assert "img" not in page.tags and "src" not in page.attributes
    assert f"{name} is ahead" in page.text
    assert name in "".join(ElementTree.fromstring(chart.chart(hostile)).itertext())
    assert f"{name} is ahead" in shown(hostile)
    assert r"\x1b[2J\udcff" in shown(hostile)


def test_a_suite_is_reported_against_its_baseline_with_its_metrics():
    series = [
        Series(design, "warm", 1, [seconds], metrics={"peak, MB": [peak]})
        for design, seconds, peak in [("plain", 2, 123), ("fuse-cached", 3, 456)]
    ]
    suite = results(Comparison("s", "s", series, baseline="plain"))
    for text in (shown(suite), shown(suite, width=80), Page(html_page(suite)).text):
        assert all(words in text for words in ("1.50x", "peak, MB", "123", "456"))
        assert "ahead" not in text and "per spawn" not in text


def test_shares_are_in_every_report_and_judged_case_by_case(tmp_path):
    files, sets = (comparison(f"monorepo/{f}", {"fuse-cached": [1]}) for f in ("files", "sets"))
    (ours,) = files.series
    ours.process_shares = {"daemon": [0.05, 0.032], "launcher": [0.01] * 6}
    ours.busiest_shares, ours.saturating_jobs = [0.05], 20
    (tmp_path / "r.json").write_text(record.dump(results(files)))
    stored = record.load(tmp_path / "r.json")
    for text in (shown(stored), Page(html_page(stored)).text):
        assert all(w in text for w in ("5.0%, 3.2%", "1.0% and 2 more", "-j20", "arithmetic"))
    shares = [each for each in targets.judge([files, sets], whole=True) if each.unit == "%"]
    assert [(each.workload, each.status) for each in shares] == [
        ("monorepo/files", "met"),
        ("monorepo/sets", "not measured"),
    ]


def test_the_targets_of_a_workloads_cases_choose_its_designs():
    assert {"monorepo", "headers"} <= set(targets.workloads(whole=True)) <= set(WORKLOADS)
    assert targets.designs_for("monorepo", whole=True) == ["fuse-cached", "local", "symlink-reuse"]


def test_a_chart_widens_for_a_long_name_and_keeps_the_end_of_a_longer_one():
    long, longer = "fuse-direct@processwrapper-sandbox", f"sandboxfs:{'/deep' * 40}/release"
    times = {"local": [1], long: [2], longer: [3]}
    drawn = ElementTree.fromstring(chart.chart(results(comparison("w" * 300, times))))
    labels = {each.text: each for each in drawn.findall("{*}text[@text-anchor='end']")}
    assert long in labels
    assert all(float(each.get("x")) >= 7 * len(text) for text, each in labels.items())
    (short,) = (text for text in labels if text.endswith("/release"))
    assert labels[short].find("{*}title").text == longer
    assert max(len(each.text) for each in drawn.findall("{*}text")) * 7 < int(drawn.get("width"))


def test_an_empty_record_can_be_reported():
    assert "Verdict" in Page(html_page(results())).text
    assert "No two designs" in chart.chart(results())


def test_warnings_open_every_report():
    differences = [Difference(f"s{n}", "o", "local and symlink", "it is so") for n in range(8)]
    times = {"local": [1], "symlink": [2]}
    doubtful = results(comparison("w", times, differences=differences, busy=0.5, unread=1))
    drawn = "".join(ElementTree.fromstring(chart.chart(doubtful)).itertext())
    for text in (shown(doubtful), Page(html_page(doubtful)).text, drawn):
        phrases = ("'s0' differs", "it is so", "2 more", "up to 50%", "read nothing", "2.00x")
        places = [text.index(phrase) for phrase in phrases]
        assert places == sorted(places)
    assert caveats.warnings(results(comparison("w", times, busy=0.05, unread=0.2))) == []


def test_the_chart_draws_every_design_with_its_interval():
    times = {name: [n + 2, n + 2.1, n + 2.3] for n, name in enumerate([*STAGERS, "bindfs"])}
    drawn = ElementTree.fromstring(
        chart.chart(results(comparison("w", {**times, "local": [1] * 3})))
    )
    assert set(times) < set(drawn.itertext())
    dots = [(float(each.get("cx")), each.get("cy")) for each in drawn.findall("{*}circle")]
    whiskers = {line.get("y1"): line for line in drawn.findall("{*}line[@stroke-width]")}
    assert (len(dots), len(whiskers)) == (len(times) + 1, len(times))
    assert dots == sorted(dots)
    for x, y in dots[1:]:
        assert float(whiskers[y].get("x1")) < x < float(whiskers[y].get("x2"))


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({"fuse-cached": [1] * 3, "copy": [3] * 3}, "fuse-cached wins, 3.00x faster than copy."),
        ({"fuse": [1, 2, 3], "copy": [1.5, 2.5, 3]}, "fuse and copy are too close to call."),
        ({"fuse": [1, 1, 1], "copy": [1.2, 1.3, 1.4]}, "fuse and copy are too close to call."),
        ({"fuse": [1] * 5, "copy": [1.01] * 5}, "fuse and copy are level, within 5%."),
        ({"fuse": [1], "copy": [2]}, "fuse is ahead, 2.00x faster than copy, with too few samples"),
        ({"fuse-cached": [8], "fuse": [4], "copy": [2]}, "takes 4.00x the time of copy"),
        ({"fuse": [1] * 5, "copy": [1] * 5, "symlink": [2] * 5}, "within 5%. Beaten: symlink."),
        ({"local": [1], "bindfs": [1], "fuse": [2]}, "fuse takes 2.00x the time of no sandbox"),
        # copy stopped early, and then the machine slowed down.
        ({"fuse": [1] * 3 + [9] * 6, "copy": [2] * 3}, "fuse wins, 2.00x faster than copy."),
    ],
)
def test_verdicts(times, expected):
    assert expected in verdict.verdict(comparison("w", times))


def test_the_break_even_point_lies_between_a_loss_and_a_win():
    sweep = [
        comparison(
            "s", {"fuse": [ours] * 3, "symlink": [2] * 3}, inputs=inputs, fraction_read=share
        )
        for inputs, share, ours in [(100, 0.1, 4), (10_000, 0.1, 1), (100, 1, 8), (10_000, 1, 3)]
    ]
    (found,) = break_even.maps(sweep)
    assert found.break_even(0.1) == "wins above about 1,000 inputs"
    assert found.break_even(1) == "loses throughout"


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        ([[1, 1.9, 3], [1] * 3, [1] * 3], "wins with 1,000 to 10,000 inputs"),
        ([[4] * 3, [1, 1.9, 3], [1, 1.9, 3]], "loses with 100 inputs"),
        ([[4] * 3, [1, 2.1, 3], [1] * 3], "loses with 100 inputs; wins with 10,000 inputs"),
        ([[4] * 3, [1] * 3, [1, 2.1, 3]], "loses with 100 inputs; wins with 1,000 inputs"),
        ([[1]] * 3, "wins throughout, with too few samples to be sure"),
        ([[1, 1.9, 3]] * 3, "too close to call"),
    ],
)
def test_a_point_of_the_sweep_that_is_within_noise_neither_wins_nor_loses(ours, expected):
    sweep = [
        comparison("s", {"fuse": times, "symlink": [2] * 3}, inputs=inputs, fraction_read=1)
        for inputs, times in zip([100, 1_000, 10_000], ours, strict=True)
    ]
    (found,) = break_even.maps(sweep)
    assert found.break_even(1) == expected


def test_targets_are_judged_in_their_own_direction():
    times = {"fuse-cached": [1.1, 1.3, 1.4], "local": [1] * 3, "symlink": [13] * 3}
    rows = tables.targets(results(targets=targets.judge([comparison("compile", times)]))).rows
    assert [(row["measured"][:5], row["target"], row["result"]) for row in rows] == [
        ("10.0x", "at least 4x", "met"),
        ("1.30x", "at most 1.2x", "missed, within noise"),
        ("", "at least 2x", "not measured"),
        ("", "at most 1.3x", "not measured"),
    ]


def test_only_a_design_far_behind_gets_a_shorter_batch():
    pace = {"local": 0.001, "fuse-cached": 0.3, "symlink-reuse": 0.6, "fuse": 2, "symlink": 9}
    counts = spawn_counts(10, pace)
    assert list(counts.values()) == [10, 10, 10, 2, 1]
