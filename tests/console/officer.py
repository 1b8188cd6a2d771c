"""Someone at the console who uses only the keyboard, and finds things by the words on the page."""

import os
import re
from pathlib import Path

from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]
AXE = ROOT / ".tools-axe/node_modules/axe-core/axe.min.js"
HOSTILE = '<img src=x onerror="window.ran=1"><b>bold</b> ' + "w" * 90
_IMPERSONAL = re.compile(
    r"(?:[0-9a-f]{32}|\d{4}-\d\d-\d\d|%2C|[#/?&=1]|requests?|new|people|person|mentioned|receipts|job|conversations?"
    r"|facts|history|derived|held|everything|export|erased?|restrict|ids|state|closed|outcome|since|until|pending)*"
)
_SERIOUS = """async () => (await axe.run()).violations.filter((found) => ["serious", "critical"].includes(found.impact))
    .map((found) => `${found.id}: ${found.nodes[0].html}`)"""


class Officer:
    def __init__(self, page, server):
        self.page, self.server, self.faults, self.asked, self.visited = page, server, [], [], []
        page.on("pageerror", self.faults.append)
        page.on("console", lambda said: "Content Security" in said.text and self.faults.append(said.text))
        page.on("request", lambda request: self.asked.append(request.url))
        page.on("framenavigated", lambda frame: self.visited.append(frame.url))

    @property
    def scope(self):
        dialog = self.page.get_by_role("dialog")
        return dialog if dialog.count() else self.page

    def settle(self):
        expect(self.page.locator("main[inert], [aria-busy], progress")).to_have_count(0)

    def reach(self, target):
        """Tab must stop at it. A long way there is skipped, but never the last step."""
        self.settle()
        expect(target).to_be_visible()
        target.focus()
        self.page.keyboard.press("Shift+Tab")
        for _ in range(5):
            self.page.keyboard.press("Tab")
            if target.evaluate("node => node === document.activeElement"):
                return
        raise AssertionError(f"{target} cannot be reached by keyboard")

    def press(self, name, within=None):
        self.settle()
        where = within or self.scope
        self.reach(where.get_by_role("button", name=name).or_(where.get_by_role("link", name=name)).first)
        self.page.keyboard.press("Enter")
        self.page.wait_for_timeout(30)
        self.settle()

    def type(self, label, text, enter=False):
        self.settle()
        self.reach(self.scope.get_by_label(label).first)
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(text)
        if enter:
            self.page.keyboard.press("Enter")
            self.settle()

    def tick(self, label, within=None, on=True):
        self.reach(box := (within or self.scope).get_by_role("checkbox", name=label).first)
        expect(box).to_be_checked(checked=not on)
        self.page.keyboard.press("Space")

    def choose(self, label):
        wanted = self.scope.get_by_role("radio", name=label)
        self.reach(self.scope.locator("[type=radio]:checked"))
        while not wanted.is_checked():
            self.page.keyboard.press("ArrowDown")

    def download(self, name):
        with self.page.expect_download() as download:
            self.press(name)
        return download.value.path().read_text("utf-8")

    def sees(self, *texts):
        for text in texts:
            expect(self.page.locator("body")).to_contain_text(text)

    def open_request(self, kind, user_id, reference, wording):
        self.press("Requests")
        self.press("New request")
        self.choose(kind)
        self.type("Their user id", user_id) if user_id else self.tick("They are not a user")
        self.type("What they wrote", wording)
        self.type("Ticket", reference, enter=True)

    def close_request(self, reference):
        self.press("Requests")
        self.press(reference)
        self.press("Close the request")
        self.look("close")
        self.press("Close the request")
        self.sees("Closed: answered")
        return self.server("requests/show", reference=reference)

    def look(self, name):
        """At both widths it must pass axe-core, and fit with no scrolling sideways."""
        self.settle()
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text("utf-8"))
        for width, height in ((360, 740), (1200, 800)):
            self.page.set_viewport_size({"width": width, "height": height})
            if folder := os.environ.get("CONSOLE_SHOTS"):
                whole = (
                    not self.page.get_by_role("dialog").count()
                    and self.page.evaluate("document.body.offsetHeight") < 9000
                )
                self.page.screenshot(path=Path(folder) / f"{name}-{width}.png", full_page=whole, caret="initial")
            assert not (found := self.page.evaluate(_SERIOUS)), f"{name}: {found}"
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width, name

    def leave(self):
        left = self.page.evaluate("[window.ran, localStorage.length, document.cookie, history.state]")
        self.page.context.close()
        assert (self.faults, left) == ([], [None, 0, "", None])
        assert [
            url for url in self.asked if not url.removeprefix("blob:").startswith(self.server.url) or "?" in url
        ] == []
        assert [url for url in self.visited if not _IMPERSONAL.fullmatch(url.removeprefix(self.server.url))] == []
