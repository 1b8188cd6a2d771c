"""Saved threads that may quote what a user said, such as those of a LangGraph graph.

An artifact of kind `state` has a `thread`, and JSON `content` in which any text may be anywhere. A forget takes the
quoting clauses out of it and leaves its shape as it was, so that the thread can go on.
When a thread goes whole its states' ids are blocked, apart from one that is `reusable`.
"""

from functools import cache, partial
from typing import Any

from olvido.forget.kept import THREAD_KIND, as_matches, leave_for_review, mentions
from olvido.forget.place import Loss, WholePlace
from olvido.forget.places.records import RecordsPlace
from olvido.forget.request import Match
from olvido.forget.walk import Reach, unshared
from olvido.language.marks import Mark, marks, telling
from olvido.language.nested import clauses_in, scrubbed
from olvido.language.payloads import is_opaque, is_signed, without
from olvido.language.phrases import Phrase
from olvido.language.terms import canonical, terms
from olvido.lineage.quotes import Quote, quotes_of
from olvido.lineage.threads import restricted_in, states_by_thread, thread_nodes
from olvido.places import Erasure, Finding
from olvido.reasons import Kept, Reason, Selector
from olvido.store.rows import Artifact

_HELD = (
    "Of those under legal hold a copy is stored and exported, and used for nothing else. Lifting the hold erases it."
)


def without_quotes(states: list[Artifact], claims: set[str]) -> list[Artifact]:
    """A thread's states, oldest first. Signed reasoning goes from the first that changes, and opaque from all."""
    found, changed = [], False
    for state in states:
        content = scrubbed(state.info["content"], claims.__contains__)
        changed |= content != state.info["content"] and not state.info.get("reusable")
        content = without(content, partial(_is_stale, changed))
        found.append(state._replace(info=state.info | {"content": content}))
    return found


def _is_stale(changed: bool, part: Any) -> bool:
    fields = part | part.get("$fixed", {}) if isinstance(part, dict) else part
    return is_signed(fields) if changed else is_opaque(fields)


class ThreadsPlace(WholePlace):
    """Its rows lie in the same files as the records, so it shares their purge and their scan."""

    name = "threads"
    counted = ("threads", "threads_held")

    def __init__(self, records: RecordsPlace) -> None:
        self._records = records

    def block(self, reach: Reach, loss: Loss) -> None:
        view, request, tag = reach.view, reach.request, self._records.store.keys.thread_tag
        if not (threads := states_by_thread(view.lineage)) or request.selector is Selector.SUPERSEDED:
            return
        if request.selector is Selector.HOLD_LIFTED:
            _lift(reach, loss, threads)
            loss.threads, loss.counts["threads"] = sorted(map(tag, loss.threads)), len(loss.threads)
            return
        held = {node.info["thread"]: node for node in thread_nodes(view.lineage) if node.info.get("held")}
        if request.selector is Selector.EXPIRED:
            threads = {name: states for name, states in threads.items() if name not in held}
        said = {thread: clauses_in([state.info["content"] for state in states]) for thread, states in threads.items()}
        if request.replay is None:
            everything = request.selector is Selector.EVERYTHING
            named = {node.info["thread"] for node in thread_nodes(view.lineage) if node.id in request.ids}
            whole = [t for t in threads if t in named or (reach.named and (everything or t == request.session_id))]
        else:
            # The journal has no text to say which clauses went.
            portion = request.replay.get(view.user_id)
            whole = [t for t in threads if portion and tag(t) in portion.threads]
        going = {thread: {text for text in said.pop(thread) if marks(text)} for thread in whole}
        for thread in whole:
            loss.change.removed += (state.id for state in threads[thread] if state is not held.get(thread))
            loss.blocked += (state.id for state in threads[thread] if not state.info.get("reusable"))
        loss.matched += len(whole)
        quotes = quotes_of(view.lineage) if request.about and reach.named else {}
        for thread, texts in _quoting(reach, loss, said, quotes).items():
            going[thread] = texts
            pairs = zip(threads[thread], without_quotes(threads[thread], texts), strict=True)
            loss.change.artifacts += (new for old, new in pairs if new != old)
        for thread, node in held.items():
            _restrict(reach, loss, node, threads.get(thread, []), whole=thread in whole)
        ids = {quote.text: id for id, quote in quotes.items() if quote.text in going.get(quote.thread, ())}
        for text, id in {text: threads[thread][0].id for thread in going for text in sorted(going[thread])}.items():
            loss.texts.append(text)
            loss.digest.append(f"{id}:quoted")
            own, score = ids.get(text, id), reach.selection.scores.get(ids.get(text, id))
            loss.matches.append(Match(own, id, THREAD_KIND, Reason.QUOTED, view.user_id, text, score))
        near = {
            id: why for id, why in reach.selection.near_misses.items() if id in quotes and quotes[id].text not in ids
        }
        loss.near_misses += as_matches(view, near, reach.selection.scores)
        review = leave_for_review(reach, loss, {id: near[id] for id in reach.selection.review if id in near})
        wanted, staying = mentions(reach), {text for name in said for text in said[name] - going.get(name, set())}
        for text in sorted(staying - {quotes[id].text for id in review}) if wanted else ():
            if any(set(mark) <= set(terms(text)) for mark in wanted):
                loss.kept[Kept.RELATED] += 1
                id = next(threads[name][0].id for name in said if text in said[name])
                loss.near_misses.append(Match(id, id, THREAD_KIND, Reason.MENTIONS, view.user_id, text))
        loss.threads, loss.counts["threads"] = sorted(map(tag, going)), len(going)

    def erase(self, erasure: Erasure) -> None:
        if erasure.counts["threads"]:
            self._records.erase(erasure)

    def check(self, erasure: Erasure) -> Finding | None:
        detail = "Saved threads have lost the clauses that quoted it. They share the records' files and check."
        count = erasure.counts["threads"]
        if held := erasure.counts.get("threads_held"):
            return Finding("retained", f"{detail} {_HELD}", {"threads": count, "held": held})
        return Finding(self._records.check_files(erasure).status, detail, {"threads": count}) if count else None


