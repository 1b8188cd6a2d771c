"""What the guard keeps of a request, so that a repeat can tell what has been said since.

It is a fingerprint of the request's words with the id of the last record that stayed. That record may go later, so a
few earlier ones are noted too: the second last, the fourth last, and so on.
"""

from collections.abc import Callable, Collection, Iterator
from itertools import product

from olvido.language.terms import stems, terms
from olvido.language.wording import Wording
from olvido.lineage.graph import Lineage

_HOW = ("asked up to", "asked thoroughly up to")


def _words(wording: Wording) -> str:
    """The same for two requests that differ only in how they ask."""
    parts = (stems(wording.matter), terms(wording.spared), wording.when.lower().split())
    return "|".join(" ".join(sorted(set(part))) for part in parts)


def _in_arrival(lineage: Lineage) -> tuple[list[str], list[str]]:
    return [id for id in lineage.records if lineage.size(id)], [state.id for state in lineage.of_kind("state")]


def to_keep(lineage: Lineage, wording: Wording, going: Collection[str], *, thorough: bool) -> Iterator[tuple[str, ...]]:
    for ids in _in_arrival(lineage):
        staying = [id for id in ids if id not in going]
        for power in range(len(staying).bit_length()):
            yield "asked", _words(wording)
            yield _HOW[thorough], _words(wording), staying[-(2**power)]


def asked_before(lineage: Lineage, wording: Wording, periods: Collection[Callable[..., bool]]) -> dict[str, bool]:
    """The records and states that were there when this request last erased, each with whether it was thorough."""
    found, words = dict[str, bool](), _words(wording)
    for known in (known for known in periods if known("asked", words)):
        for ids, how in product(_in_arrival(lineage), _HOW):
            last = next((n for n in reversed(range(len(ids))) if known(how, words, ids[n])), -1)
            found |= {id: found.get(id) or how == _HOW[True] for id in ids[: last + 1]}
    return found
