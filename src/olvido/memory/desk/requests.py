"""Privacy requests, from their arrival to their answer. Each step is on the signed log."""

import builtins
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

import regex
from dateutil.relativedelta import relativedelta

from olvido import inputs
from olvido.errors import InputError, StoreError
from olvido.memory.engine import Engine
from olvido.proof import log
from olvido.proof.receipt import Receipt
from olvido.proof.signers import signers_of, write_signers
from olvido.proof.slip import ANOTHERS, Details, Slip, details_of, wording_digest
from olvido.records import new_id
from olvido.store.protocol import Store
from olvido.store.requests import RequestRow

EVENT = "request"
KINDS = ("erasure", "access", "correction", "restriction")
STATES = ("open", "closed", "all")
RESOLUTIONS = ("answered", "refused", "withdrawn")
STEPS = ("exported", "corrected", "restored", "held", "released")
MAX_WORDING = 20_000


class RequestStep(NamedTuple):
    """Something that was done for a request.

    Attributes:
        name: `opened`, `extended`, `closed`, or what `Requests.record` was told.
        time: When, in ISO 8601.
    """

    name: str
    time: str


@dataclass(frozen=True, slots=True)
class PrivacyRequest:
    """What a person has asked for, and what has been done about it.

    Attributes:
        id: A random id.
        reference: Its ticket. A forget with this reference joins it.
        kind: `erasure`, `access`, `correction` or `restriction`.
        state: `open` or `closed`.
        received: The day that it came.
        due: The last day for its answer.
        user_id: Whose it is. None once it is closed, or if they are no user.
        wording: What they asked, in their words. None once it is closed.
        resolution: Once it is closed: `answered`, `refused` or `withdrawn`.
        pending: Whether a forget of its has yet to finish.
        receipts: Those with its reference, oldest first.
        steps: What else was done, oldest first.
    """

    id: str
    reference: str
    kind: str
    state: str
    received: date
    due: date
    user_id: str | None = field(default=None, repr=False)
    wording: str | None = field(default=None, repr=False)
    resolution: str | None = None
    pending: bool = False
    receipts: tuple[Receipt, ...] = field(default=(), repr=False)
    steps: tuple[RequestStep, ...] = ()

    @property
    def overdue(self) -> bool:
        """Whether it is open, and its due day has passed."""
        return self.state == "open" and self.due < date.today()

    def to_dict(self) -> dict[str, Any]:
        """The request as JSON values."""
        return {name: getattr(self, name) for name in (*self.__slots__, "overdue")} | {
            "received": self.received.isoformat(),
            "due": self.due.isoformat(),
            "receipts": [receipt.to_dict() for receipt in self.receipts],
            "steps": [step._asdict() for step in self.steps],
        }


