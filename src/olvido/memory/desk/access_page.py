"""An access export as one page of HTML. It is built as a tree, so stored text can only ever be text."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from xml.etree.ElementTree import Element, tostring

_STYLE = """
body { max-width: 46rem; margin: 0 auto; padding: 1rem; font: 1rem/1.5 system-ui, sans-serif; color: #1d2126 }
body { background: #fff; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d9d8d2 } h3 { font-size: 1rem }
ul { padding: 0; list-style: none } main li { margin: .5rem 0; padding: .4rem .7rem; border-left: 3px solid #d9d8d2 }
main li.user { background: #eef4fa; border-color: #1f5a8a } a { color: #1f5a8a } nav li { padding: .15rem 0 }
small { display: block; color: #545c66 } bdi { display: block; white-space: pre-wrap }
"""
_WHO = {"user": "You", "assistant": "The assistant", "tool": "A tool", "function": "A tool"}
_FLAGS = {
    "redacted": "a part was erased",
    "superseded_at": "no longer current",
    "held": "under legal hold",
}
_OUTCOMES = {
    "erased": "What was found was erased.",
    "partly_kept": "What was found was erased in part. Some was kept.",
    "nothing_found": "Nothing was found to erase.",
    "no_such_user": "Nothing was held under this id.",
    "pending": "The erasure was begun, and had not finished at that time.",
}
_MODELS = {
    "adapters": "Additions to a model, trained on your data, that answer only you",
    "shared_adapters": "Additions to a model, trained on your data, that answer other people too",
    "exported_adapters": "Copies of those that were taken out of this store",
    "caches": "Working memories of a model that have read your messages",
}
Shown = Mapping[str, Any]


def _tag(name: str, /, *children: str | Element, **attributes: str) -> Element:
    node = Element(name, {key.strip("_").replace("_", "-"): value for key, value in attributes.items()})
    node.text = "".join(child for child in children if isinstance(child, str))
    node.extend(child for child in children if isinstance(child, Element))
    return node


def _when(time: str) -> str:
    zone = "" if time[-6:] == "+00:00" else time[-6:]
    return f"{time[:10]} {time[11:16]} UTC{zone}"


def _line(text: str, *notes: str | None, role: str = "") -> Element:
    return _tag("li", _tag("small", " · ".join(filter(None, notes))), _tag("bdi", text), class_=role)


def _record(record: Shown) -> Element:
    who = _WHO.get(record["role"], record["role"]) if record["kind"] == "episode" else record["kind"].capitalize()
    notes = [
        record["name"] or who,
        _when(record["at"]),
        record["agent_id"] and f"agent {record['agent_id']}",
        "/".join(record.get("namespace", ())),
        record.get("key") and f"stored as {record['key']}",
        record["expires_at"] and f"to be erased on {record['expires_at'][:10]}",
        *(words for flag, words in _FLAGS.items() if record[flag]),
    ]
    line = _line(record["text"], *notes, role="user" * (record["role"] == "user" and record["kind"] == "episode"))
    if record["restricted"]:
        line.append(_tag("small", f"Kept, but no longer used: {' '.join(record['out_of_use']) or 'a part of it'}"))
    if record["metadata"]:
        line.append(_tag("small", f"Stored with it: {json.dumps(record['metadata'], ensure_ascii=False)}"))
    return line


def _conversations(conversations: Iterable[Shown]) -> Iterator[Element]:
    for each in conversations:
        named = f", “{each['session_id']}”" if each["session_id"] else ""
        yield _tag("h3", f"Conversation of {each['messages'][0]['at'][:10]}{named}")
        yield _tag("ul", *map(_record, each["messages"]))


def _earlier(each: Shown) -> Element:
    line = _line(each["text"], f"Said on {each['at'][:10]}", f"current until {each['until'][:10]}")
    line.extend([_tag("small", f"Replaced by: {each['replaced_by']}")] if each["replaced_by"] else [])
    return line


def _request(each: Shown) -> Element:
    notes = each["reference"], f"received on {each['received']}", each["resolution"] or f"due on {each['due']}"
    return _line(each["wording"] or f"A request for {each['kind']}.", *notes)


def _receipt(each: Shown) -> Element:
    notes = _when(each["time"]), each.get("reference"), "it concerned several people" * each.get("several_users", False)
    counts, said = each.get("counts", {}), _OUTCOMES.get(each.get("outcome", ""), "An erasure was carried out.")
    if counts.get("held") and not counts["clauses"]:
        said = "What was found was taken out of use, and is kept under a legal hold."
    return _line(said, *notes, f"receipt {each['id']}")


def _sections(content: Shown) -> Iterator[tuple[str, str, int, list[Element]]]:
    """Each with its title, a sentence that explains it, its size and its body."""

    def listed(title: str, about: str, lines: Iterable[Element]) -> tuple[str, str, int, list[Element]]:
        return title, about, len(found := _tag("ul", *lines)), [found]

    def records(name: str, title: str, about: str) -> tuple[str, str, int, list[Element]]:
        return listed(title, about, map(_record, content[name]))

    profile = (_tag("li", _tag("bdi", text)) for text in content["profile"])
    yield listed("Your profile", "What the assistant is reminded of every time. A program chose these.", profile)
    talks = content["conversations"]
    yield "Conversations", "What you wrote, and the answers.", len(talks), list(_conversations(talks))
    yield records("facts", "Facts", "Sentences of yours that a program took for facts which are true now.")
    yield listed("Earlier facts", "Kept as history, and no longer treated as true.", map(_earlier, content["history"]))
    yield records("derived", "Summaries and notes", "Written by a program from your messages.")
    yield records("items", "Saved items", "What an assistant chose to save about you.")
    yield records("threads", "Saved threads", "The working state of an assistant. The JSON copy has every step.")
    yield records("taught", "What a model was taught", "Questions and answers about you that it was trained on.")
    counts = [(words, content["models"][name]) for name, words in _MODELS.items()]
    counts.append(("Scrambled traces of erased text, kept to stop it from coming back", content["fingerprints"]))
    other = (_tag("li", f"{words}: {count:,}") for words, count in counts if count)
    yield listed("What cannot be shown as text", "These are numbers that were computed from your data.", other)
    yield records("holds", "Legal holds", "These are kept for a legal reason, even if you ask to have them erased.")
    yield listed("Your requests", "What you have asked for about your data.", map(_request, content["requests"]))
    yield listed("Erasures and restrictions", "Each has a signed receipt.", map(_receipt, content["receipts"]))


def as_page(content: Shown) -> str:
    sections, title = list(_sections(content)), "The data that is held about you"
    links = (
        _tag("li", _tag("a", f"{name} ({size:,})", href=f"#s{n}")) for n, (name, _, size, _) in enumerate(sections)
    )
    left = f" {content['left_out']:,} record(s) are left out, because they are other people's." * bool(
        content["left_out"]
    )
    main = _tag("main")
    for n, (name, about, size, body) in enumerate(sections):
        main.extend([_tag("h2", name, id=f"s{n}"), _tag("p", about if size else "None."), *(body if size else ())])
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("meta", http_equiv="content-security-policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        _tag("title", title),
        _tag("style", _STYLE),
    )
    made = f"This is what an assistant's memory held under the id “{content['user_id']}” on {_when(content['made'])}."
    header = _tag("header", _tag("h1", title), _tag("p", made + left), _tag("nav", _tag("ul", *links)))
    page = _tag("html", head, _tag("body", header, main), lang="en")
    return "<!doctype html>\n" + tostring(page, encoding="unicode", method="html")
