"""Many requests at once, from a list or a file. All are checked before any is carried out."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from olvido import inputs
from olvido.errors import InputError
from olvido.forgetting.forgetter import Order
from olvido.forgetting.request import Request, read_request
from olvido.importers.pairs import named_fields
from olvido.importers.rows import located
from olvido.importers.tables import Columns

MAX_REQUESTS = 10_000
_COLUMNS: Columns = {
    "text": ("userid", "user"),
    "all_users": ("allusers",),
    "ids": ("ids", "recordids", "recordid"),
    "session_id": ("sessionid", "session"),
    "about": ("about",),
    "everything": ("everything",),
    "match": ("match",),
    "strict": ("strict",),
    "actor": ("actor",),
    "reference": ("reference", "ticket"),
}
_ARGUMENTS = ("user_id", *list(_COLUMNS)[1:])
_TRUTH = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)


def read_batch(
    requests: Iterable[Mapping[str, Any]] | str | os.PathLike[str], order: Order
) -> list[tuple[Request, Order]]:
    if isinstance(requests, str | os.PathLike):
        items = [(where, _arguments(fields)) for where, fields in named_fields(Path(requests), _COLUMNS, MAX_REQUESTS)]
    elif isinstance(requests, Iterable) and not isinstance(requests, Mapping):
        items = [(f"request {n}", item) for n, item in enumerate(islice(requests, MAX_REQUESTS + 1), 1)]
    else:
        items = []
    if not 0 < len(items) <= MAX_REQUESTS:
        raise InputError(f"forget_many takes a file, or a list of 1 to {MAX_REQUESTS:,} requests.")
    batch = []
    for where, item in items:
        with located(where):
            if not isinstance(item, Mapping) or item.keys() - _ARGUMENTS:
                raise InputError(f"a request is a mapping with no keys but {', '.join(_ARGUMENTS)}.")
            selector = dict(item)
            actor = inputs.optional_name(selector.pop("actor", order.actor), "actor")
            reference = inputs.optional_name(selector.pop("reference", order.reference), "reference")
            if not isinstance(selector.get("strict", False), bool):
                raise InputError("strict must be True or False.")
            batch.append((read_request(**selector), replace(order, actor=actor, reference=reference)))
    return batch


def _arguments(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """In a table an empty cell is no value, and every value is text."""
    given = {"user_id" if name == "text" else name: value for name, value in fields.items() if value not in ("", None)}
    for name in given.keys() & {"all_users", "everything", "strict"}:
        given[name] = _TRUTH.get(str(given[name]).lower(), given[name])
    if isinstance(given.get("ids"), str):
        given["ids"] = re.findall(r"[^\s,;]+", given["ids"])
    return given
