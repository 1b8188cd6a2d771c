"""The model's passes over a history: the likeliest clauses, what those lead on to, and all that again with hints.

Its work grows with the size of the matter, and not with that of the history.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from olvido.language.marks import by_rarity
from olvido.language.readers.local import windows
from olvido.language.readers.local.candidates import relevance
from olvido.language.readers.local.windows import Head, Line, Tokens
from olvido.language.readers.protocol import Statement, follows
from olvido.language.terms import terms
from olvido.models.encoder import Encoder
from olvido.records import Vectors

# In tokens of text.
WINDOW = 120
FIRST, FURTHER, AGAIN = 2000, 600, 1400
# In the model's log-odds.
STRONG, LIKELY, HOPELESS = 2.0, -0.5, -4.0
HINTS = 3
RARE = 4.3
"""A word less common than this, by Zipf frequency, can lead from one conversation to another."""
_ALIKE = 0.5


class Evidence(NamedTuple):
    """Log-odds for each clause, from the reading without hints and the one with them. NaN if it was not read."""

    first: Vectors
    second: Vectors


class History:
    """One user's clauses, in the order of their conversations. It lives for one request."""

    def __init__(self, encoder: Encoder, statements: Sequence[Statement]) -> None:
        self._encoder, self.statements = encoder, statements
        self.opens = [not (n and follows(statements[n - 1], one)) for n, one in enumerate(statements)]
        self.terms = [frozenset(terms(f"{one.name or ''} {one.text}")) for one in statements]
        self._vectors = np.array([one.vector for one in statements])
        self._lines: dict[int, list[Line]] = {}
        self._rare: dict[int, set[str]] = {}

    def lines(self, n: int) -> list[Line]:
        if n not in self._lines:
            one, tokenizer = self.statements[n], self._encoder.tokenizer
            who, text = windows.speaker(tokenizer, one.role, one.name), windows.sentence(tokenizer, one.text)
            starts = range(0, len(text.ids), windows.LONGEST_LINE)
            self._lines[n] = [Line(who, text.cut(start, start + windows.LONGEST_LINE)) for start in starts]
        return self._lines[n]

    def rare(self, n: int) -> set[str]:
        if n not in self._rare:
            self._rare[n] = {term for term, zipf in by_rarity(self.statements[n].text).items() if zipf < RARE}
        return self._rare[n]

    def read(self, request: Tokens, queries: Vectors, wanted: Sequence[str]) -> Evidence:
        first, second = np.full((2, len(self.statements)), np.nan, np.float32)
        ranks = relevance(queries, wanted, self._vectors, self.terms)
        # A long reply has many clauses on one subject, which must not crowd out what the user said.
        ranks += np.float32(0.08) * np.array([one.role == "user" for one in self.statements])
        waiting: list[int] = np.argsort(-ranks, kind="stable").tolist()
        chosen, leads = self._around(waiting, 2, FIRST), list[int]()
        while chosen:
            found = self._scores(request, chosen, first)
            fresh = [n for n in chosen if np.isnan(first[n])]
            first[fresh] = [found[n] for n in fresh]
            # One weak lead would otherwise lead to the next, and on through the history.
            if not (likely := [n for n in fresh if first[n] > (STRONG if leads else LIKELY)]):
                break
            leads += likely
            seeds, waiting = [n for n in waiting if n in found], [n for n in waiting if np.isnan(first[n])]
            # Matches all the way down the ranking mean that there are more below.
            more = waiting if any(first[n] > LIKELY for n in seeds[len(seeds) // 8 :][:20]) else []
            chosen = self._around((n for n in (*self._led_to(leads, waiting), *more) if np.isnan(first[n])), 1, FURTHER)
        # The doubtful gain most from a second reading.
        doubt = np.where(first > HOPELESS, abs(first), np.inf)
        unsure = [n for n in np.argsort(doubt, kind="stable").tolist() if first[n] > HOPELESS]
        small = sum(self._size(n) for n in np.flatnonzero(~np.isnan(first)).tolist()) <= AGAIN
        again = np.flatnonzero(~np.isnan(first)).tolist() if small and leads else self._around(unsure, 2, AGAIN)
        if len(self._packed(range(min(len(first), WINDOW)), WINDOW)) > 1:
            found = self._scores(request, again, first, start=WINDOW // 2, hinted=True)
            second[list(found)] = list(found.values())
        return Evidence(np.where(np.isnan(first), second, first), np.where(np.isnan(second), first, second))

    def glance(self, request: Tokens, seeds: list[int]) -> Vectors:
        """One reading of these clauses among their neighbours, with no hints."""
        odds = np.full(len(self.statements), np.nan, np.float32)
        found = self._scores(request, self._around(seeds, 2, 2**31), odds)
        odds[list(found)] = list(found.values())
        return odds

    def _size(self, n: int) -> int:
        return sum(len(line.text.ids) + 1 for line in self.lines(n))

    def _around(self, seeds: Iterable[int], reach: int, room: int) -> list[int]:
        """As many of the seeds, each with its neighbours, as there is room for."""
        chosen: set[int] = set()
        for seed in seeds:
            if room <= 0:
                break
            near = {seed}
            for step in (-1, 1):
                for n in range(seed + step, seed + step * (reach + 1), step):
                    if not 0 <= n < len(self.opens) or self.opens[max(n, n - step)]:
                        break
                    near.add(n)
            room -= sum(map(self._size, near - chosen))
            chosen |= near
        return sorted(chosen)

    def _led_to(self, leads: list[int], unread: list[int]) -> Iterator[int]:
        """What stands next to a likely match, and then what shares its rare words or its meaning."""
        yield from (n for lead in leads for n in (lead + 1, lead - 1) if n in range(len(self.opens)))
        if unread:
            rare = [term for lead in leads for term in self.rare(lead)]
            ranks = relevance(self._vectors[leads], rare, self._vectors[unread], [self.terms[n] for n in unread])
            yield from (unread[at] for at in np.argsort(-ranks, kind="stable").tolist() if ranks[at] > _ALIKE)

    def _packed(self, chosen: Iterable[int], start: int) -> list[list[tuple[int | None, Line]]]:
        """Windows of lines, each with its clause, or with None if it is only there as what came before."""
        packed: list[list[tuple[int | None, Line]]] = [[]]
        room, last = start, None
        for n in chosen:
            for part, line in enumerate(self.lines(n)):
                opens = not part and (self.opens[n] or last != n - 1)
                if packed[-1] and room < (WINDOW // 4 if opens else len(line.text.ids) // 2):
                    before = packed[-1][-1][1]
                    packed.append([] if opens else [(None, before._replace(text=before.text.cut(-30, 2**31)))])
                    room = WINDOW - 10 * (not opens)
                packed[-1].append((n, line._replace(opens=opens)))
                room -= len(line.text.ids) + 1
            last = n
        return packed if packed[0] else []

    def _hints(self, shown: set[int], first: Vectors) -> list[int]:
        rare = {term for n in shown for term in self.rare(n)}

        def use(n: int) -> float:
            return min(float(first[n]), 3) + 2 * bool(self.rare(n) & rare) + 0.5 * bool(self.rare(n))

        likely = [n for n in np.flatnonzero(first > LIKELY).tolist() if n not in shown]
        return sorted(sorted(likely, key=use, reverse=True)[:HINTS])

    def _scores(
        self, request: Tokens, chosen: list[int], first: Vectors, *, start: int = WINDOW, hinted: bool = False
    ) -> dict[int, float]:
        packed, shown = self._packed(chosen, start), []
        for lines in packed:
            judged = {n for n, _ in lines if n is not None}
            hints = self._hints(judged, first) if hinted else []
            earlier, later = ([self.lines(n)[0] for n in hints if (n > min(judged)) == after] for after in (0, 1))
            shown.append(windows.window(request, [line for _, line in lines], earlier, later))
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            outputs = list(pool.map(lambda window: self._encoder(window.ids, window.flags)[:, Head.REVEALS], shown))
        found: dict[int | None, float] = defaultdict(lambda: -np.inf)
        for lines, window, output in zip(packed, shown, outputs, strict=True):
            for (n, _), (begin, end) in zip(lines, window.spans, strict=True):
                found[n] = max(found[n], float(output[begin:end].mean()))
        return {n: score for n, score in found.items() if n is not None}
