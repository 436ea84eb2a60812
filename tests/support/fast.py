"""Which tests `make test-fast` leaves out. Any other test is in, with no entry here."""

import collections
import re

# Patterns for a test's id. A single test can carry `@pytest.mark.slow` instead.
_SLOW = [
    # They run other people's build tools, or install or measure spawnfs.
    r"/test_(bazel\w*|buildgrid|please|real_workers)\.py",
    r"/ninja/test_(advice|generators|headers)\.py",
    r"^tests/bench/(?!test_(reports|sampling)\.py)",
    # They wait for real timeouts, or kill or restart a daemon or a server.
    r"/test_(deadlines|faults|first_client|negative_entries|serve|access)\.py",
    # They try many random builds.
    r"/test_(bystanders|freshness|random_builds)\.py",
    # It runs the suite again.
    r"/test_ordinary_user\.py",
]
_DEFAULTS = {"fuse-cached", "--stager=fuse-cached", "linux-sandbox", "sandboxed"}


def slow_ones(items):
    """Those listed above, and all cases but one of each test that has a directory or a home.

    The case that stays is the first of those that name the default stager and backend.
    """
    slow, cases = [], collections.defaultdict(list)
    for item in items:
        if item.get_closest_marker("slow") or re.search("|".join(_SLOW), item.nodeid):
            slow.append(item)
        elif hasattr(item, "callspec") and "tmp_path_factory" in item.fixturenames:
            cases[item.parent, item.originalname].append(item)
    for alike in cases.values():
        alike.remove(max(alike, key=_defaults_named))
        slow += alike
    return slow


def _defaults_named(item):
    return sum(
        isinstance(each, str) and each in _DEFAULTS for each in item.callspec.params.values()
    )
