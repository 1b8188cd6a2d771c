"""An application's own place. Whatever it raises or reports is checked before it can reach a receipt."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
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

    def __init__(self, place: Place) -> None:
        self.name, self._place = place.name, place

    def block(self, reach: Reach, loss: Loss) -> None:
        if isinstance(self._place, WholePlace):
            self._place.block(reach, loss)

    def preview(self, erasure: Erasure) -> int:
        return self._place.preview(erasure)

    def needs_escrow(self, erasure: Erasure) -> bool:
        return True

    def erase(self, erasure: Erasure) -> None:
        with _unquoted():
            self._place.erase(erasure)

    def check(self, erasure: Erasure) -> Finding:
        with _unquoted():
            found = self._place.check(erasure)
            signable = Finding(found.status, found.detail, dict(found.figures))
            canonical_json(asdict(signable))
            if found.status not in get_args(Status):
                raise ValueError
        return signable
