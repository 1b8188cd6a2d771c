"""A served store of 20 people, and Chromium.

With CONSOLE_DATA naming the benchmarks' folder, each of them has a public history too. With CONSOLE_SHOTS naming a
folder, every page that a test looks at is saved there, wide and narrow.
"""

import json
import os
import shutil
from datetime import date, timedelta
from itertools import chain, islice
from pathlib import Path

import pytest
from officer import AXE, HOSTILE, ROOT, Officer
from playwright.sync_api import expect, sync_playwright
from served import olvido_serve

from olvido import Memory
from olvido.lab.bench.recall.histories import beam, locomo

PEOPLE = """hattie.lowe@example.com wendell-k Ximena_R tarek.haddad flat-4b anders.lind bo-berg cyra-n dov-amsel
    edith.oyelaran farid-m gwen-pryce hiro-tan isolde-f jonas-weil kemi-ade luz-ortega mattis-k nell-garvey
    oskar-vik""".split()
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


def rows():
    chats = (sorted((ROOT / "data/erasure" / part).glob("*.json")) for part in ("development", "held-out"))
    for person, path in zip(PEOPLE, chain(*chats), strict=False):
        for number, session in enumerate(json.loads(path.read_text("utf-8"))["sessions"]):
            where = {"user_id": person, "session_id": f"chat-{number}", "at": session["at"]}
            yield from (where | turn for turn in session["turns"])
    if folder := os.environ.get("CONSOLE_DATA"):
        histories = islice(chain(beam(Path(folder)), locomo(Path(folder))), 4, None)
        for person, history in zip(PEOPLE, histories, strict=False):
            for turn in history.turns:
                where = {"user_id": person, "session_id": turn.session, "at": turn.at.isoformat()}
                yield where | {"role": turn.role, "name": turn.name, "content": turn.text}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    (chats := tmp_path_factory.mktemp("chats") / "chats.jsonl").write_text("\n".join(map(json.dumps, rows())))
    with Memory(folder / "store") as memory:
        memory.import_file(chats, infer=False)
        for text in ("I live in Leeds.", "i just moved to york", "I am allergic to sesame.", "I work as a pharmacist."):
            memory.add(text, user_id="tarek.haddad", session_id="lately")
        memory.consolidate(user_id="tarek.haddad")
        memory.add(HOSTILE, user_id=HOSTILE, session_id=HOSTILE, metadata={HOSTILE: HOSTILE})
        memory.add("saw Doreen Pask at the chemist, she looked well", user_id="bo-berg", infer=False)
        for reference, days in (("OLD-2", 27), ("OLD-1", 40), ("OLD-3", 3)):
            received = date.today() - timedelta(days)
            memory.requests.open(kind="access", user_id="oskar-vik", reference=reference, received=received)
    with olvido_serve(folder) as served:
        yield served


@pytest.fixture(scope="session")
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    browser = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not (browser and AXE.exists()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium or axe-core is missing: see `make test-desk`.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=browser, args=QUIET) as launched:
        expect.set_options(timeout=60_000)
        yield launched


@pytest.fixture
def signed_in(chromium):
    """Makes an officer. No page may fail, call elsewhere, or have anything personal in its address."""
    officers = []

    def sign_in(server, token=None, **options):
        officers.append(officer := Officer(chromium.new_context(**options).new_page(), server))
        officer.page.goto(server.url)
        officer.type("Token", token or server.token, enter=True)
        return officer

    yield sign_in
    for officer in officers:
        officer.leave()
