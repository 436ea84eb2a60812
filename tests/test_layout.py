"""The source has small rooms, which `tests/` mirrors, `make test-fast` reaches, and docs name."""

import re
import subprocess
import sys

from tests.support.host import CHECKOUT

SOURCE, TESTS = CHECKOUT / "spawnfs", CHECKOUT / "tests"
CROWDED = 20
SMALL = 6
"""The most modules that a subpackage can have, and yet leave its tests in its parent's folder."""


def folders(root, *patterns):
    return {str(path.parent.relative_to(root)) for each in patterns for path in root.glob(each)}


def packages_that_need_tests():
    """A package three levels down is tested with its parent, and so is each part of `bench`."""
    inner = folders(SOURCE, "*/*/__init__.py") - folders(SOURCE, "bench/*/__init__.py")
    large = {name for name in inner if len(list((SOURCE / name).glob("[!_]*.py"))) > SMALL}
    return folders(SOURCE, "*/__init__.py") | large


def test_each_folder_of_tests_mirrors_a_package():
    mirrors = folders(TESTS, "**/test_*.py")
    assert [name for name in mirrors if not (SOURCE / name / "__init__.py").exists()] == []


def test_each_package_has_a_fast_test():
    """In the folder that mirrors it, or in a file that is named after it."""
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--collect-only", "-qq"]
    listed = subprocess.check_output([*command, "-m", "not slow"], cwd=CHECKOUT, text=True)
    files = [line.partition(":")[0] for line in listed.splitlines()]
    places = [file.replace("/test_", "/").removesuffix(".py") + "/" for file in files]
    packages = packages_that_need_tests()
    assert {"vfs", "vfs/cached"} <= packages
    assert [p for p in packages if not any(at.startswith(f"tests/{p}/") for at in places)] == []


def test_the_architecture_names_only_files_that_exist():
    text = (CHECKOUT / "docs/architecture.md").read_text()
    named = set(re.findall(r"`((?:spawnfs|vfs|daemon|staging|execution|bench)/[\w./]*)`", text))
    assert {"spawnfs/checking/judge.py", "vfs/cached/slot.py"} <= named
    assert [path for path in named if not (CHECKOUT / path).exists()] == []


def test_no_folder_of_source_is_crowded():
    packages = {path.parent for top in SOURCE.iterdir() for path in top.resolve().rglob("*.py")}
    assert CHECKOUT / "staging/outputs" in packages
    assert [each for each in packages if len(list(each.glob("[!_]*.py"))) > CROWDED] == []
