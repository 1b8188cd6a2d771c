"""Finding one's way, and what happens when things go wrong."""

import json
import subprocess
import sys

import pytest
from officer import HOSTILE
from playwright.sync_api import expect

from olvido import Checkpoint, Memory

pytestmark = pytest.mark.desk


def test_it_opens_on_the_queue_and_survives_a_reload_and_the_back_button(signed_in, server):
    officer = signed_in(server)
    page = officer.page
    expect(page.get_by_role("listitem").filter(has_text="OLD-")).to_contain_text(["overdue", "OLD-2", "OLD-3"])
    officer.look("queue")
    officer.press("People")
    officer.look("people")
    officer.type("Find by user id", "tarek", enter=True)
    officer.press("tarek.haddad")
    officer.sees("I am allergic to sesame.")
    officer.look("person")
    officer.press("Summaries", page.get_by_role("navigation"))
    officer.look("summaries")
    officer.press("Conversations", page.get_by_role("navigation"))
    officer.look("conversations")
    officer.press("messages", page.get_by_role("listitem").filter(has_text="help with my resume"))
    page.reload()
    officer.sees("I ran the refrigerated lanes")
    officer.press("Hold", page.locator(".tools"))
    officer.sees("Tick at least one")
    officer.tick("87,500")
    officer.press("Hold", page.locator(".tools"))
    officer.sees("1 record now under legal hold.")
    officer.look("conversation")
    assert [
        "87,500" in each["text"] for each in server("person/records", user_id="tarek.haddad", show="held")["items"]
    ] == [True]
    for words in ("help with my resume", "Find a summary", "Profile", "Find by user id"):
        page.go_back()
        officer.sees(words)
    officer.press("Sign out")
    page.reload()
    officer.look("sign-in")
    assert (page.evaluate("sessionStorage.length"), page.title()) == (0, "Sign in · Olvido")


def test_stored_text_stays_text_in_the_dark_too(signed_in, server):
    officer = signed_in(server, color_scheme="dark")
    officer.open_request("Erasure", HOSTILE, "<i>T-7</i>", HOSTILE)
    for name in ("See what is held", "Conversations", "1 message", "Erase this whole conversation", "Continue"):
        officer.press(name, officer.page.get_by_role("navigation") if name == "Conversations" else None)
        officer.sees(HOSTILE)
        assert officer.page.locator("img, i, b:text('bold')").count() == 0
    officer.press("Cancel")
    officer.look("dark")


def test_a_preview_that_is_out_of_date_erases_nothing(signed_in, server):
    officer = signed_in(server)
    officer.open_request("Erasure", "nell-garvey", "T-8", "wipe it")
    officer.press("Erase everything")
    officer.press("Continue")
    server("add", user_id="nell-garvey", messages="one more thing", infer=False)
    officer.press("Erase for good")
    officer.sees("has changed since this preview")
    assert server("receipts", reference="T-8")["items"] == [] and server.texts("nell-garvey")
    officer.press("Cancel")
    officer.press("Continue")
    officer.press("Erase for good")
    officer.sees("What was found has been erased.")


def test_a_receipt_that_is_pending_is_found_and_finished(signed_in, server):
    with Memory(server.store) as memory:
        memory.register_url("billing", "http://127.0.0.1:9/", timeout=0.1)
        memory.forget(user_id="mattis-k", everything=True, reference="T-9")
    try:
        officer = signed_in(server)
        officer.press("Receipts")
        officer.look("receipts")
        officer.type("Ticket", "T-99", enter=True)
        officer.sees("No receipt fits.")
        officer.page.get_by_label("Outcome").select_option("pending")
        officer.type("Ticket", "T-9", enter=True)
        assert Checkpoint.from_text(officer.download("Download a checkpoint")).size
        officer.press("UTC")
        officer.sees("billing", "Not done yet")
        officer.look("pending")
    finally:
        with Memory(server.store) as memory:
            memory.unregister("billing")
    officer.press("Try now")
    officer.sees("What was found has been erased.", "An earlier receipt")


def test_errors_say_what_to_do(signed_in, server):
    officer = signed_in(server, "olv_wrong")
    officer.sees("Ask whoever runs this server for a new one")
    officer.look("wrong-token")
    officer.type("Token", server.new_token(["write"]), enter=True)
    officer.sees("may not read")
    officer.type("Token", server.token, enter=True)
    officer.sees("OLD-1")
    officer.page.context.set_offline(True)
    officer.press("People")
    officer.sees("could not be reached")
    officer.look("offline")
    officer.page.context.set_offline(False)
    officer.press("Try again")
    officer.sees("oskar-vik")
    officer.page.goto(f"{server.url}/#/people/{'0' * 32}")
    officer.sees("They may have been erased.")


def test_axe_finds_a_fault_when_there_is_one(signed_in, server):
    officer = signed_in(server)
    officer.sees("OLD-1")
    officer.page.evaluate("document.querySelector('main').append(document.createElement('input'))")
    with pytest.raises(AssertionError, match="label"):
        officer.look("control")


def test_the_benchmark_opens_every_page(chromium):
    command = [sys.executable, "-m", "olvido", "bench", "console", "--preset", "quick", "--json"]
    times = json.loads(subprocess.check_output(command))["results"]["olvido"]
    assert len(times) == 20 and all(time > 0 for time in times.values())
