import json
from pathlib import Path

import pytest

from spawnfs.base.errors import InputError
from spawnfs.checking.verdict import Unchecked
from tests.checking.reports.conftest import (
    CONFLICT,
    HOSTILE,
    INPUT,
    UNUSED,
    finding,
    prepared,
    verdict,
)

FILE = Path("known")
WRITE, CHECK = ("--write_baseline", FILE), ("--baseline", FILE, "--check")
HEADER = "spawnfs-baseline 1\n"
A, B = finding(), finding(output="b.o")
LINE_A, LINE_B = (f'undeclared-input "{name}.o" "a.h"\n' for name in "ab")


def test_the_file(conclude):
    found = [
        finding(INPUT, "out/b.o", "é b.h", 5),
        finding(INPUT, "out/a.o", "out/gen.h"),
        finding(CONFLICT, "out/a.o", "/tmp/x", other="out/b.o"),
    ]
    assert conclude(verdict(*found, build_dir="/p/out"), *WRITE).returncode == 0
    assert FILE.read_text() == HEADER + (
        'conflicting-output "$BUILD/a.o" "/tmp/x" "$BUILD/b.o"\n'
        'undeclared-input "$BUILD/a.o" "$BUILD/gen.h"\n'
        'undeclared-input "$BUILD/b.o" "é b.h"\n'
    )


def test_only_other_findings_count_and_are_shown(conclude):
    conclude(verdict(A), *WRITE)
    done = conclude(verdict(finding(line=99, advice="other words")), *CHECK)
    assert done.returncode == 0
    assert done.stderr == "spawnfs: no findings in 1 command; 1 known from the baseline\n"
    done = conclude(verdict(A, B), *CHECK, "--report", "r")
    assert done.returncode == 1 and "b.o reads" in done.stderr and "a.o" not in done.stderr
    assert [e["known"] for e in json.loads(Path("r").read_text())["findings"]] == [True, False]


def test_any_checkout_serves_any_other(conclude):
    def built(parent, build):
        top = f"{parent}/app"
        build = build.format(top=top)
        paths = [f"{top}/src/a.h", f"{build}/gen.h", f"{parent}/lib/b.h", "/tmp/x", f"{top}/c.h"]
        found = [finding(INPUT, f"{build}/a.o", each) for each in paths]
        return verdict(*found, top=top, build_dir=build, is_in_source=build.endswith("src"))

    layouts = ["{top}", "{top}/src", "{top}/build", "{top}/out/debug", "{top}-build", "/var/b"]
    for there in layouts:
        FILE.unlink(missing_ok=True)
        conclude(built("/home/u", there), *WRITE)
        before = FILE.read_text()
        assert "home" not in before
        for here in layouts:
            done = conclude(built("/tmp/ci/job", here), *CHECK, *WRITE)
            assert (done.returncode, FILE.read_text()) == (0, before), (there, here)


def test_a_generated_file_is_not_the_source_of_the_same_name(conclude):
    conclude(verdict(finding(INPUT, "b/a.o", "a.h"), build_dir="/p/b"), *WRITE)
    assert conclude(verdict(finding(INPUT, "b/a.o", "b/a.h"), build_dir="/p/b"), *CHECK).returncode


def test_two_parts_of_a_tree_share_a_baseline(conclude, tmp_path):
    def part(name):
        (tmp_path / name).mkdir()
        found = finding(INPUT, f"{name}/main.o", f"{name}/a.h", top=tmp_path)
        return verdict(found, top=str(tmp_path), build_dir=f"{tmp_path}/{name}", is_in_source=True)

    conclude(part("lib"), *WRITE)
    assert conclude(part("app"), *CHECK, *WRITE).returncode == 1
    assert '"app/main.o"' in FILE.read_text() and '"lib/main.o"' in FILE.read_text()


def test_any_name_comes_back(conclude):
    names = [HOSTILE, "#a", " a ", "a\rb", "a\u2028b", "\\", '" "', "$BUILD/a", "\ufeff", "\x85😀"]
    odd = verdict(*(finding(INPUT, each, each) for each in names))
    conclude(odd, *WRITE)
    assert len(FILE.read_text().splitlines()) == 2 + len(names)
    assert conclude(odd, *CHECK).returncode == 0


def test_what_is_mended_or_deleted_is_named_and_then_removed(conclude):
    conclude(verdict(A, B), *WRITE)
    done = conclude(verdict(clean=["a.o"]), *CHECK, "--report", "r")
    assert done.returncode == 0
    assert done.stderr.splitlines()[:3] == [
        "spawnfs: mended: 2 findings that the baseline had",
        "    undeclared-input: a.o: a.h",
        "    undeclared-input: b.o: a.h",
    ]
    mended = json.loads(Path("r").read_text())["mended"]
    assert mended[0] == {"kind": INPUT, "output": "/p/a.o", "path": "/p/a.h"}
    assert "2 removed as mended" in conclude(verdict(clean=["a.o"]), *WRITE).stderr
    assert INPUT not in FILE.read_text()


