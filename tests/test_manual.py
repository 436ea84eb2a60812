"""The manual as a whole. Each page's commands are tested beside the package that it is about."""

import re

from tests.support.host import CHECKOUT

MANUAL = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def leads_somewhere(link, start):
    path, _, anchor = link.partition("#")
    target = start.parent / path if path else start
    if not (target.exists() and anchor):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), re.M)
    return anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_every_link_leads_somewhere():
    links = [
        (link, page)
        for page in (*MANUAL, CHECKOUT / "CHANGELOG.md")
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    ]
    tops = [*(CHECKOUT / "spawnfs").iterdir(), CHECKOUT / "tests"]
    for source in (path for top in tops for path in top.resolve().rglob("*.py")):
        named = re.findall(r"\bdocs/[a-z-]+\.md(?:#[a-z-]+)?", source.read_text())
        links += [(link, MANUAL[0]) for link in named]
    assert len(links) > 50
    assert [(link, page.name) for link, page in links if not leads_somewhere(link, page)] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", MANUAL[0].read_text()))
    assert listed == {page.name for page in MANUAL[1:]}
