"""Which tests `make test-kernels` runs, and what an older kernel or an emulated one excuses."""

import os
import re
import sys

import pytest

SLOWNESS = int(os.environ.get("SPAWNFS_TEST_SLOWNESS", "1"))
"""By how much to stretch a wait that only a hang should outlast."""
FIRST_LINUX = {"fuse-cached": "5.11", "landlock-sandbox": "5.13"}

# Patterns for a test's id. A new test in one of these files is picked up, unless it is left out.
_LISTENER_AND_LANDLOCK = [
    "/tracing/test_tracers", "/ninja/test_(faults|restrictions|same_build)",
    "/make/test_(same_build|sub_makes).*(find_what|each_way|the_rest|a_blow|confine|install)",
    "/backends/test_landlock", r"/backends/test_backends.*\[landlock",
]  # fmt: skip
_FILESYSTEMS_AND_SANDBOXES = [
    "^tests/vfs/", "/execution/(backends|launcher|probing)/", "/sandboxfs/test_mappings",
    "/outputs/test_dropped", "/workers/test_sandboxing",
    "/test_(conformance|attributes|read_only_dirs)",
    "/ninja/test_replays.*(presence|lands|no_views)",
]  # fmt: skip
_LEFT_OUT = [
    # Stagers and strategies that ask nothing new of a kernel.
    r"^(?!.*/test_landlock).*\[(.*-)?(symlink|hardlink|copy|local|remote|dynamic)\b",
    # What stands in for another system, or is there to compare with.
    "mfusepy|macos|seatbelt|darwin|imitated|plain_directory|1.13 or later|newest",
    # Our own logic: messages, options, digests and bounds.
    "tmpdir_works|supplied_tmpdir|by_its_name|missing_interpreter|says_why",
    "hides_is_named|undeclared_program|before_anything_runs|not_drowned|one_line_names",
    "a_digest|ThatRemembers|level_off|costs_nothing",
    "same_build.*(manifest|bad_input|dry_runs|configured|wrapper|in_common|aside|a_failure)",
    "conformance.*(debug|node|planted|run_after|must_be|a_list|outputs_land|earlier|to_last)",
    "says_once|told_too|test_the_flag|stays_one_literal|a_python_is_found|part_of_the_key|is_serial",
    # What repeats a check through another door, or takes minutes to emulate.
    "pyfuse3-(lasting|verbatim)|test_mappings(?!.*(coherent|vanishes|open_file))|untrusted",
    "to all|pass_the_bound|large_slot|as_many_as_the_limit|what_another_deletes",
]  # fmt: skip


def markers_of(item):
    """A test elsewhere can carry the marks itself."""

    def matches(patterns):
        return re.search("|".join(patterns), item.nodeid)

    if matches(_LEFT_OUT):
        return []
    if matches(_LISTENER_AND_LANDLOCK):
        return ["architecture", "kernel"]
    return ["kernel"] if matches(_FILESYSTEMS_AND_SANDBOXES) else []


def is_before(version):
    ours, theirs = (re.findall(r"\d+", each)[:2] for each in (os.uname().release, version))
    return sys.platform == "linux" and [*map(int, ours)] < [*map(int, theirs)]


FASTEST = "fuse" if sys.platform != "linux" or is_before("5.11") else "fuse-cached"
"""The default stager, for a test that is about the sandbox around it."""


def require_linux(version, what):
    if is_before(version):
        pytest.skip(f"{what} needs Linux {version}")
