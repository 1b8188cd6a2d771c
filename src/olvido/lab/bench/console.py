"""How long the console's pages take to open in Chromium, on a store of many users, receipts and requests."""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from olvido.errors import OlvidoError
from olvido.extras import require
from olvido.lab.bench.parts import preset_named
from olvido.lab.bench.report import Report, make_report
from olvido.memory import Memory
from olvido.records import Progress
from olvido.server.tokens import SCOPES, Tokens

PRESETS = {"quick": 20, "cpu": 10_000}
"""Users, and as many receipts. A tenth of them have an open request."""
TIMES = 5
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
_OPEN = """async ([address, words]) => {
    const main = document.querySelector("main");
    const until = async (done) => { while (!done()) await new Promise(requestAnimationFrame); };
    const visit = async (to, before = main.firstChild) => {
        location.hash = to;
        await until(() => main.firstChild !== before);
    };
    await visit("#/none");
    let began = performance.now();
    await visit(address);
    if (words) {
        const list = main.querySelector(".list");
        main.querySelector("input").value = words;
        began = performance.now();
        main.querySelector("form").requestSubmit();
        await until(() => !list.isConnected);
    }
    if (!main.querySelector(".list li")) throw new Error(main.innerText);
    return performance.now() - began;
}"""


def _fill(memory: Memory, size: int, progress: Progress) -> dict[str, tuple[str, str]]:
    """Gives each page's address, and what to search for there."""
    users = [f"person-{number}" for number in range(size)]
    for number, user in enumerate(users):
        [said] = memory.add(f"I am at desk {number}. I like tea.", user_id=user, infer=False)
        if number % 10 == 0:
            request = memory.requests.open(kind="erasure", user_id=user, reference=f"T-{number}")
        receipt = memory.forget(user_id=user, ids=[said.clauses[0].id], scan=False, reference=f"T-{number}")
        progress("Filling", number + 1, size)
    return {
        "queue": ("#/requests", ""),
        "queue_search": ("#/requests?state=open", "T-10"),
        "request": (f"#/requests/{request.id}", ""),
        "people": ("#/people", ""),
        "people_search": ("#/people?all", "PERSON-0"),
        "person": (f"#/people/{memory.engine.store.keys.user_tag(users[0])}", ""),
        "receipts": ("#/receipts", ""),
        "receipts_filtered": ("#/receipts?outcome=erased&since=2020-01-01", ""),
        "receipts_search": ("#/receipts?", "T-1"),
        "receipt": (f"#/receipts/{receipt.id}", ""),
    }


@contextmanager
def _served(store: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "olvido", "serve", "--port", "0", "--store", str(store)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            if not (found := re.search(r"http\S+", next(server.stdout or iter(()), ""))):
                raise OlvidoError("The server did not start. Try `olvido serve`.")
            yield found[0]
        finally:
            server.terminate()


def run(preset: str, progress: Progress) -> Report:
    require("browser", "This benchmark")
    from playwright.sync_api import sync_playwright

    size, results = preset_named(PRESETS, preset), dict[str, float]()
    if not (program := shutil.which("chromium")):
        raise OlvidoError("This benchmark needs chromium on the PATH.")
    with tempfile.TemporaryDirectory(prefix="olvido-console-") as scratch, sync_playwright() as playwright:
        with Memory(store := Path(scratch) / "store") as memory:
            pages, sealed = _fill(memory, size, progress), memory.engine.store.sealed
            _, token = Tokens(memory.engine.store).create(SCOPES)
        with _served(store) as url, playwright.chromium.launch(executable_path=program, args=_QUIET) as browser:
            (page := browser.new_page()).goto(url)
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            page.get_by_role("heading", name="Requests").wait_for()
            for name, (address, words) in pages.items():
                # A search is remembered by its address, so each time has another.
                addresses = (f"{address}&n={n}" if words else address for n in range(TIMES))
                times = [page.evaluate(_OPEN, [each, words]) for each in addresses]
                results |= {f"{name}_ms": statistics.median(times), f"{name}_slowest_ms": max(times)}
    return make_report("console", {"preset": preset, "users": size, "sealed": sealed}, {"olvido": results})
