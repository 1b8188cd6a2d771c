"""From the clauses that each request took to the benchmark's figures."""

from collections.abc import Sequence
from dataclasses import dataclass

from olvido.lab.bench.erasure.histories import Labels


@dataclass(frozen=True, slots=True)
class Tally:
    """One request. `gone` and `found` count `revealing` snippets, and `lost` counts the `others`."""

    revealing: int
    gone: int
    found: int
    others: int
    lost: int
    touched: bool
    review: int
    llm_failed: bool = False


def tally(labels: Labels, left: frozenset[str], near: frozenset[str], review: int, llm_failed: bool = False) -> Tally:
    """A snippet in several clauses counts against the arm both ways: it is gone once all are, and lost once any is."""
    return Tally(
        revealing=len(labels.go),
        gone=sum(not ids & left for ids in labels.go),
        found=sum(not ids & (left - near) for ids in labels.go),
        others=len(labels.stay),
        lost=sum(not ids <= left for ids in labels.stay),
        touched=not labels.clauses <= left,
        review=review,
        llm_failed=llm_failed,
    )


def share(name: str, count: int, total: int) -> dict[str, float]:
    """NAME = NAME_count / NAME_n. A share of nothing is left out."""
    return {name: count / total, f"{name}_count": count, f"{name}_n": total} if total else {}


def figures(tallies: Sequence[Tally]) -> dict[str, float]:
    """Snippets are pooled over the requests. A request is clean if all its revealing ones are gone."""
    present, absent = [t for t in tallies if t.revealing], [t for t in tallies if not t.revealing]
    revealing = sum(t.revealing for t in tallies)
    return {
        **share("revealing_gone", sum(t.gone for t in tallies), revealing),
        **share("others_lost", sum(t.lost for t in tallies), sum(t.others for t in tallies)),
        **share("requests_clean", sum(t.gone == t.revealing for t in present), len(present)),
        **share("absent_untouched", sum(not t.touched for t in absent), len(absent)),
        **share("found_with_review", sum(t.found for t in tallies), revealing),
        "review_mean": sum(t.review for t in tallies) / len(tallies),
        "review_max": max(t.review for t in tallies),
        **({"llm_failed_requests": failed} if (failed := sum(t.llm_failed for t in tallies)) else {}),
    }
