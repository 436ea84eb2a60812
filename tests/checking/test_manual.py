"""The commands of docs/checking.md, as they are written there."""

import re

from tests.support.host import CHECKOUT


def test_the_way_to_a_gate(typed, project):
    project.write({"Makefile": "copy: ; cp a.c copy\n", "a.c": ""})
    page = (CHECKOUT / "docs/checking.md").read_text().partition("## Options")[0]
    done = typed(re.findall(r"^(?:      - run: )?(spawnfs make .*)", page, re.MULTILINE))
    assert "undeclared-input: copy reads a.c" in done.stderr
    assert done.stderr.endswith("no findings in 1 command; 1 known from the baseline\n")
    assert '"2.1.0"' in project.read("findings.sarif")
