"""An application's own place. Whatever it raises or reports is checked before it can reach a receipt."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import get_args

from olvido.errors import OlvidoError
from olvido.forget.place import Loss, WholePlace
from olvido.forget.walk import Reach
from olvido.places import Erasure, Finding, Place, Status
from olvido.proof.signing import canonical_json


@contextmanager
def _unquoted() -> Iterator[None]:
    """Its own message may quote the erased text."""
    try:
        yield
    except Exception as error:
        raise OlvidoError(f"It raised {type(error).__name__}.") from None


class Registered(WholePlace):
    built_in = False

    def __init__(self, place: Place, lasting: bool) -> None:
        self.name, self.place, self.lasting = place.name, place, lasting
        self._idle: set[str] = set()

    def block(self, reach: Reach, loss: Loss) -> None:
        if isinstance(self.place, WholePlace):
            self.place.block(reach, loss)

    def preview(self, erasure: Erasure) -> int:
        return self.place.preview(erasure)

    def needs_escrow(self, erasure: Erasure) -> bool:
        return True

    def erase(self, erasure: Erasure) -> None:
        with _unquoted():
            # Many a place says `erased` whenever it finds nothing left, even if it had nothing to begin with.
            if not (erasure.ids or erasure.texts or self.place.preview(erasure)):
                self._idle.add(erasure.job_id)
            self.place.erase(erasure)

    def check(self, erasure: Erasure) -> Finding:
        with _unquoted():
            found = self.place.check(erasure)
            signable = Finding(found.status, found.detail, dict(found.figures))
            canonical_json(asdict(signable))
            if found.status not in get_args(Status):
                raise ValueError
        idle = erasure.job_id in self._idle
        self._idle.discard(erasure.job_id)
        return replace(signable, status="untouched") if idle and found.status in ("erased", "rebuilt") else signable


class Absent(WholePlace):
    """Stands in for a place that some other process registered. `registered` is what the store knows of it."""

    built_in = False

    def __init__(self, name: str, registered: bool | str | None) -> None:
        self.name, self._registered = name, registered

    def needs_escrow(self, erasure: Erasure) -> bool:
        return True

    def check(self, erasure: Erasure) -> Finding:
        if self._registered is False:
            return Finding("not_covered", "This place was unregistered before the forget reached it.")
        detail = "This place is not registered here. Call resume() where it is, or `olvido places --unregister` it."
        return Finding("pending", detail)
