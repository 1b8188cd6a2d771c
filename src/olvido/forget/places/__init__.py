"""The places that a forget reaches, one kind a file. This is the only list of them."""

import json
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from olvido import inputs
from olvido.errors import InputError
from olvido.forget.guard import Guard
from olvido.forget.place import Visit, WholePlace
from olvido.forget.places.caches import CachesPlace
from olvido.forget.places.damaged import DamagedPlace
from olvido.forget.places.imports import ImportsPlace
from olvido.forget.places.records import RecordsPlace
from olvido.forget.places.registered import Absent, Registered
from olvido.forget.places.requests import RequestsPlace
from olvido.forget.places.threads import ThreadsPlace
from olvido.forget.places.webhooks import Address, Webhook, revealed
from olvido.forget.places.weights import WeightsPlace
from olvido.places import Place
from olvido.proof import log
from olvido.weights.builds import Builds

_REMARKS = ("derived", "exports", "holds", "job", "journal", "outside")
SETTING = "places"
"""JSON: for each place that outlives its process, true or its encrypted `Address`, and false once unregistered."""


class Places:
    """A repair erases again what the application's places have lost already, so it does not `wait_for_absent` ones."""

    def __init__(self, builds: Builds, guard: Guard, *, wait_for_absent: bool = True) -> None:
        self._store, self._builds, self._guard = builds.views.store, builds, guard
        self._wait_for_absent = wait_for_absent
        self.caches = CachesPlace()
        self.registered: dict[str, Registered] = {}

    def _remembered(self) -> dict[str, bool | str]:
        return dict(json.loads(self._store.setting(SETTING) or "{}"))

    def _remember(self, name: str, on: bool | str) -> None:
        with self._store.writing():
            value = json.dumps(self._remembered() | {name: on})
            log.remember(self._store, "register" if on else "unregister", {"place": name}, SETTING, value)

    def lasting(self) -> list[str]:
        return [name for name, on in self._remembered().items() if on]

    def addresses(self) -> dict[str, Address]:
        found = {name: revealed(self._store.keys, name, stored) for name, stored in self._remembered().items()}
        return {name: address for name, address in found.items() if address}

    def described(self) -> list[dict[str, Any]]:
        """Of an address only the host is shown, since the rest may hold a password."""
        found = self.addresses()
        hosts = {name: {"host": urlsplit(each.url).hostname, "text": each.text} for name, each in found.items()}
        return [{"name": name, **hosts.get(name, {})} for name in self.lasting()]

    def absent(self) -> list[str]:
        """Those that a forget by this process cannot reach."""
        lasting = self.lasting() if self._wait_for_absent else []
        return [name for name in lasting if name not in (*self.registered, *self.addresses())]

    def _require_free(self, name: str, taken: Iterable[str]) -> None:
        if inputs.name(name, "A place's name") in (*_REMARKS, *taken, *(own.name for own in self.all(Visit(), ()))):
            raise InputError(f"There is already a place called {name}. Choose another name.")

    def register_address(self, name: str, address: Address) -> None:
        with self._store.writing():
            self._require_free(name, (other for other, stored in self._remembered().items() if stored is True))
            self._remember(name, address.hidden(self._store.keys, name))

    def register(self, place: Place, lasting: bool | None) -> None:
        name = getattr(place, "name", None)
        if not isinstance(name, str) or not all(hasattr(place, call) for call in ("preview", "erase", "check")):
            raise InputError("A place needs a name and the methods preview, erase and check.")
        self._require_free(name, self.addresses())
        lasting = bool(getattr(place, "lasting", True) if lasting is None else lasting)
        if lasting != (name in self.lasting()):
            self._remember(name, lasting)
        self.registered[name] = Registered(place, lasting)

    def unregister(self, name: str) -> None:
        awaited = {due for job in self._store.jobs() for due in job.ledger["places"] if due not in job.ledger["done"]}
        awaited -= {place.name for place in self.all(Visit(), ())}
        if name not in (*self.registered, *self.lasting(), *awaited):
            raise InputError("No place of that name is registered. `olvido places` lists them.")
        self._remember(name, False)
        self.registered.pop(name, None)

    def all(self, visit: Visit, due: Iterable[str] | None = None) -> list[WholePlace]:
        """In order. Weights train on a memory that is clean already, and the guard covers all that the others lost.

        Of the names that are `due`, by default the store's lasting places, any that is not here has a stand-in.
        """
        records, weights = RecordsPlace(self._store, visit), WeightsPlace(self._builds, visit)
        own, damaged = self.registered.values(), DamagedPlace(self._store)
        addresses = self.addresses()
        called = (addresses if self._wait_for_absent else ()) if due is None else addresses.keys() & set(due)
        here = [
            records,
            ThreadsPlace(records),
            ImportsPlace(self._store),
            self.caches,
            *own,
            *(Webhook(name, addresses[name], visit) for name in sorted(called)),
            weights,
            damaged,
            RequestsPlace(self._store),
            self._guard,
        ]
        absent = self.absent() if due is None else sorted(set(due) - {place.name for place in here})
        return [*here, *(Absent(name, self._remembered().get(name)) for name in absent)]
