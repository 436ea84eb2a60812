"""The versions of other packages that an install may get."""

import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support.host import CHECKOUT


def requirements():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    listed = map(Requirement, [*project["dependencies"], *extras["macos"], *extras["remote"]])
    return {each.name: each for each in listed}


@pytest.mark.parametrize(
    ("name", "version"),
    [
        pytest.param("mfusepy", "3.0.0", id="mfusepy lists each directory as empty"),
        pytest.param("buildstream", "2.6.0", id="the engine does not start"),
        pytest.param("buildstream", "2.7.0", id="the engine shares no results with ours"),
        pytest.param("pyfuse3", "3.4.0", id="pyfuse3 keeps a lock of the real trio"),
        pytest.param("pyfuse3", "3.6.0", id="our loop has not been run in pyfuse3"),
    ],
)
def test_a_version_is_ruled_out(name, version):
    assert version not in requirements()[name].specifier


def test_the_floors_that_are_tested_are_those_that_users_get():
    command = [sys.executable, CHECKOUT / "scripts/floors", "dependencies", "macos", "remote"]
    pins = list(map(Requirement, subprocess.check_output(command, text=True).splitlines()))
    allowed = requirements()
    assert [pin.name for pin in pins] == list(allowed)
    for pin in pins:
        (floor,) = (each.version for each in allowed[pin.name].specifier if each.operator == ">=")
        assert (str(pin.specifier), pin.marker) == (f"=={floor}", allowed[pin.name].marker)
