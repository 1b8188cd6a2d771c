"""The guard: it keeps a model, a file or a resent history from bringing an erased fact back.

It has only keyed fingerprints of the fact's terms. A clause is withheld if it has those terms and also says them of
the person whom the fact was about, so that general statements, advice and other people's facts pass.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from olvido.errors import StoreError
from olvido.forget import runs
from olvido.forget.place import Loss, WholePlace
from olvido.forget.select import NAME
from olvido.forget.walk import Reach
from olvido.language import attribution
from olvido.language.clauses import is_question, without_clauses
from olvido.language.escapes import unescaped
from olvido.language.marks import Mark, guarding, marks
from olvido.language.terms import canonical, terms
from olvido.language.wording import Wording, read_wording
from olvido.lineage.views import View
from olvido.places import Erasure, Finding
from olvido.proof import fingerprints, log, repeats
from olvido.proof.fingerprints import MIXED, RUNS, WordKey
from olvido.reasons import Selector
from olvido.recall.present import joined
from olvido.records import Screened
from olvido.store.protocol import Store
from olvido.store.rows import Fingerprint

WINDOW = 30
"""The two terms of a mark count when they are at most this many terms apart."""
SETTING = "guard"
Known = Callable[..., bool]
"""Whether these parts have been fingerprinted."""

_WORDS = (
    "Keyed fingerprints of its words keep it from being stored again, until {until} or `olvido drop-fingerprints`. "
    "Whoever holds the store and its keys can test a guessed word, number or sentence against them."
)
_RUNS = (
    "Keyed fingerprints of runs of messages keep an old file or history from bringing it back. Whoever holds the "
    "store and its keys can confirm a guess at a whole run, or at a message with its exact time."
)


class Guard(WholePlace):
    """`enabled` is None to go by the store's setting. A repair's guard is off: the journal has its fingerprints."""

    name = "guard"
    counted = ("fingerprints", "word_fingerprints", "fingerprints_dropped")

    def __init__(self, store: Store, enabled: bool | None) -> None:
        self._store, self._keys, self._enabled = store, store.keys, enabled

    @property
    def enabled(self) -> bool:
        return self._store.setting(SETTING) != "off" if self._enabled is None else self._enabled

    def remember(self) -> bool:
        """Have processes that do not choose for themselves follow this one. True if that is a change."""
        if changed := self._enabled is not None and self._enabled == (self._store.setting(SETTING) == "off"):
            with self._store.writing():
                log.remember(self._store, "guard", {}, SETTING, "on" if self._enabled else "off")
        return changed

    def blocks(self, view: View, text: str, told: Sequence[str] = (), *, old: bool = False, data: bool = False) -> bool:
        """Whether this restates an erased fact that the user has not since told afresh, in a record or in `told`.

        Text that may be `old`, as a thread's state is, also loses exact copies of whatever else went with the fact.
        A tool's `data` from a conversation that had the fact loses whatever has its terms.
        """
        periods = self._periods(view)
        if not (periods and self.enabled):
            return False
        text = unescaped(text)
        found = terms(text)
        possible = set(_possible_marks(found))
        for known in periods:
            hits = [mark for mark in possible if known("mark", *mark)]
            retold = partial(_is_retold, view, known, told)
            if any((data or _says(view.user_id, known, mark, text)) and not retold(mark) for mark in hits):
                return True
            copied = known("clause", canonical(text)) or (old and known("copy", canonical(text)))
            if copied and not any(map(retold, hits)) and not any(_told(view, tuple(found), told)):
                return True
        return False

    def has_words(self, view: View) -> bool:
        """Whether it could block anything for this user."""
        return bool(self._periods(view)) and self.enabled

    def passed_name(self, view: View, name: str | None) -> str | None:
        """A message's `name`, unless a forget took it from every record that had it."""
        if name and self.enabled and any(known("name", canonical(name)) for known in self._periods(view)):
            return name if any(row.name == name for row in view.lineage.records.values()) else None
        return name

    def asked_before(self, view: View, wording: Wording) -> dict[str, bool]:
        return repeats.asked_before(view.lineage, wording, self._periods(view) if self.enabled else ())

    def screen(self, view: View, text: str, mark: str = "") -> Screened:
        return without_clauses(text, lambda clause: self.blocks(view, clause), mark)

    def knows(self, view: View, message: bytes) -> bool:
        """Whether a forget that left word fingerprints took anything from the message with this hash."""
        return any(known("message", message.hex()) for known in self._periods(view))

    def _periods(self, view: View) -> list[Known]:
        stored, oldest = view.lineage.fingerprints, fingerprints.present() - fingerprints.LIFETIME
        live = [period for period in stored if period >= oldest]
        if live and view.guard_key is None:
            # Kept with the view, since it may take a call to a keyring.
            view.guard_key = self._store.guard_key(self._keys.user_tag(view.user_id)) or b""
        found: list[Known] = [partial(_has, WordKey(key, p), stored[p]) for p in live if (key := view.guard_key)]
        return [*found, partial(self._has_mixed, view)] if MIXED in stored else found

    def _has_mixed(self, view: View, kind: str, *parts: str) -> bool:
        if kind == "subject":
            # Format 1 did not note whom a fact was about.
            return not parts[-1].startswith("<name")
        return self._keys.fingerprint(kind, view.user_id, *parts) in view.lineage.fingerprints[MIXED]

    def block(self, reach: Reach, loss: Loss) -> None:
        request, tag = reach.request, self._keys.user_tag(reach.view.user_id)
        # A keeper's fingerprints would hold back the items of everyone else whom it keeps them for.
        if request.replay is not None or not (reach.named or reach.borrowed.links):
            return
        if whole := request.selector is Selector.EVERYTHING and reach.named:
            stored = reach.view.lineage.fingerprints
            loss.counts["fingerprints_dropped"] = sum(len(stored[period]) for period in stored if period >= MIXED)
        # What is rolled back never happened, and what expires was never asked for.
        leaves_any = request.selector not in (Selector.REWIND, Selector.EXPIRED, Selector.HOLD_LIFTED) and self.enabled
        bulk = request.selector in (Selector.SESSION, Selector.EVERYTHING)
        lasting = set(self._of_messages(reach, bulk=bulk)) if leaves_any else set()
        words = set(_of_words(reach, loss)) if leaves_any and not bulk else set()
        if leaves_any and request.match == "meaning" and loss.matches:
            wording = read_wording(request.about)
            words.update(repeats.to_keep(reach.view.lineage, wording, reach.records, thorough=request.thorough))
        # Format 1 hashed a message by itself, which can be guessed.
        guessable = {row for row in lasting if whole and row.period == MIXED}
        loss.change.fingerprints += sorted(lasting - guessable)
        loss.counts.update(fingerprints=len(lasting - guessable) + len(words), word_fingerprints=len(words))

        def commit() -> None:
            if whole:
                dropped = fingerprints.drop(self._store, tag, cut_off=bool(guessable))
                loss.change.dropped += dropped.dropped
                loss.change.fingerprints += dropped.fingerprints
            if words:
                digest = WordKey(fingerprints.own_key(self._store, tag), period := fingerprints.present())
                loss.change.fingerprints += sorted(Fingerprint(digest(*parts), period) for parts in words)

        loss.commits.append(commit)

    def _of_messages(self, reach: Reach, *, bulk: bool) -> Iterator[Fingerprint]:
        view, lineage = reach.view, reach.view.lineage
        touched = {lineage.clauses[id].record_id for id in reach.clauses}
        for origin in filter(None, (lineage.records[id].origin for id in touched)):
            if not (run := origin[runs.SIZE :]):
                yield Fingerprint(origin, MIXED)
            elif run != runs.NO_RUN:
                yield Fingerprint(run if bulk else runs.of_one_row(self._keys, origin), RUNS)
        # Messages that were added one at a time have their runs only now that the session is whole.
        sessions: dict[str | None, list[tuple[str, str]]] = {}
        for row in lineage.records.values() if bulk else ():
            if row.id in reach.records and row.role and not row.origin:
                text = joined(lineage.parts(row.id))[0]
                sessions.setdefault(row.session_id, []).extend([(row.role, text)] * runs.is_spoken(row.role, text))
        for said in sessions.values():
            chat = runs.Runs.of_chat(self._keys, view.user_id, said)
            yield from (Fingerprint(run, RUNS) for n in range(len(said)) if (run := chat.run_of(n)) != runs.NO_RUN)

    def erase(self, erasure: Erasure) -> None:
        if erasure.counts.get("fingerprints_dropped") and not self._store.purge():
            raise StoreError("An open read in another connection keeps the old fingerprints in the write-ahead log.")

    def remarks(self, summary: Mapping[str, Any], findings: Mapping[str, Finding]) -> dict[str, Finding]:
        kept, words, dropped = (summary["counts"].get(name, 0) for name in self.counted)
        until = fingerprints.lapses(fingerprints.present()) if words else None
        sentences = [
            _WORDS.format(until=until) * bool(words),
            _RUNS * (kept > words),
            "Earlier fingerprints of this user's words were destroyed." * bool(dropped),
        ]
        figures = {"fingerprints": kept, "of_words": words, "until": until, "dropped": dropped}
        found = Finding("retained" if kept else "erased", " ".join(filter(None, sentences)), figures)
        return {self.name: found} if (kept or dropped) and self.name not in findings else {}


