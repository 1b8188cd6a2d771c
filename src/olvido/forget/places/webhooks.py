"""A place at an address. Each forget is posted to it, signed as Standard Webhooks describes, until it confirms."""

import base64
import hmac
import ipaddress
import json
import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from olvido import calling
from olvido.errors import InputError, OlvidoError
from olvido.forget.place import Visit, WholePlace
from olvido.places import Erasure, Finding
from olvido.store.keys import Keys

TIMEOUT, LONGEST = 10.0, 300.0
HURRIED = 2.0
"""Seconds that a place gets when a store is being opened."""
PAUSES = (0.5, 2.0)
"""Seconds before each further try within one visit."""
_PREFIX = "whsec_"
_CONFIRMS = {
    "erased": "The place confirmed over HTTP that it has erased this. Olvido did not look there.",
    "untouched": "The place answered over HTTP that it had none of this. Olvido did not look there.",
    "retained": "The place answered over HTTP that it keeps some of this on purpose.",
}
_LOST = Finding("not_covered", "The list of what was erased is lost, as after a restore, so this place was not told.")


class Address(NamedTuple):
    url: str
    text: bool
    timeout: float
    secret: str

    @classmethod
    def checked(cls, url: object, text: object, timeout: object) -> "Address":
        parts = urlsplit(url := calling.address(url, "A place's address"))
        local = parts.hostname == "localhost"
        with suppress(ValueError):
            if (number := ipaddress.ip_address(parts.hostname or "")).is_link_local:
                raise InputError("A place cannot be at a link-local address. Give it a name or another address.")
            local = number.is_loopback
        if not isinstance(text, bool):
            raise InputError("text must be True or False.")
        if text and parts.scheme != "https" and not local:
            raise InputError(
                "A place that is sent the erased text needs an https:// address, unless it is on loopback."
            )
        if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout <= LONGEST:
            raise InputError(f"timeout must be a number of seconds, above 0 and at most {LONGEST:g}.")
        return cls(url, text, timeout, _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode())

    def hidden(self, keys: Keys, name: str) -> str:
        """Whoever can write to the database must not be able to have erased text sent to an address of their own."""
        return base64.b64encode(keys.encrypt(json.dumps(self).encode(), f"place {name}")).decode()


def revealed(keys: Keys, name: str, stored: object) -> Address | None:
    with suppress(ValueError, TypeError):
        return Address(*json.loads(keys.decrypt(base64.b64decode(stored), f"place {name}") or b""))  # type: ignore[arg-type]
    return None


class Webhook(WholePlace):
    """Made for one visit. Once it has failed, the other jobs of that visit do not wait for it."""

    built_in = False

    def __init__(self, name: str, address: Address, visit: Visit) -> None:
        self.name, self._address, self._visit = name, address, visit
        self._answers: dict[str, Finding] = {}

    def preview(self, erasure: Erasure) -> int:
        return len(erasure.ids) + len(erasure.redacted)

    def needs_escrow(self, erasure: Erasure) -> bool:
        return True

    def erase(self, erasure: Erasure) -> None:
        if erasure.ids == (erasure.job_id,):
            return
        if self.name in self._visit.silent:
            raise OlvidoError("It did not answer for another forget just now, so it was not called.")
        limit = min(self._address.timeout, HURRIED) if self._visit.quick else self._address.timeout
        body, began = self._body(erasure), time.monotonic()
        for pause in (*(() if self._visit.quick else PAUSES), None):
            try:
                reply = calling.post(self._address.url, body, self._headers(erasure, body), limit)
            except calling.Unanswered as error:
                if pause is None or time.monotonic() - began + pause > limit:
                    # An error status may be for this one forget, and must not keep the others waiting for ever.
                    self._visit.silent.update([self.name] * (time.monotonic() - began >= limit))
                    raise OlvidoError(f"It {error}.") from None
                time.sleep(pause)
            else:
                self._answers[erasure.job_id] = _finding(reply)
                return

    def check(self, erasure: Erasure) -> Finding:
        return self._answers.get(erasure.job_id, _LOST)

    def _body(self, erasure: Erasure) -> bytes:
        names = ("job_id", "reference", "user_ids", "whole_users", "ids", "redacted", *["texts"] * self._address.text)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        data = {name: getattr(erasure, name) for name in names}
        return json.dumps({"type": "olvido.forget", "timestamp": now, "data": data}).encode()

    def _headers(self, erasure: Erasure, body: bytes) -> dict[str, str]:
        id, now, key = f"msg_{erasure.job_id}", int(time.time()), self._address.secret.removeprefix(_PREFIX)
        signature = hmac.digest(base64.b64decode(key), f"{id}.{now}.".encode() + body, "sha256")
        return {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(now),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }


def _finding(reply: bytes) -> Finding:
    """None of its own words reach the receipt, since they may quote what was erased."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        answer: Any = json.loads(reply)
        if answer["status"] == "pending":
            return Finding("pending", "It answered that it has not finished.")
        count = answer.get("count", 0)
        if type(count) is int and 0 <= count < 2**53:
            return Finding(answer["status"], _CONFIRMS[answer["status"]], {"count": count} if "count" in answer else {})
    return Finding("pending", 'Its answer was no confirmation, which is JSON such as {"status": "erased"}.')