def _restrict(reach: Reach, loss: Loss, node: Artifact, states: list[Artifact], *, whole: bool) -> None:
    """A held thread loses the same as any other, and its node keeps a copy."""
    changed = {state.id: state for state in loss.change.artifacts}
    lost = [state.info["content"] for state in states if state is not node and (whole or state.id in changed)]
    if lost:
        info = changed.get(node.id, node).info | ({"content": list[str]()} if whole else {})
        info["restricted"] = [*info.get("restricted", ()), {"job": loss.job_id, "contents": lost}]
        loss.change.artifacts[:] = (changed | {node.id: node._replace(info=info)}).values()
    apart, wanted = clauses_in(restricted_in(node)), mentions(reach)
    again = apart and (whole or any(set(mark) <= set(terms(text)) for mark in wanted for text in apart))
    if lost or again:
        loss.matched += not (lost or whole)
        loss.kept[Kept.HOLD] += 1
        loss.counts.update(held=1, threads_held=1)


def _lift(reach: Reach, loss: Loss, threads: dict[str, list[Artifact]]) -> None:
    for node in (node for node in thread_nodes(reach.view.lineage) if node.id in reach.request.ids):
        name, going = node.info["thread"], [e for e in node.info["restricted"] if e["job"] == reach.request.finishes]
        staying = [each for each in node.info["restricted"] if each not in going]
        if staying or len(threads[name]) > 1:
            loss.change.artifacts.append(node._replace(info=node.info | {"restricted": staying}))
        else:
            loss.change.removed.append(node.id)
        left = clauses_in([state.info["content"] for state in threads[name]])
        loss.texts += sorted(text for text in clauses_in([each["contents"] for each in going]) - left if marks(text))
        loss.threads.append(name)
        loss.matched += 1


def _quoting(reach: Reach, loss: Loss, said: dict[str, set[str]], quotes: dict[str, Quote]) -> dict[str, set[str]]:
    """The clauses that each thread loses. What the request names here alone is added to the marks of the reach.

    A thread that quotes an erased claim has seen it, and so also loses what shares one telling term with it.
    """
    request = reach.request
    phrase, wanted = Phrase(request.about), set(terms(request.about) if request.match == "meaning" else ())
    # "Yes" is meant only in the thread where it was judged, so each is kept with its thread.
    meant = {(quotes[id].thread, quotes[id].text) for id in reach.selection.quotes}
    dropped = {quotes[id].text for id in request.drop if id in quotes}
    dropped |= {clause.statement for id in request.drop if (clause := reach.view.lineage.clauses.get(id))}
    found = cache(lambda text: frozenset(terms(text)))
    searched = said.values() if reach.named and request.about else ()
    direct = {t for texts in searched for t in texts if phrase.occurs_in(t) or (wanted and wanted <= found(t))}
    claims = (direct := direct - dropped) | {text for _, text in meant}
    loss.matched += len(claims)
    reach.claims += claims
    reach.note_claims(claims)
    reach.marks |= unshared(reach, marks, claims)
    wide = reach.telling | unshared(reach, telling, claims)
    erased = {canonical(text) for id in reach.clauses if marks(text := reach.view.lineage.clauses[id].statement)}

    def holds(text: str, wanted: set[Mark]) -> bool:
        copy = canonical(text) in erased
        return any(found(text).issuperset(mark) and (copy or reach.gives_away(text, mark)) for mark in wanted)

    def repeats(thread: str, text: str) -> bool:
        named = text in direct or (thread, text) in meant
        return named or holds(text, reach.marks) or (canonical(text) in erased and holds(text, wide))

    return {
        thread: {text for text in texts - dropped if repeats(thread, text) or holds(text, wide)}
        for thread, texts in said.items()
        if any(repeats(thread, text) for text in texts - dropped)
    }
