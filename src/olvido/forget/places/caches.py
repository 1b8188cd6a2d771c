"""KV caches. Their rows go in the transaction, so no process can use one again as it stands."""

from collections.abc import Callable

from olvido.forget.place import Loss, WholePlace
from olvido.forget.walk import Reach
from olvido.places import Erasure, Finding


class CachesPlace(WholePlace):
    name = "caches"

    def __init__(self) -> None:
        self.holders: dict[str, tuple[str, Callable[[], None]]] = {}
        """For each cache in this process, its user and the call that wipes from it whatever its transcript has lost."""
        self._wiped: dict[str, int] = {}

    def cut_all(self, user_id: str) -> None:
        for owner, cut in list(self.holders.values()):
            if owner == user_id:
                cut()

    def block(self, reach: Reach, loss: Loss) -> None:
        # They are left out of a plan's digest: they come and go, and dropping one loses nothing.
        loss.caches += (cache.id for cache in reach.reached("cache"))
        loss.change.removed += loss.caches

    def preview(self, erasure: Erasure) -> int:
        return len(erasure.caches)

    def needs_escrow(self, erasure: Erasure) -> bool:
        return bool(erasure.caches)

    def erase(self, erasure: Erasure) -> None:
        self._wiped[erasure.job_id] = sum(id in self.holders for id in erasure.caches)
        # Not only those in the lineage: one may hold an open branch, which this forget has ended.
        for user_id in erasure.user_ids:
            self.cut_all(user_id)

    def check(self, erasure: Erasure) -> Finding:
        wiped = self._wiped.pop(erasure.job_id, 0)
        figures = {"caches": len(erasure.caches), "wiped": wiped}
        if wiped < len(erasure.caches):
            detail = "A cache held by another process cannot be used again, and lingers until its next turn or exit."
            return Finding("unreachable", detail, figures)
        if not wiped:
            return Finding("untouched", "No cache had attended to any of it.", figures)
        return Finding("erased", "The affected part of each cache was zeroed.", figures)
