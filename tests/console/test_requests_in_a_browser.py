"""Each kind of request from its arrival to its answer, with every scope and with no more than it needs."""

import json

import pytest
from helpers import on_disk
from playwright.sync_api import expect

from olvido import Proof, Receipt, Slip

pytestmark = pytest.mark.desk


def said(server, user_id):
    return "\n".join(record["text"] for record in server("export", user_id=user_id, limit=1000)["items"])


def test_an_erasure_is_previewed_corrected_and_proved(signed_in, server):
    hattie, officer = "hattie.lowe@example.com", signed_in(server, server.new_token(["read", "erase"]))
    officer.open_request("Erasure", "Hattie.Lowe@example.com", "T-1", "hi can u delete the stuff about my depression")
    officer.sees("Nothing is held under that id")
    officer.look("new-request")
    officer.press(hattie)
    officer.press("Open the request")
    officer.look("request")
    officer.press("Erase something")
    expect(officer.page.get_by_label("What is it?")).to_have_value("hi can u delete the stuff about my depression")
    officer.look("erase")
    officer.press("Preview")
    expect(officer.page.get_by_role("checkbox", name="the sertraline 50mg is nearly out")).to_be_checked()
    expect(officer.page.get_by_role("checkbox", name="also my blue inhaler")).not_to_be_checked()
    officer.sees("Check this")
    officer.tick("The antidepressant needs a fresh approval", on=False)
    officer.tick("Any allergies I should have on file?")
    officer.type("Search their messages", "gate code", enter=True)
    officer.tick("side gate code is 3305", officer.page.locator(".excerpt").last)
    officer.look("preview")
    officer.press("Continue")
    officer.look("confirm")
    traces = [
        "the sertraline 50mg is",
        "allergies I should have on file",
        "gate code is 3305",
        "needs a fresh approval",
    ]
    assert on_disk(server.store, *traces) == traces
    officer.press("Erase for good")
    officer.sees("Erasure receipt", "T-1", "The request itself")
    assert on_disk(server.store, *traces) == traces[-1:]
    officer.look("receipt")
    receipt, proof = Receipt.from_json(officer.download("Download")), officer.download("Download with proof")
    assert receipt.kept["review"] == 0
    officer.press("Verify")
    officer.sees("finds the signature good")
    officer.page.emulate_media(media="print")
    officer.look("printed")
    assert receipt.signature in officer.page.locator("body").inner_text() and hattie not in officer.page.content()
    officer.page.emulate_media(media="screen")
    officer.press("Back to the request")
    slip = Slip.from_json(officer.download("Download their slip"))
    assert officer.close_request("T-1")["wording"] is None and not on_disk(server.store, "can u delete")
    officer.look("closed")
    assert slip.check(Proof.from_json(proof), user_id=hattie).ok


def test_a_whole_person_is_erased_and_leaves_no_trace(signed_in, server):
    officer, traces = signed_in(server), ["wendell-k", "Brenneman", "done with u lot"]
    officer.open_request("Erasure", "wendell-k", "T-2", "close my account and wipe it all, im done with u lot")
    officer.press("Erase everything")
    officer.look("everything")
    assert on_disk(server.folder, *traces) == traces
    officer.press("Continue")
    officer.press("Erase for good")
    officer.sees("What was found has been erased.")
    assert [each["outcome"] for each in officer.close_request("T-2")["receipts"]] == ["erased"]
    assert on_disk(server.folder, *traces) == []
    officer.page.go_back(), officer.page.go_back(), officer.page.go_back(), officer.page.go_back()
    officer.settle()
    assert not any(trace in officer.page.content() for trace in traces)


def test_a_third_person_is_erased_across_users(signed_in, server):
    officer = signed_in(server)
    officer.open_request("Erasure", None, "T-3", "I'm not a customer but I hear I'm in your system")
    officer.press("Find them in other people's chats")
    officer.type("Their name", "Doreen Pask", enter=True)
    officer.sees("from 2 people", "In a conversation of bo-berg")
    assert "could not be read" not in officer.page.content()
    officer.look("mentioned")
    officer.press("Continue")
    officer.press("Erase for good")
    officer.sees("in everyone's chats")
    officer.close_request("T-3")
    assert on_disk(server.store, "Doreen Pask", "eczema cream") == ["eczema cream"]


