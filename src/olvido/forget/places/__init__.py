"""The places that a forget reaches, one kind a file. This is the only list of them."""

from olvido.errors import InputError
from olvido.forget.guard import Guard
from olvido.forget.place import Visit, WholePlace
from olvido.forget.places.caches import CachesPlace
from olvido.forget.places.damaged import DamagedPlace
from olvido.forget.places.records import RecordsPlace
from olvido.forget.places.registered import Registered
from olvido.forget.places.threads import ThreadsPlace
from olvido.forget.places.weights import WeightsPlace
from olvido.places import Place
from olvido.weights.builds import Builds

_REMARKS = ("derived", "exports", "holds", "job", "journal", "outside")


class Places:
    def __init__(self, builds: Builds, guard: Guard) -> None:
        self._builds, self._guard = builds, guard
        self.caches = CachesPlace()
        self.registered: dict[str, Place] = {}

    def register(self, place: Place) -> None:
        name = getattr(place, "name", None)
        if not isinstance(name, str) or not all(hasattr(place, call) for call in ("preview", "erase", "check")):
            raise InputError("A place needs a name and the methods preview, erase and check.")
        if name in (*_REMARKS, *(known.name for known in self.all(Visit()))):
            raise InputError(f"There is already a place called {name}. Choose another name.")
        self.registered[name] = place

    def all(self, visit: Visit) -> list[WholePlace]:
        """In order. Weights train on a memory that is clean already, and the guard covers all that the others lost."""
        records, own = RecordsPlace(self._builds.views.store, visit), map(Registered, self.registered.values())
        weights, damaged = WeightsPlace(self._builds, visit), DamagedPlace(records.store)
        return [records, ThreadsPlace(records), self.caches, *own, weights, damaged, self._guard]
