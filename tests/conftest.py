"""Settings, selections and order for the whole suite.

- `slow`: `make test-fast` leaves it out. A test gets it from the mark, or from support/fast.py.
- `kernel`, `architecture`: `make test-kernels` runs it on x86-64, and on arm64. A test gets these
  from the marks, or from support/kernels.py.
- `user`: a suite that runs as root runs it again as `nobody`, unless it is also marked `root`.

`pytest --collect-only -q -m 'not slow'` lists the fast selection.
"""

import gc
import os
import shutil
import signal
import tempfile

import hypothesis
import pytest

from spawnfs.staging.removal import remove
from tests.support.fast import slow_ones
from tests.support.kernels import SLOWNESS, markers_of

pytest_plugins = ["tests.support.fixtures", "tests.support.manual", "tests.support.reapi.fixtures"]

_QUIET = {"deadline": None, "database": None, "suppress_health_check": list(hypothesis.HealthCheck)}
_FEW = 100 // SLOWNESS
hypothesis.settings.register_profile("quick", derandomize=True, max_examples=_FEW, **_QUIET)
hypothesis.settings.register_profile("long", derandomize=False, max_examples=10_000, **_QUIET)
hypothesis.settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: `make test-fast` leaves it out")
    config.option.loadscopereorder = False  # xdist would put its own order before `_turn`.
    _drop_the_callers_settings()
    # pytest would keep its last few temporary directories, and hypothesis would make its own.
    if not config.option.basetemp:
        holder = tempfile.mkdtemp(prefix="spawnfs-tests-")
        os.chmod(holder, 0o755)
        config.option.basetemp = f"{holder}/t"
        config.add_cleanup(lambda: remove(holder))
    storage = tempfile.mkdtemp(prefix="spawnfs-hypothesis-")
    hypothesis.configuration.set_hypothesis_home_dir(storage)
    config.add_cleanup(lambda: shutil.rmtree(storage, ignore_errors=True))


def _drop_the_callers_settings():
    """Tests compare modes and send signals. One that is about another umask sets it itself."""
    os.umask(0o022)
    # `make test` would make a sub-make of each Make that a test starts.
    for name in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKE_TERMOUT", "MAKE_TERMERR"):
        os.environ.pop(name, None)
    # `nohup` and `&` ignore these. Our commands would inherit that, but they inherit no handler.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in slow_ones(items):
        item.add_marker("slow")
    for item in items:
        for marker in markers_of(item):
            item.add_marker(marker)
        if "bazel" in item.path.name:  # Each worker would otherwise repeat the module's build.
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))
        if item.path.name == "test_deadlines.py":  # One worker sleeps, while the others compute.
            item.add_marker(pytest.mark.xdist_group("deadlines"))
    items.sort(key=_turn)


def _turn(item):
    """A long test that started last would leave the other workers idle."""
    if item.path.name == "test_ordinary_user.py":
        return 0
    return 1 if item.get_closest_marker("xdist_group") or item.path.parent.name == "tests" else 2


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk every test and module again.
