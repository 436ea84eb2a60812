"""`spawnfs ninja` on hosts that cannot mount a view."""

import os
import shutil

import pytest

from spawnfs.execution.backends.landlock import LandlockSandbox
from tests.narrow_hosts import CONTAINER, NO_FUSE, denying
from tests.ninja import test_drop_in as drop_in
from tests.ninja import test_findings as findings
from tests.ninja import test_generators as generators
from tests.ninja.test_findings import ORDER, OUTPUT


@pytest.fixture
def narrow(tree):
    tree.project.needs(backend="landlock-sandbox")
    tree.prefix = CONTAINER
    return tree


@pytest.mark.parametrize(
    ("scenario", "arguments"),
    [
        (findings.test_an_order_only_input_that_is_read_is_undeclared, ()),
        (findings.test_an_edge_that_comes_too_early_is_tried_again, ()),
        (findings.test_an_edge_waits_for_a_maker_that_is_running, ()),
        (findings.test_a_header_that_another_of_its_name_stands_in_for, (False,)),
        (findings.test_no_output_stays_made_from_a_stale_unordered_input, ()),
        (findings.test_odd_names_stay_text, ()),
        (drop_in.test_each_goes_on_from_the_other, ()),
        (drop_in.test_no_source_is_harmed_yet_litter_stays_fresh, (".",)),
        (drop_in.test_litter_that_plain_ninja_left_is_replaced, ()),
        (drop_in.test_the_host_is_readable_and_not_writable, ()),
        (drop_in.test_the_console_and_chores, ()),
        (drop_in.test_a_wrapper_script_a_home_in_the_project_and_a_fixed_name_in_tmp, None),
        (generators.test_libpng, ()),
    ],
    ids=lambda each: getattr(each, "__name__", "")[5:],
)
def test_as_in_views(narrow, request, scenario, arguments):
    if arguments is None:
        scenario(request.getfixturevalue("alone"), narrow)
    else:
        scenario(narrow, *arguments)


@pytest.mark.user
@pytest.mark.parametrize(
    "prefix",
    [CONTAINER, NO_FUSE, denying("mounting"), [*CONTAINER, *denying("landlock")]],
    ids=["container", "no FUSE", "Ubuntu", "no Landlock"],
)
def test_each_kind_is_found_on_each_host(narrow, prefix):
    narrow.prefix = prefix
    findings.test_one_run_shows_each_kind_once_and_builds_all(narrow, "execroot/build")
    (narrow.build / "gen").unlink()
    said = narrow.ours("--check", "gen").stderr
    assert said.count("running commands in place") == 1
    assert ("can write to the host" in said) == prefix[-1].endswith("landlock")


def test_a_command_finds_what_it_would_under_ninja(narrow):
    narrow.prefix = denying("mounting")
    drop_in.test_a_command_finds_what_it_would_under_ninja(narrow)


@pytest.mark.user
def test_no_call_harms_a_source(narrow):
    narrow.write({"a": "mine", "d/b": "mine"})
    before = [(narrow.root / name).stat() for name in ("a", "d/b")]
    harms = [
        "echo >../a", "truncate -s0 ../a", "chmod 0 ../a", "touch ../a", "rm ../a", "mv ../a x",
        "mv ../d x", "touch n; mv n ../a", "ln -sf n ../a", "ln -s ../a l; echo >l",
        "ln ../d/b h; echo >h", "(cd ../d; echo >/proc/self/cwd/b)", "echo 3<../a >/dev/fd/3",
        "node -e 'fs.writeFileSync(\"../a\", \"\")'", "find ../d -delete", "sed -i d ../a",
    ]  # fmt: skip
    harmless = "ln -s ../a k && touch -h k && rm k h l && mkdir ../new && touch ../new/f && "
    harmless += "mv ../new ../newer && echo >../newer/f"
    narrow.edges({"o:": f"{'; '.join(harms)}; {harmless} && touch o"})
    assert (OUTPUT, "o", "../newer/f") in narrow.ours().findings
    after = [(narrow.root / name).stat() for name in ("a", "d/b")]
    assert [(s[:3], s.st_size, s.st_mtime_ns) for s in after] == [
        (s[:3], s.st_size, s.st_mtime_ns) for s in before
    ]


def test_an_input_that_is_rewritten_under_its_reader_is_read_again(narrow):
    wait = "until test -e ../{}; do sleep 0.01; done".format
    narrow.write({"build/gen": "old"})
    narrow.edges(
        {
            "o:": f"cat gen > o; touch ../was-read; {wait('was-made')}",
            "gen:": f"{wait('was-read')}; printf new > gen; touch ../was-made",
        }
    )
    assert (ORDER, "o", "gen") in narrow.ours("-j2").findings
    assert narrow.read("o") == "new"


@pytest.mark.parametrize(
    ("command", "targets"), [("test -e gen", ["gen", "o"]), ("cat g* || :", ["o", "gen"])]
)
def test_what_only_a_view_could_decide_does_not_pass(narrow, command, targets):
    narrow.edges({"gen:": "touch gen", "o:": f"{command}; touch o"})
    if targets[0] == "gen":
        narrow.plain("gen")
    else:
        narrow.edges({"o:": f"{command}; touch o", "gen:": "sleep 0.1; touch gen"})
    done = narrow.ours("--check", "-j2", *targets, code=1)
    assert (done.findings, "cannot tell whether build/o needs" in done.stderr) == ([], True)
    (narrow.build / "o").unlink()
    narrow.ours("--check", "--ignore=o")


@pytest.mark.user
def test_a_program_that_cannot_be_watched_does_not_pass(narrow):
    if os.geteuid() == 0:
        pytest.skip("root can look into any process")
    shutil.copy("/bin/cat", narrow.root / "cat")
    (narrow.root / "cat").chmod(0o111)
    narrow.write({"secret": "s"})
    narrow.edges({"o: ../cat": "../cat ../secret > o"})
    narrow.prefix = denying("namespaces")
    assert "build/o is not checked" in narrow.ours("--check", code=1).stderr


def test_a_blocked_network_is_blocked(narrow, port):
    if LandlockSandbox().abi < 4:
        pytest.skip("needs Landlock ABI 4")
    narrow.edges({"o:": f"bash -c ': >/dev/tcp/127.0.0.1/{port}' && touch o"})
    narrow.ours("--nosandbox_default_allow_network", code=1)
    narrow.ours()


@pytest.mark.user
@pytest.mark.parametrize("prefix", [CONTAINER, NO_FUSE], ids=["container", "no FUSE"])
def test_a_host_that_cannot_watch_builds_aloud_and_passes_no_check(narrow, prefix):
    narrow.edges({"o:": "touch o"})
    start = {"env": narrow.env, "prefix": [*prefix, *denying("seccomp")]}
    for flag in ("--check", "--report=report.json"):
        done = narrow.project.cli("ninja", "-C", "build", flag, **start)
        assert (done.returncode, (narrow.build / "o").exists()) == (125, False)
        assert "nothing can be checked" in done.stderr
    done = narrow.project.cli("ninja", "-C", "build", **start)
    assert (done.returncode, (narrow.build / "o").exists()) == (0, True)
    assert "plain Ninja, with no sandbox" in done.stderr


def test_a_bad_option_is_no_reason_to_do_without_views(tree, host):
    tree.edges({"o:": "touch o"})
    pair = f"--sandbox_add_mount_pair={host}:/no/such/place"
    done = tree.project.cli("ninja", "-C", "build", pair, env=tree.env)
    assert (done.returncode, "/no/such" in done.stderr) == (125, True)
    assert "in place" not in done.stderr
