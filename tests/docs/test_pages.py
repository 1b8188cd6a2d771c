"""What the other pages show is what happens, and what they point to is there."""

import re
import shutil

import pytest
from manual import DOCS, ROOT, text_of, wrong_outputs

PAGES = sorted(path.name for path in DOCS.glob("*.md"))


@pytest.mark.parametrize("page", [page for page in PAGES if ">>> " in text_of(page) and page != "tutorial.md"])
def test_each_call_gives_the_output_shown(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OLVIDO_STORE", raising=False)
    assert not (report := wrong_outputs(page)), report


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "../README.md"])
def test_each_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", text_of(page)):
        path = (DOCS / page).parent / target if target else DOCS / page
        assert path.exists() and (not anchor or anchor in anchors(path)), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if f"(docs/{page})" not in text_of("../README.md")] == []


@pytest.mark.parametrize("page", ["architecture.md", "papers.md"])
def test_each_file_named_exists(page):
    paths = re.findall(r"`(\w[\w/]*(?:\.py|/))`", text_of(page))
    assert paths
    assert [path for path in paths if not ((ROOT / "src/olvido" / path).exists() or (ROOT / path).exists())] == []