class Requests:
    """A store's privacy requests, as `memory.requests`."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._store = engine, engine.store

    def open(
        self,
        *,
        kind: str,
        user_id: str | None = None,
        reference: str | None = None,
        wording: str | None = None,
        received: date | str | None = None,
        due: date | str | None = None,
    ) -> PrivacyRequest:
        """Put a request in the queue. Nothing is erased or exported yet.

        Args:
            kind: `erasure`, `access`, `correction` or `restriction`.
            user_id: Whose it is. Leave it out for someone who is only mentioned by others.
            reference: Its ticket, which no other request has. It stays on the log, so put nothing personal in it.
                The default is a random one.
            wording: What they asked, in their words.
            received: The day that it came, if not today.
            due: The last day for its answer. The default is a calendar month after `received`.
        """
        store, id, user = self._store, new_id(), inputs.optional_name(user_id, "user_id")
        kind, ticket = inputs.choice(kind, "kind", KINDS), _new_reference(reference, user) or f"R-{id[:8]}"
        came = date.today() if received is None else inputs.day(received, "received")
        # It is tomorrow already in some places.
        if (came - date.today()).days > 1:
            raise InputError("received is in the future. Give the day that the request came.")
        last = _due(came + relativedelta(months=1) if due is None else due, came)
        words = None if wording is None else inputs.text(wording, "wording", MAX_WORDING)
        row = RequestRow(id, ticket, kind, store.keys.user_tag(user) if user else "", came.isoformat(), last)

        def add() -> None:
            with store.writing():
                if store.requests.find(ticket):
                    raise InputError("Another request has that reference. Give each request its own.")
                store.requests.add(row, Details.new(user, words).to_bytes())
                self._log(row, "opened", kind=kind, received=row.received, due=last)

        store.retrying(add)
        self._engine.jobs.write_journal()
        return shown(store, row)

    def get(self, reference: str) -> PrivacyRequest:
        """One request, with its receipts.

        Args:
            reference: Its ticket.
        """
        return shown(self._store, self._row(reference))

    def list(
        self, *, state: str = "open", kind: str | None = None, user_id: str | None = None
    ) -> builtins.list[PrivacyRequest]:
        """The open requests with the first that is due first, and then the closed ones with the latest first.

        Args:
            state: `open`, `closed` or `all`.
            kind: If given, only those of this kind.
            user_id: If given, only this user's.
        """
        tag = None if user_id is None else self._store.keys.user_tag(inputs.user(user_id))
        return [shown(self._store, row) for row in rows_of(self._store, state, kind, tag)]

    def extend(self, reference: str, *, due: date | str) -> PrivacyRequest:
        """Change the day by which an open request is due.

        Args:
            reference: Its ticket.
            due: The new day.
        """
        with self._store.writing():
            row = self._row(reference, open=True)
            self._store.requests.set_due(row.id, last := _due(due, date.fromisoformat(row.received)))
            self._log(row, "extended", due=last)
        self._engine.jobs.write_journal()
        return self.get(reference)

    def record(self, reference: str, step: str) -> None:
        """Put on the log that something was done for an open request. A forget and an access export need no telling.

        Args:
            reference: Its ticket.
            step: `exported`, `corrected`, `restored`, `held` or `released`.
        """
        with self._store.writing():
            self._log(self._row(reference, open=True), inputs.choice(step, "step", STEPS))
        self._engine.jobs.write_journal(durable=False)

    @contextmanager
    def step(self, reference: str | None, user_id: str, step: str) -> Iterator[None]:
        """Around something that is done for a user: refuse if the request is not theirs, and else `record` it.

        Args:
            reference: The ticket of an open request. With None, nothing is checked or recorded.
            user_id: The user for whom it is done.
            step: As for `record`.
        """
        tags = "", self._store.keys.user_tag(inputs.user(user_id))
        if reference is not None and self._row(reference, open=True).tag not in tags:
            raise InputError(ANOTHERS)
        yield
        if reference is not None:
            self.record(reference, step)

    def slip(self, reference: str) -> Slip:
        """What lets the person check that a receipt is theirs. It can be had only while the request is open.

        Args:
            reference: Its ticket.
        """
        row = self._row(reference, open=True)
        if (details := details_of(self._store, row.id)) is None:
            raise StoreError("This request's details are lost, so it has no slip. Close it, and open another.")
        digest, key = wording_digest(details.secret, details.wording), write_signers(signers_of(self._store))
        return Slip(row.reference, row.kind, digest, details.secret, key)

    def close(self, reference: str, *, resolution: str = "answered") -> PrivacyRequest:
        """End a request, and erase its wording, its user id and the secret of its slip. It can be repeated.

        Args:
            reference: Its ticket.
            resolution: `answered`, `refused` or `withdrawn`. It cannot be `answered` while a forget of its is pending.
        """
        store, resolution = self._store, inputs.choice(resolution, "resolution", RESOLUTIONS)
        if resolution == "answered" and (found := self.get(reference)).pending and found.state == "open":
            raise InputError("A forget of this request is still pending. Finish it with `olvido resume`, then close.")
        with store.writing():
            if (row := self._row(reference)).closed is None:
                store.requests.close(row.id, datetime.now(UTC).isoformat(timespec="seconds"), resolution)
                self._log(row, "closed", resolution=resolution)
            elif row.resolution != resolution:
                raise InputError(f"That request is closed already, as {row.resolution}.")
        store.sweep()
        if self._engine.jobs.write_journal() or not store.purge():
            raise StoreError(
                "It is closed, but an open read or the journal keeps it from being erased. Close it again."
            )
        return self.get(reference)

    def _row(self, reference: str, *, open: bool = False) -> RequestRow:
        if (row := self._store.requests.find(inputs.name(reference, "reference").strip())) is None:
            raise InputError("No request has that reference. `olvido requests list --state all` shows them.")
        if open and row.closed:
            raise InputError("That request is closed, and what it held of the person is erased. Open a new one.")
        return row

    def _log(self, row: RequestRow, step: str, **fields: str) -> None:
        about = {"request": row.id, "reference": row.reference, "users": [row.tag] * bool(row.tag), "step": step}
        log.append(self._store, EVENT, about | fields)


def shown(store: Store, row: RequestRow) -> PrivacyRequest:
    details = None if row.closed else details_of(store, row.id)
    found = list(log.with_reference(store, row.reference))
    receipts = tuple(Receipt(entry, signature) for entry, signature in found if entry["event"] == "receipt")
    begun = {entry["job"] for entry, _ in found if entry["event"] == "block"}
    return PrivacyRequest(
        row.id,
        row.reference,
        row.kind,
        "closed" if row.closed else "open",
        date.fromisoformat(row.received),
        date.fromisoformat(row.due),
        details and details.user_id,
        details and details.wording,
        row.resolution,
        any(map(store.has_job, begun)),
        receipts,
        tuple(RequestStep(entry["step"], entry["time"]) for entry, _ in found if entry["event"] == EVENT),
    )


def rows_of(store: Store, state: str, kind: str | None, tag: str | None) -> list[RequestRow]:
    closed = {"open": [False], "closed": [True], "all": [False, True]}[inputs.choice(state, "state", STATES)]
    kind = kind if kind is None else inputs.choice(kind, "kind", KINDS)
    return [row for each in closed for row in store.requests.listed(closed=each, tag=tag) if kind in (None, row.kind)]


def replay(store: Store, entry: Mapping[str, Any]) -> None:
    """For a store that is behind its journal, which has no wording. Inside a transaction."""
    if entry["step"] == "opened" and not store.requests.find(entry["reference"]):
        tag = next(iter(entry["users"]), "")
        row = RequestRow(entry["request"], entry["reference"], entry["kind"], tag, entry["received"], entry["due"])
        store.requests.add(row, Details.new(store.user_with_tag(tag), None).to_bytes())
    elif entry["step"] == "extended":
        store.requests.set_due(entry["request"], entry["due"])
    elif entry["step"] == "closed":
        store.requests.close(entry["request"], entry["time"], entry["resolution"])


def lost_since(entries: Sequence[Mapping[str, Any]]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The requests whose corrections a replay of these cannot make again, and those that it opens with no wording."""

    def having(*steps: str) -> dict[str, None]:
        return {entry["reference"]: None for entry in entries if entry["event"] == EVENT and entry["step"] in steps}

    closed = having("closed")
    return tuple(having("corrected", "restored")), tuple(name for name in having("opened") if name not in closed)


def _new_reference(given: str | None, user_id: str | None) -> str | None:
    if given is None:
        return None
    reference = inputs.name(given, "reference").strip()
    if regex.search(r"\p{Cc}", reference):
        raise InputError("A reference must be one line, with no control characters.")
    if inputs.names_user(reference, user_id):
        raise InputError("The reference has the user's id in it, and stays on the log for good. Use a ticket number.")
    return reference


def _due(given: date | str, received: date) -> str:
    if (day := inputs.day(given, "due")) < received:
        raise InputError("due is before the day that the request was received.")
    return day.isoformat()
