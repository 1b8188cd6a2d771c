"""The manual's pages, and running the sessions that they show."""

import doctest
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def text_of(page):
    return (DOCS / page).read_text(encoding="utf-8")


def wrong_outputs(page):
    """Run a page's `>>>` lines as one session, in the current folder. Returns doctest's report of what differed."""
    # A blank line in place of each fence ends the expected output, and keeps the line numbers.
    session = re.sub(r"^```.*", "", text_of(page), flags=re.MULTILINE)
    test, report = doctest.DocTestParser().get_doctest(session, {}, page, page, 0), []
    assert test.examples
    doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(test, out=report.append)
    return "".join(report)
