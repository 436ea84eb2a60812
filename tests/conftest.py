import os
import shutil
import tempfile

import hypothesis
import pytest

from spawnfs.staging.removal import remove
from tests.support.kernels import SLOWNESS, markers_of

pytest_plugins = ["tests.support.fixtures", "tests.support.reapi.fixtures"]

_QUIET = {"deadline": None, "database": None, "suppress_health_check": list(hypothesis.HealthCheck)}
_FEW = 100 // SLOWNESS
hypothesis.settings.register_profile("quick", derandomize=True, max_examples=_FEW, **_QUIET)
hypothesis.settings.register_profile("long", derandomize=False, max_examples=10_000, **_QUIET)
hypothesis.settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_configure(config):
    # pytest would keep its last few temporary directories, and hypothesis would make its own.
    if not config.option.basetemp:
        holder = tempfile.mkdtemp(prefix="spawnfs-tests-")
        os.chmod(holder, 0o755)
        config.option.basetemp = f"{holder}/t"
        config.add_cleanup(lambda: remove(holder))
    storage = tempfile.mkdtemp(prefix="spawnfs-hypothesis-")
    hypothesis.configuration.set_hypothesis_home_dir(storage)
    config.add_cleanup(lambda: shutil.rmtree(storage, ignore_errors=True))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for marker in markers_of(item):
            item.add_marker(marker)
        if "bazel" in item.path.name:  # Each worker would otherwise repeat the module's build.
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))
    # Each of these is a whole suite. Started last, it would leave the other workers idle.
    items.sort(key=lambda item: item.path.name != "test_ordinary_user.py")
