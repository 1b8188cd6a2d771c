"""Many requests at once, from a list or a file. All are checked before any is carried out."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from olvido.errors import InputError
from olvido.forget.request import FIELDS, Order, Request, read_request
from olvido.memory.files.formats.pairs import named_fields
from olvido.memory.files.formats.rows import located
from olvido.memory.files.formats.tables import Columns, plain_name

MAX_REQUESTS = 10_000
_ARGUMENTS = tuple(name for name in FIELDS if name != "scan")
_FLAGS = {name for name in _ARGUMENTS if FIELDS[name].kind is bool}
# A table's one required column is called "text".
_COLUMNS: Columns = {"text" if n == "user_id" else n: (plain_name(n), *FIELDS[n].columns) for n in _ARGUMENTS}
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
            if not isinstance(item.get("strict", False), bool):
                raise InputError("strict must be True or False.")
            batch.append(
                read_request(
                    {
                        "scan": order.scan,
                        "actor": order.actor,
                        "reference": order.reference,
                        "expect_match": order.expect_match,
                        **item,
                    }
                )
            )
    return batch


def _arguments(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """In a table an empty cell is no value, and every value is text."""
    given = {"user_id" if name == "text" else name: value for name, value in fields.items() if value not in ("", None)}
    for name in given.keys() & _FLAGS:
        given[name] = _TRUTH.get(str(given[name]).lower(), given[name])
    if isinstance(given.get("ids"), str):
        given["ids"] = re.findall(r"[^\s,;]+", given["ids"])
    return given
