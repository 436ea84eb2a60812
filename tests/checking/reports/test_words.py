from spawnfs.checking.verdict import Finding, Location, Verdict
from tests.checking.reports.conftest import (
    CONFLICT,
    HOSTILE,
    INPUT,
    ORDER,
    OUTPUT,
    UNUSED,
    finding,
    verdict,
)


def headings(done):
    return [line.split(": ")[1] for line in done.stderr.splitlines()[:-1] if line[0] != " "]


def test_one_finding(conclude):
    assert conclude(verdict(finding(line=12))).stderr == (
        "spawnfs: undeclared-input: a.o reads a.h, yet an edit there would not rebuild it\n"
        "  at Makefile:12\n"
        "  To mend it, declare it.\n"
        "spawnfs: 1 finding in 1 command\n"
    )


def test_a_rule_that_lacks_its_headers_is_one_thing_to_mend(conclude):
    found = [finding(INPUT, f"{n:02}.o", f"{h}.h", 7) for n in range(40) for h in "abcde"]
    lines = conclude(verdict(*found)).stderr.splitlines()
    assert lines[:2] == [
        "spawnfs: undeclared-input: 40 outputs read 5 files, yet an edit there would not rebuild"
        " them",
        "    00.o: a.h, b.h, c.h, and 2 more",
    ]
    assert lines[9:] == [
        "    … and 32 more; --report lists them all",
        "  at Makefile:7",
        "  To mend it, declare them.",
        "spawnfs: 200 findings in 40 commands",
    ]


def test_another_cause_or_advice_is_another_thing(conclude):
    found = [finding(), finding(output="b.o", line=2), finding(output="c.o", advice="use ${X}")]
    done = conclude(verdict(*found))
    assert headings(done) == [INPUT] * 3
    assert "To mend it, use ${X}." in done.stderr


def test_a_step_that_lies_apart_from_its_cause_shows_both(conclude):
    a, b = (finding(output=o, line=n, cause=Location("/p/rules", 2)) for n, o in enumerate("ab", 8))
    assert "at Makefile:8, with its cause at rules:2\n" in conclude(verdict(a)).stderr
    assert "    b (Makefile:9): a.h\n  at rules:2\n" in conclude(verdict(a, b)).stderr


def test_findings_with_no_place_are_told_by_step(conclude):
    found = [Finding(INPUT, f"/p/{output}", f"/p/{path}") for output, path in ("ax", "ay", "bx")]
    done = conclude(Verdict(found, checked=2))
    assert "a reads these 2 files, yet an edit there would not rebuild it\n    x\n" in done.stderr
    assert headings(done) == [INPUT] * 2
    assert "  at " not in done.stderr


def test_stale_outputs_and_races_come_first(conclude):
    order = [INPUT, ORDER, CONFLICT, OUTPUT, UNUSED]
    found = [finding(kind, line=n, other="b.o") for n, kind in enumerate(reversed(order), 1)]
    done = conclude(verdict(*found))
    assert headings(done) == order
    assert "needs a.h (made with b.o)," in done.stderr
    assert "writes a.h (as the one for b.o does)," in done.stderr


def test_no_name_reaches_the_terminal_as_a_control_character(conclude):
    place = Location(f"/p/{HOSTILE}", 1)
    odd = finding(CONFLICT, HOSTILE, HOSTILE, other=HOSTILE, advice=HOSTILE, location=place)
    lines = conclude(verdict(odd)).stderr.split("\n")
    assert len(lines) == 5 and all(map(str.isprintable, lines))