def _has(digest: WordKey, stored: set[bytes], *parts: str) -> bool:
    return digest(*parts) in stored


def _of_words(reach: Reach, loss: Loss) -> Iterator[tuple[str, ...]]:
    """What to fingerprint: each claim, its marks with whom it was about, and the clauses and messages that go too."""
    lineage, user_id = reach.view.lineage, reach.view.user_id
    for claim in map(unescaped, reach.claims):
        # "Noted." and "Thank you!" give nothing away, and must stay sayable.
        if marks(claim):
            yield "clause", canonical(claim)
        subjects = attribution.subjects(claim, user_id)
        for mark in guarding(claim, reach.request.matter, subjects):
            yield "mark", *mark
            yield from (("subject", *mark, subject) for subject in subjects)
    for id in (*reach.records, *(id for id, keys in reach.metadata.items() if NAME in keys)):
        if name := lineage.records[id].name:
            yield "name", canonical(name)
    others = {unescaped(match.text) for match in loss.matches}.difference(map(unescaped, reach.claims))
    yield from (("copy", canonical(text)) for text in others if marks(text))
    for origin in filter(None, (lineage.record_of(lineage.clauses[id]).origin for id in reach.clauses)):
        yield "message", origin[: runs.SIZE].hex()


def _possible_marks(found: list[str]) -> Iterator[Mark]:
    for position, term in enumerate(found):
        yield (term,)
        for other in found[position + 1 : position + 1 + WINDOW]:
            yield min(term, other), max(term, other)


def _says(user_id: str, known: Known, mark: Mark, text: str) -> bool:
    return attribution.attributes(unescaped(text), mark, user_id, partial(known, "subject", *mark))


def _is_retold(view: View, known: Known, told: Iterable[str], mark: Mark) -> bool:
    return any(_says(view.user_id, known, mark, said) for said in _told(view, mark, told))


def _told(view: View, mark: Mark, told: Iterable[str]) -> Iterator[str]:
    """What the user has said themselves that has these terms. A thread's own node lists what they told it."""
    in_threads = (state.info["content"] for state in view.lineage.of_kind("state") if state.info.get("reusable"))
    for text in chain(told, *in_threads):
        if set(mark) <= set(terms(text)) and not is_question(text):
            yield text
    yield from (clause.statement for clause in view.index.holding(mark) if view.lineage.is_told(clause))