def test_what_a_build_cannot_judge_is_kept(conclude):
    race = finding(CONFLICT, other="b.o")
    for entry, later in [
        (A, verdict(other_outputs=["/p/a.o"])),
        (A, verdict(other_outputs=["/p/a.o"], unchecked=[Unchecked("/p/a.o", "why")])),
        (A, verdict(other_outputs=None)),
        (A, verdict(top="", other_outputs=None)),
        (finding(UNUSED), verdict(clean=["a.o"])),
        (race, verdict(clean=["a.o"], other_outputs=["/p/b.o"])),
        (race, verdict(clean=["a.o"], other_outputs=None)),
    ]:
        FILE.unlink(missing_ok=True)
        conclude(verdict(entry), *WRITE)
        before = FILE.read_text()
        said = conclude(later, *CHECK, *WRITE).stderr
        assert "mended:" not in said and "1 kept" in said
        assert FILE.read_text() == before
    assert "mended:" in conclude(verdict(clean=["a.o", "b.o"]), *CHECK).stderr


def test_an_unused_input_is_mended_once_it_is_looked_for(conclude):
    conclude(verdict(finding(UNUSED)), *WRITE)
    assert "mended:" in conclude(verdict(clean=["a.o"]), *CHECK, "--unused").stderr


def test_a_build_that_fails_changes_no_baseline(conclude):
    FILE.write_text(HEADER + LINE_A)
    done = conclude(verdict(B), *CHECK, *WRITE, code=130)
    assert (done.returncode, FILE.read_text()) == (130, HEADER + LINE_A)
    assert "no baseline is written" in done.stderr and "mended" not in done.stderr


def test_writing_excuses_nothing_in_the_same_run_and_keeps_comments(conclude):
    FILE.write_text(f"# Ours.\n{HEADER}# Harmless.\n{LINE_B}")
    assert conclude(verdict(A, B), *CHECK, *WRITE).returncode == 1
    assert FILE.read_text() == f'# Ours.\n{HEADER}build-dir "."\n{LINE_A}# Harmless.\n{LINE_B}'
    assert conclude(verdict(A, B), "--check", *WRITE).returncode == 1
    assert conclude(verdict(A, B), *CHECK).returncode == 0


def test_a_new_baseline_inherits_what_the_given_one_knows(conclude):
    FILE.write_text(HEADER + LINE_A)
    conclude(verdict(B, other_outputs=["/p/a.o"]), *CHECK, "--write_baseline", "next")
    assert Path("next").read_text().endswith(LINE_A + LINE_B)


def test_as_editors_save_it(conclude):
    text = HEADER + LINE_B + LINE_A
    for saved in [
        *(text.replace("\n", end) for end in ("\r\n", "\r", " \t\n", "\n\n")),
        f"\ufeff{text}",
        text.rstrip(),
        text.replace(" ", "\t") + LINE_A,
    ]:
        FILE.write_bytes(saved.encode())
        assert conclude(verdict(A, B), *CHECK).returncode == 0, saved


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}<<<<<<< HEAD\n{LINE_A}", "known:2: .*merge conflict"),
        (HEADER + LINE_A + LINE_B[:-2], "known:3: .*KIND"),
        (HEADER + LINE_A[:22], "known:2: .*KIND"),
        (HEADER + LINE_A.replace("a.h", r"\x"), "known:2: .*KIND"),
        (HEADER + LINE_A.replace("input", "inptu"), "known:2: unknown kind.*'undeclared-input'"),
        (HEADER + LINE_A.replace("a.h", "\udce9"), "known:2: .*UTF-8"),
        ("\x7fELF\0\1", "known:1: a baseline starts"),
        ('{\n "format": "spawnfs-make"}', "known:1: .*JSON report"),
        ("spawnfs-baseline 2\nanything", "known:1: .*version 2"),
        ("\n", "known:1: .*empty"),
    ],
)
def test_damage_is_refused_before_the_build(tmp_path, text, message):
    path, data = tmp_path / "known", text.encode(errors="surrogateescape")
    path.write_bytes(data)
    for option in ("--baseline", "--write_baseline"):
        with pytest.raises(InputError, match=message):
            prepared(option, path)
    assert path.read_bytes() == data


def test_a_missing_baseline_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"cannot read the baseline .*none: No such file"):
        prepared("--baseline", tmp_path / "none")
