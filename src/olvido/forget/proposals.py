"""From "please forget that" in a stored message to the request that it makes."""

from dataclasses import replace

import regex

from olvido.forget.request import MAX_ABOUT, Request
from olvido.language.asking import may_ask
from olvido.language.readers.protocol import PAUSE, SURE, Reader
from olvido.language.wording import read_wording
from olvido.lineage.cache import Views
from olvido.reasons import Reason, Selector
from olvido.store.rows import ClauseRow

SHORT = 300
"""A message of up to so many characters is judged whole. In a longer one, the sentences that may ask are."""
MOST_SENTENCES = 8
_ALL = regex.compile(r"(?i)\b(?:everything|all)\b")
_THIS_CHAT = regex.compile(r"(?i)\b(?:this|our|the) (?:whole |entire )?(?:chat|conversation|session)\b")
_OF_NO_MATTER = frozenset("whole entire session learned learnt got hold personal told nuke clear reset".split())


def _text(clauses: list[ClauseRow]) -> str:
    return "".join(clause.lead + clause.text for clause in clauses).strip()


def asked_in(views: Views, reader: Reader, request: Request) -> Request | None:
    """What the message `request.ids[0]` asks for, with the other fields of `request`. None if it asks for nothing."""
    with views.reading(request.user_id or "", salvage=True) as view:
        if (row := view.lineage.records.get(request.ids[0])) is None or row.role != "user":
            return None
        said = [
            other
            for other in view.lineage.session(row.session_id)
            if other.role == "user" and 0 <= row.at - other.at <= PAUSE
        ]
        earlier = sorted(said[: said.index(row)], key=lambda other: other.at)
        clauses, previous = view.lineage.parts(row.id), view.lineage.parts(earlier[-1].id) if earlier else []
    own = [clause for clause in clauses if may_ask(clause.text)][-MOST_SENTENCES:]
    if len(_text(clauses)) <= SHORT and may_ask(_text(clauses)):
        own, asking = own or clauses, [reader.asks(_text(clauses))]
    else:
        asking = [reader.asks(clause.text) for clause in own]
        own = [clause for clause, one in zip(own, asking, strict=True) if one.forget >= SURE]
    if not (asking := [one for one in asking if one.forget >= SURE]):
        return None
    about, request = _text(own), replace(request, ids=())
    wording, given = read_wording(about), dict.fromkeys((clause.id for clause in own), Reason.ASKS)
    matter = set(wording.matter) - _OF_NO_MATTER
    if not (matter or wording.when) and _THIS_CHAT.search(about):
        return replace(request, selector=Selector.SESSION, session_id=row.session_id)
    refers_back = all(one.refers_back >= SURE for one in asking)
    if not (matter or wording.when or refers_back) and _ALL.search(about):
        return replace(request, selector=Selector.EVERYTHING)
    before = [clause for clause in clauses if clause.position < own[0].position]
    if refers_back and previous:
        # "Oops, wrong chat. Erase that." All of it is the request, and "that" is the message before.
        pointed, given = (
            previous,
            dict.fromkeys((clause.id for clause in clauses[: len(before) + len(own)]), Reason.ASKS),
        )
    else:
        # "I owe my sister 4,000. Please forget that."
        pointed = before if refers_back or not (matter or wording.when) else []
    given |= dict.fromkeys((clause.id for clause in pointed), Reason.POINTED_AT)
    # With nothing to point at and no matter of its own, it can mean only itself.
    match = "meaning" if pointed or (not refers_back and (matter or wording.when)) else "literal"
    return replace(
        request, selector=Selector.ABOUT, about=(_text(pointed) or about)[:MAX_ABOUT], match=match, given=given
    )
