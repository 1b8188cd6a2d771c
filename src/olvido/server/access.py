"""Who is calling, and what they may do. Every route gets at memory through this."""

import json
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import Depends, Header, Request
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from olvido import inputs
from olvido.errors import OlvidoError
from olvido.forget.request import Plan
from olvido.memory import Memory
from olvido.proof import log
from olvido.proof.receipt import Receipt
from olvido.server.problems import Refusal
from olvido.server.tokens import Shown

REMEMBERED = 24 * 3600 * 10**6
"""Microseconds for which an idempotency key holds."""
IdempotencyKey = Annotated[
    str | None, Header(max_length=200, description="Repeating a request with it does nothing twice.")
]


@dataclass(frozen=True, slots=True)
class Caller:
    token: Shown
    _memory: Memory

    def memory(self, user_id: str | None, *scopes: str) -> Memory:
        """The memory, if the token has these scopes for this user. None asks for all users."""
        self.needs(*scopes)
        tag = None if user_id is None else self._memory.engine.store.keys.user_tag(inputs.name(user_id, "user_id"))
        if self.token.user not in (None, tag):
            cause = "this takes one that is not" if tag is None else "this request is for another"
            raise Refusal(403, f"This token is bound to one user, and {cause}.")
        return self._memory

    def own_user(self) -> str | None:
        """The user whom the token is bound to. An older token has no id in it, and finds only a stored user."""
        if self.token.user is None or self.token.user_id:
            return self.token.user_id
        return self._memory.engine.store.user_with_tag(self.token.user)

    def listening(self, user_id: str, *scopes: str) -> Memory:
        """The same, for what a user says. Through a token that may not erase, a request to forget is only proposed."""
        memory = copy(self.memory(user_id, *scopes))
        if memory.forget_requests == "erase" and "erase" not in self.token.scopes:
            memory.forget_requests = "propose"
        return memory

    def plan(self, plan: Plan) -> dict[str, Any]:
        return self.own_part(plan).to_dict()

    def own_part(self, plan: Plan) -> Plan:
        """A token that is bound to a user sees nothing of the others whom a shard has told."""
        if self.token.user:
            matches, near, review = (
                tuple(match for match in listed if match.user_id == plan.request.user_id)
                for listed in (plan.matches, plan.near_misses, plan.review)
            )
            plan = replace(plan, matches=matches, near_misses=near, review=review, similar_users=())
        return plan

    def shared(self, *scopes: str) -> Memory:
        """The memory, for what is no user's: the log's integrity, and the public key."""
        self.needs(*scopes)
        return self._memory

    def needs(self, *scopes: str) -> None:
        if missing := [scope for scope in scopes if scope not in self.token.scopes]:
            raise Refusal(403, f"This token lacks the scope {missing[0]}. `olvido token create` makes one that has it.")

    def may_see(self, entry: Any) -> bool:
        """A forget is its first user's. Others are listed only because a shard of hers had answered them."""
        return self.token.user is None or (entry["users"][:1] == [self.token.user] and not entry["all_users"])

    def receipts_of(self, job_id: str) -> list[Receipt]:
        return [r for r in log.receipts(self._memory.engine.store, None, job_id) if self.may_see(r.entry)]

    def is_running(self, job_id: str) -> bool:
        return any(job.id == job_id and self.may_see(job.ledger["receipt"]) for job in self._memory.engine.store.jobs())

    def once(self, key: str | None, body: BaseModel, work: Callable[[], list[str]]) -> list[str]:
        """Do the work at most once for a key. Only the ids that it returns are kept, so there is no text to erase."""
        if key is None:
            return work()
        store = self._memory.engine.store
        name = store.keys.fingerprint("idempotency", self.token.id, key).hex()
        # Salted with the key, which is not stored, so that no guess at an erased text can be tested against it.
        request = store.keys.fingerprint(
            "request", key, type(body).__name__, json.dumps(body.model_dump(), default=str)
        ).hex()

        def note(value: dict[str, Any] | None) -> None:
            with store.writing_for():
                store.put_ticket(name, json.dumps(value) if value else None, now := inputs.now(), now + REMEMBERED)

        with store.lease(f"request-{name[:2]}", wait=True):
            if earlier := json.loads(store.ticket(name, inputs.now()) or "null"):
                if earlier["request"] != request:
                    raise Refusal(422, "This Idempotency-Key was used for another request.")
                if "ids" not in earlier:
                    raise Refusal(409, "The server stopped during this request. Check its outcome, and use a new key.")
                return list(earlier["ids"])
            note({"request": request})
            try:
                ids = work()
            except OlvidoError:
                note(None)
                raise
            note({"request": request, "ids": ids})
            return ids


def _caller(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Caller:
    return Caller(request.scope["token"], request.app.state.memory)


Calling = Annotated[Caller, Depends(_caller)]
