"""Many requests at once, from a list or a file. All are checked before any is carried out."""

import os
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from olvido.errors import InputError, OlvidoWarning
from olvido.forget.request import FIELDS, TARGET, Order, Request, read_request
from olvido.memory.files.formats.rows import located
from olvido.memory.files.request_files import read_requests
from olvido.memory.files.request_names import ARGUMENTS, FLAGS

MAX_REQUESTS = 10_000


def _warn(notice: str) -> None:
    # `warnings.warn` speaks once for each line of code, so a service would pass over tomorrow's file in silence.
    caller = traceback.extract_stack(limit=4)[0]
    warnings.warn_explicit(notice, OlvidoWarning, caller.filename, caller.lineno or 0, module="olvido")


def read_batch(
    requests: Iterable[Mapping[str, Any]] | str | os.PathLike[str], order: Order, tell: Callable[[str], object] = _warn
) -> list[tuple[Request, Order]]:
    """`tell` hears of each part of a file that was not read."""
    items: Sequence[tuple[str, Mapping[str, Any]]] = []
    notices: list[str] = []
    if isinstance(requests, str | os.PathLike):
        items, notices = read_requests(Path(requests), MAX_REQUESTS)
    elif isinstance(requests, Iterable) and not isinstance(requests, Mapping):
        items = [(f"request {n}", item) for n, item in enumerate(islice(requests, MAX_REQUESTS + 1), 1)]
    if not 0 < len(items) <= MAX_REQUESTS:
        raise InputError(f"forget_many takes a file, or a list of 1 to {MAX_REQUESTS:,} requests.")
    batch, shared = [], {name: getattr(order, name) for name in FIELDS if name not in TARGET}
    for where, item in items:
        with located(where):
            if not isinstance(item, Mapping) or item.keys() - ARGUMENTS:
                raise InputError(f"a request is a mapping with no keys but {', '.join(ARGUMENTS)}.")
            if wrong := [name for name in FLAGS if not isinstance(item.get(name, False), bool)]:
                raise InputError(f"{wrong[0]} must be True or False.")
            batch.append(read_request({**shared, **item}))
    for notice in notices:
        tell(notice)
    return batch
