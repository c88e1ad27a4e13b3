"""Every link among the docs leads to a page and a heading, and every page can be reached."""

import re

from support.sites import ROOT

PAGES = {
    page: re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
}
LINKS = [
    (page, (page.parent / file).resolve() if file else page, anchor)
    for page, text in PAGES.items()
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text)
]


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", PAGES[page], re.M)
    }


def test_each_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in LINKS
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_names_each_page():
    assert set(ROOT.glob("docs/*.md")) - {target for page, target, _ in LINKS if page.name == "README.md"} == set()