def test_an_access_request_is_exported_by_a_token_that_only_reads(signed_in, server):
    officer = signed_in(server)
    officer.open_request("Access", "tarek.haddad", "T-4", "what do you actually have on me??")
    reader = signed_in(server, server.new_token(["read"]))
    expect(reader.page.get_by_role("link", name="New request")).to_have_count(0)
    reader.press("T-4")
    reader.sees("Closing it takes a token")
    reader.press("Export their data")
    reader.press("Make the export")
    reader.look("export")
    page, content = reader.download("Download the page"), json.loads(reader.download("Download as JSON"))
    assert "Corvane" in page and "Corvane" in str(content) and "Kowalczyk" not in page + str(content)
    assert [step["name"] for step in officer.close_request("T-4")["steps"]] == ["opened", "exported", "closed"]
    person = signed_in(server)
    person.sees("Open, by due date")
    person.page.route("**/export.html", lambda route: route.fulfill(body=page, content_type="text/html"))
    person.page.goto(f"{server.url}/export.html")
    person.look("access-page")
    person.visited.pop()


def test_a_fact_is_corrected_and_a_supersession_undone(signed_in, server):
    officer = signed_in(server)
    officer.open_request("Correction", "tarek.haddad", "T-5", "im not a pharmacist, and i still have the leeds flat")
    eraser = signed_in(server, server.new_token(["read", "erase"]))
    eraser.press("T-5")
    eraser.sees("Ask for one with the scope “write”")
    writer = signed_in(server, server.new_token(["read", "write"]))
    writer.press("T-5")
    writer.press("Correct a fact")
    writer.look("facts")
    writer.type("Find a fact", "PHARMAC", enter=True)
    writer.press("Correct…")
    writer.type("What is true instead", "I work as a dispenser.")
    writer.look("correct")
    writer.press("Save the correction")
    writer.sees("Corrected.")
    writer.press("Search", writer.page.get_by_role("navigation"))
    writer.type("Search all", "87,500 base", enter=True)
    writer.tick("I was on 87,500 base")
    writer.press("Correct…")
    writer.choose("Hoping for 105k")
    writer.type("What is true instead", "I am hoping for 95k.")
    writer.press("Save the correction")
    writer.press("History", writer.page.get_by_role("navigation"))
    writer.sees("Replaced by: I work as a dispenser.", "Hoping for 105k.Replaced by: I am hoping for 95k.")
    writer.look("history")
    writer.press("Still true", writer.page.get_by_role("listitem").filter(has_text="Leeds"))
    writer.sees("It is current again.")
    found = [
        hit["text"]
        for query in ("my job", "Leeds")
        for hit in server("recall", user_id="tarek.haddad", query=query, k=50)["items"]
    ]
    assert {"I work as a dispenser.", "I live in Leeds."} <= set(found) and "I work as a pharmacist." not in found
    assert [step["name"] for step in officer.close_request("T-5")["steps"]][1:4] == [
        "corrected",
        "corrected",
        "restored",
    ]


def test_a_restriction_is_kept_out_of_use_until_its_hold_is_lifted(signed_in, server):
    officer = signed_in(server, server.new_token(["read", "erase"]))
    officer.open_request("Restriction", "flat-4b", "T-6", "dont use anything about Kowalczyk while the dispute is on")
    officer.press("Take something out of use")
    officer.choose("Exact words")
    officer.type("What is it?", "Kowalczyk")
    officer.press("Preview")
    officer.press("Continue")
    officer.look("restrict")
    officer.press("Take out of use")
    officer.sees("under legal hold")
    officer.close_request("T-6")
    assert "Kowalczyk" in said(server, "flat-4b")
    assert "Kowalczyk" not in str(server("recall", user_id="flat-4b", query="Kowalczyk"))

    officer.press("People")
    officer.type("Find by user id", "FLAT", enter=True)
    officer.press("flat-4b")
    officer.press("Holds")
    officer.sees("Legal hold, partly out of use")
    officer.look("holds")
    for box in officer.page.get_by_role("checkbox").all():
        box.check()
    officer.press("Lift hold")
    officer.press("Lift and erase")
    officer.sees("Nothing is under legal hold.")
    assert not on_disk(server.store, "Kowalczyk")


def test_a_token_for_one_person_sees_and_erases_only_theirs(signed_in, server):
    officer = signed_in(server, server.new_token(user_id="Ximena_R"))
    officer.sees("No request is waiting.")
    officer.look("empty-queue")
    officer.press("People")
    officer.sees("Ximena_R")
    expect(officer.page.get_by_role("link", name="Restrict")).to_have_count(0)
    officer.press("Search")
    officer.type("Search all", "400 quid", enter=True)
    officer.look("search")
    officer.tick("from the till")
    officer.press("Erase…")
    officer.press("Continue")
    officer.press("Erase for good")
    officer.sees("Records that were picked by hand")
    assert "400 quid" not in said(server, "Ximena_R") and "lopsided bowl" in said(server, "Ximena_R")
    [other] = server("people", query="oskar-vik")["items"]
    officer.page.goto(f"{server.url}/#/people/{other['key']}")
    officer.sees("Your token does not allow this")
    officer.look("forbidden")
