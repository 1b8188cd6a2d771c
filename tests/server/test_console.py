import json
import os
import shutil

import pytest
from helpers import on_disk
from playwright.sync_api import expect, sync_playwright
from served import olvido_serve

from olvido import Receipt

HOSTILE = '<img src=x onerror="window.ran=1"><b>bold</b>'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@pytest.fixture
def page():
    browser = os.environ.get("CHROMIUM") or next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not browser:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=browser, args=QUIET) as chromium:
        expect.set_options(timeout=60_000)
        yield chromium.new_page(viewport={"width": 1200, "height": 800})


def tab_to(page, selector):
    for _ in range(60):
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"{selector} cannot be reached by keyboard")


def enter(page, selector, text=""):
    tab_to(page, selector)
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def test_the_whole_erase_flow_by_keyboard(page, tmp_path):
    asked, faults = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", faults.append)
    with olvido_serve(tmp_path) as server:
        for text in ("I live in Oslo.", "I moved to Bergen.", HOSTILE, "I am allergic to vancorex and I keep bees."):
            [said] = server("add", user_id="ana", messages=text, session_id=HOSTILE)["items"]
        server("derive", user_id="ana", text="Allergies: vancorex.", sources=[said["id"]])
        page.goto(server.url)
        enter(page, "[name=token]", "wrong")
        enter(page, "[name=user]", "ana")
        expect(page.get_by_role("alert")).to_contain_text("token")
        tab_to(page, "[name=token]")
        page.keyboard.press("ControlOrMeta+a")
        enter(page, "[name=token]", server.token)
        expect(page.locator("#records")).to_contain_text(HOSTILE)
        assert page.locator("main img, main li b:text('bold')").count() == 0

        enter(page, "[name=query]", "where does she live?")
        expect(page.locator("#records li").first).to_contain_text("Bergen")
        enter(page, "#records button")
        expect(page.locator("#history li")).to_contain_text(["Oslo", "Bergen"])
        expect(page.locator("#sources")).to_contain_text("user message")

        enter(page, "[name=about]", "vancorex allergy")
        expect(page.locator("#matches li")).to_contain_text(["allergic to vancorex", "Allergies: vancorex."])
        enter(page, "[name=reference]", "T-1042")
        assert on_disk(tmp_path, "vancorex")
        tab_to(page, "[name=sure]")
        page.keyboard.press("Space")
        enter(page, ".danger")
        expect(page.locator("#facts")).to_contain_text("T-1042")
        expect(page.locator("#places tr").first).to_contain_text("erased")
        enter(page, "#verify")
        expect(page.locator("#verdict")).to_contain_text("Verified")
        with page.expect_download() as download:
            enter(page, "#download")
        assert Receipt.from_json(download.value.path().read_text()).verify(server.send("/v1/key").json()["public_key"])
        assert "vancorex" not in page.content()
        assert "I keep bees." in page.content()
        assert not on_disk(tmp_path, "vancorex")

        page.evaluate("window.print = () => { window.printed = true }; 0")
        enter(page, "#print")
        page.emulate_media(media="print")
        printed = page.locator("body").inner_text()
        assert "bees" not in printed
        assert json.loads(page.locator("#signed").inner_text())["signature"] in printed
    assert page.evaluate("[window.ran, window.printed, localStorage.length, document.cookie]") == [None, True, 0, ""]
    assert faults == []
    assert all(url.startswith(server.url) and "?" not in url for url in asked)
