"""With no options, each kernel gets the best that it has."""

import json
import sys

import pytest

from tests.support.kernels import FASTEST, FIRST_LINUX, is_before
from tests.support.narrow_hosts import CONTAINER

pytestmark = [pytest.mark.user, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]
COPY = ["run", "--json", "-i", "a", "-o", "b", "--", "sh", "-c", "test ! -e c && cp a b"]


def way_of_a_lone_command(project, **how):
    project.write({"a": "text", "c": ""})
    result = json.loads(project.cli(*COPY, **how).stdout)
    assert (result["status"], project.read("b")) == ("ok", "text")
    return result["strategy"], result["stager"]


def test_on_a_full_host(project):
    project.needs("fuse", "linux-sandbox")
    assert way_of_a_lone_command(project) == ("linux-sandbox", FASTEST)
    if FASTEST != "fuse-cached":
        assert "use Linux 5.11" in project.cli("run", "--stager=fuse-cached", "--", "true").stderr


def test_in_a_container(alone):
    backend = "processwrapper" if is_before(FIRST_LINUX["landlock-sandbox"]) else "landlock"
    assert way_of_a_lone_command(alone, prefix=CONTAINER) == (f"{backend}-sandbox", "copy-reuse")
