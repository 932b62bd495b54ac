"""Run the manual's examples, and check its links, its indexes and its generated page."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
MEASURED_PAGES = sorted((DOCS / "measured").glob("*.md"))
BLOCK = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "__main__"}
    for language, flags, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title := re.search(r'title="(.+)"', flags):
            Path(title[1]).write_text(code, encoding="utf-8")
        elif "skip" in flags:
            continue
        elif language == "python":
            exec(compile(code, str(page), "exec"), names)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("traitmap "):
                    cli(*shlex.split(line, comments=True)[1:], verbose=False)


def read_prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def list_links(page):
    """Return the resolved path and the anchor of each relative link."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page))
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, anchor in links]


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [*PAGES, *MEASURED_PAGES, ROOT / "CHANGELOG.md"],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_link_targets_exist(page):
    broken_links = [
        (path, anchor)
        for path, anchor in list_links(page)
        if not path.exists() or (anchor and anchor not in list_anchors(path))
    ]
    assert broken_links == []


@pytest.mark.parametrize(
    ("index_name", "pages"), [("index.md", PAGES[1:]), ("measured.md", MEASURED_PAGES)]
)
def test_index_links_every_page(index_name, pages):
    linked_paths = {path for path, _ in list_links(DOCS / index_name)}
    unlinked_pages = [page for page in pages if page.resolve() not in linked_paths]
    assert [page.name for page in unlinked_pages if page.name != index_name] == []


def test_api_page_is_current():
    expected = runpy.run_path(str(DOCS / "generate_api.py"))["generate_page"]()
    is_current = (DOCS / "api.md").read_text(encoding="utf-8") == expected
    assert is_current, "docs/api.md is outdated. Run `python docs/generate_api.py`."
