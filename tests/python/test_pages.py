import re

from support import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("pages/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_links_lead_somewhere():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_python_blocks_run():
    found = [block for page in PAGES for block in blocks(page, "python")]
    assert found
    for block in found:
        exec(block, {})
