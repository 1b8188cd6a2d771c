"""Saved state that may quote what a user said, such as a graph's checkpoints.

An artifact of kind `state` has a `thread`, and JSON `content` in which any text may be anywhere. A forget takes the
quoting clauses out of it and leaves its shape as it was, so that the thread can go on. In `content`, the value of a
key that begins with $ is never text, and nor are the field names of an object that has one.
When a thread goes whole its states' ids are blocked, apart from one that is `reusable`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from olvido.forgetting.request import Request
from olvido.forgetting.walk import Reach, unshared
from olvido.recall.views import View
from olvido.store.keys import Keys
from olvido.store.rows import Artifact
from olvido.text.marks import Mark, marks, telling
from olvido.text.phrases import Phrase
from olvido.text.terms import canonical, terms
from olvido.upkeep.clauses import split, without_clauses

ERASED = "[erased]"
Test = Callable[[str], bool]


def scrubbed(content: Any, goes: Test) -> Any:
    """The same shape, less the clauses, numbers and keys for which `goes` is true."""
    if isinstance(content, str):
        return without_clauses(content, goes) or (content if not content.strip() else ERASED)
    if isinstance(content, list):
        return [scrubbed(item, goes) for item in content]
    if isinstance(content, dict):
        fixed = any(key.startswith("$") for key in content)
        kept = {key: value for key, value in content.items() if fixed or without_clauses(key, goes) == key}
        return {key: value if key.startswith("$") else scrubbed(value, goes) for key, value in kept.items()}
    return None if type(content) in (int, float) and goes(str(content)) else content


def without_quotes(state: Artifact, claims: set[str]) -> Artifact:
    return state._replace(info=state.info | {"content": scrubbed(state.info["content"], claims.__contains__)})


def texts_in(content: Any) -> Iterator[str]:
    """All that `scrubbed` would test."""
    if isinstance(content, list):
        for item in content:
            yield from texts_in(item)
    elif isinstance(content, dict):
        yield from () if any(key.startswith("$") for key in content) else content
        yield from texts_in([value for key, value in content.items() if not key.startswith("$")])
    elif type(content) in (str, int, float):
        yield str(content)


def claims_in(content: Any) -> set[str]:
    return {piece.statement for text in set(texts_in(content)) for piece in split(text)}


@dataclass(slots=True, repr=False)
class Quotes:
    """`texts` maps each clause that goes to the id of a state that had it. `matched` counts those named directly."""

    removed: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    changed: list[Artifact] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)
    threads: set[str] = field(default_factory=set)
    matched: int = 0


def find_quotes(view: View, request: Request, reach: Reach, keys: Keys, *, named: bool) -> Quotes:
    """What the user's threads lose. `named` is false for a user who is reached only through a shard.

    A thread that quotes an erased claim has seen it, and so also loses what shares one telling term with it.
    """
    threads: dict[str, list[Artifact]] = {}
    for state in view.lineage.of_kind("state"):
        threads.setdefault(state.info["thread"], []).append(state)
    if not threads or request.selector == "superseded":
        return Quotes()
    quotes = Quotes()
    said = {thread: claims_in([state.info["content"] for state in states]) for thread, states in threads.items()}
    if request.replay is None:
        whole = [t for t in threads if named and (request.selector == "everything" or t == request.session_id)]
    else:
        # The journal has no text to say which clauses went.
        share = request.replay.get(view.user_id)
        whole = [t for t in threads if share and keys.thread_tag(t) in share.threads]
    for thread in whole:
        quotes.removed += (state.id for state in threads[thread])
        quotes.blocked += (state.id for state in threads[thread] if not state.info.get("reusable"))
        quotes.texts |= dict.fromkeys((text for text in said[thread] if marks(text)), threads.pop(thread)[0].id)
        quotes.threads.add(thread)
        quotes.matched += 1
    phrase, wanted = Phrase(request.about), set(terms(request.about) if request.match == "meaning" else ())
    found = cache(lambda text: frozenset(terms(text)))
    direct = {
        t
        for name in threads
        if named and request.about
        for t in said[name]
        if phrase.occurs_in(t) or (wanted and wanted <= found(t))
    }
    quotes.matched += len(direct)
    reach.marks |= unshared(view, reach, marks, direct)
    wide = reach.telling | unshared(view, reach, telling, direct)
    erased = {canonical(text) for id in reach.clauses if marks(text := view.lineage.clauses[id].statement)}

    def holds(text: str, wanted: set[Mark]) -> bool:
        return any(found(text).issuperset(mark) for mark in wanted)

    for thread, states in threads.items():
        if going := {
            t
            for t in said[thread]
            if t in direct or holds(t, reach.marks) or (canonical(t) in erased and holds(t, wide))
        }:
            going |= {text for text in said[thread] if holds(text, wide)}
            quotes.threads.add(thread)
            quotes.texts |= dict.fromkeys(sorted(going), states[0].id)
            quotes.changed += (new for state in states if (new := without_quotes(state, going)) != state)
    return quotes
