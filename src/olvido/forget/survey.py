"""What each user would lose to a forget. Nothing here changes anything, so it needs no lock on the store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from olvido.errors import InputError
from olvido.forget.borrowing import Borrowed, borrowed
from olvido.forget.kept_items import keepers_for, selections
from olvido.forget.place import Loss, WholePlace
from olvido.forget.request import Request
from olvido.forget.select import Selection, select
from olvido.forget.walk import Reach, walk
from olvido.lineage.cache import Views
from olvido.lineage.views import View
from olvido.reasons import Reason
from olvido.store.protocol import Store


class Part(NamedTuple):
    """One user's part of a forget."""

    view: View
    reach: Reach
    loss: Loss

    @property
    def matters(self) -> bool:
        return bool(self.reach.request.user_id or self.loss.matched or self.loss.change.removed or self.view.damaged)


def users_of(store: Store, request: Request) -> list[str]:
    if request.replay is not None:
        return list(request.replay)
    return store.user_ids() if request.user_id is None else [request.user_id]


@dataclass(frozen=True, slots=True, repr=False)
class Surveyor:
    """For one request. `spared` has the version at which each user was found to have nothing to do with it."""

    views: Views
    places: Sequence[WholePlace]
    job_id: str
    spared: dict[str, int] = field(default_factory=dict)

    def _part(self, view: View, request: Request, selection: Selection, theirs: Borrowed) -> Part:
        reach, loss = walk(view, request, selection, theirs), Loss(self.job_id)
        for place in self.places:
            place.block(reach, loss)
        return Part(view, reach, loss)

    def spare(self, request: Request) -> list[str]:
        """The users who are not spared. With all users, each is looked at in turn and left to the cache's cap."""
        store, concerned = self.views.store, []
        if request.user_id is not None or request.replay is not None:
            return users_of(store, request)
        versions = store.versions()
        for user in store.user_ids():
            if self.spared.get(user, -1) != versions.get(store.keys.user_tag(user)):
                with self.views.reading(user, salvage=True) as view:
                    found = self._part(view, request, select(view, request), Borrowed())
                    if found.matters or found.loss.near_misses:
                        concerned.append(user)
                    else:
                        self.spared[user] = view.version
        return concerned

    def _with_kept_items(
        self, view_of: Callable[[str], View], request: Request, own: dict[str, Part]
    ) -> dict[str, Part]:
        """The user's own part is made again, so that their threads and their guard know what the items said."""
        keepers = list(map(view_of, keepers_for(self.views.store, request)))
        found = (self._part(view, request, chosen, Borrowed()) for view, chosen in selections(keepers, request))
        parts = {p.view.user_id: p for p in found if p.loss.matched or p.loss.near_misses}
        if request.user_id and (claims := {claim for part in parts.values() for claim in part.reach.claims}):
            view, reach, _ = own[request.user_id]
            parts[request.user_id] = self._part(view, request, reach.selection, Borrowed(claims=claims))
        return parts

    def parts(self, view_of: Callable[[str], View], request: Request) -> list[Part]:
        """Those of the users named, and of everyone whom a shard has told what they lose."""
        found = (self._part(v, request, select(v, request), Borrowed()) for v in map(view_of, self.spare(request)))
        parts = {part.view.user_id: part for part in found if part.matters or part.loss.near_misses}
        parts |= self._with_kept_items(view_of, request, parts)
        links = self.views.store.artifacts("link")
        while reached := {
            user: theirs
            for user, theirs in borrowed(links, ((p.view.lineage, p.reach.touched) for p in parts.values())).items()
            if user not in parts or parts[user].reach.borrowed.sources != theirs.sources
        }:
            for user, theirs in reached.items():
                selection = parts[user].reach.selection if user in parts else Selection()
                theirs.claims = parts[user].reach.borrowed.claims if user in parts else set()
                parts[user] = self._part(view_of(user), request, selection, theirs)
        _check_amendments(request, list(parts.values()))
        return list(parts.values())


def _check_amendments(request: Request, parts: Sequence[Part]) -> None:
    going = {match.id for part in parts for match in part.loss.matches} | {id for p in parts for id in p.reach.touched}
    dropped = {id for part in parts for id, why in part.reach.selection.near_misses.items() if why is Reason.DROPPED}
    held = {id for part in parts for id in part.reach.selection.restricted}
    if set(request.add) - going - held or set(request.drop) - dropped:
        raise InputError("An id in add or drop is no clause of this memory. Take them from a new dry run.")
    if going.intersection(request.drop):
        raise InputError("A dropped clause was made from text that goes, so it cannot stay. Drop its source too.")
