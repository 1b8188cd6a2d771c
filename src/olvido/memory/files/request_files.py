"""A file of requests: JSON, JSON Lines, CSV or xlsx. Unlike an import, it passes over nothing in silence."""

import re
from itertools import islice
from pathlib import Path
from typing import Any, TextIO
from zipfile import ZipFile

from olvido.errors import InputError
from olvido.memory.files import request_names as names
from olvido.memory.files.formats import archives, workbooks
from olvido.memory.files.formats.decoding import opened
from olvido.memory.files.formats.json_stream import json_items, looks_like_json
from olvido.memory.files.formats.layouts import Layout
from olvido.memory.files.formats.rows import located
from olvido.memory.files.formats.tables import csv_table, sheet_table
from olvido.memory.files.request_tables import COLUMNS, Read, RequestTable

_TRUTH = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_NOTHING = "it holds no items, or no header names a user_id column."


def read_requests(path: Path, most: int) -> Read:
    if archives.is_zip(path):
        with archives.archive(path) as zipped:
            read = _workbook(path, zipped, most + 1)
    else:
        with opened(path, None) as file:
            read = _text(file, most + 1)
    if len(read.requests) > most:
        raise InputError(f"{path}: it has more than the limit of {most:,} items. Split it.")
    if not read.requests:
        raise InputError(" ".join([f"{path}: {_NOTHING}", *(text[0].upper() + text[1:] for text in read.notices)]))
    return Read(
        [(f"{path}: {where}", _typed(request)) for where, request in read.requests],
        [f"{path}: {notice}" for notice in read.notices],
    )


def _typed(request: dict[str, object]) -> dict[str, object]:
    flags = {name: _TRUTH.get(str(value).lower(), value) for name, value in request.items() if name in names.FLAGS}
    ids = {"ids": re.findall(r"[^\s,;]+", listed)} if isinstance(listed := request.get("ids"), str) else {}
    return {**request, **flags, **ids}


def _text(file: TextIO, most: int) -> Read:
    if looks_like_json(file.read(65_536)):
        file.seek(0)
        requests = []
        for where, item in islice(json_items(file, unique_keys=True), most):
            with located(where):
                requests.append((where, _object(item)))
        return Read(requests, [])
    table = csv_table(file, COLUMNS)
    return RequestTable(table, Layout(), most).read() if table else Read([], [])


def _object(item: Any) -> dict[str, object]:
    if not isinstance(item, dict):
        raise InputError("a request must be an object.")
    request: dict[str, object] = {}
    for number, (key, value) in enumerate(item.items(), 1):
        if not (field := names.field_named(key)):
            # Any other key may be somebody's name or words, as in {"ana": "epilepsy"}.
            quoted = f' ("{key}")' * (names.is_vocabulary(key) and any(map(names.field_named, item)))
            meant = names.misspelt(key)
            fix = f"Name it {meant}." if meant else f"Take it out: the fields are {', '.join(names.ARGUMENTS)}."
            raise InputError(f"key {number}{quoted} is no field of a request. {fix}")
        if isinstance(value, float) and field not in (*names.LABELS, *names.FLAGS):
            raise InputError(f"{field} is a decimal number, whose spelling JSON does not keep. Write it as a string.")
        value = str(value) if type(value) in (int, float) else value
        if value not in ("", None) and request.setdefault(field, value) != value:
            raise InputError(f"two keys give {field}, and differ. Keep one.")
    return request


def _workbook(path: Path, zipped: ZipFile, most: int) -> Read:
    requests: list[tuple[str, dict[str, object]]] = []
    notices, first = [], 0
    for number, sheet in enumerate(workbooks.all_sheets(path, zipped), 1):
        with located(f"sheet {number}"):
            if table := sheet_table(sheet.lines, COLUMNS) if sheet.visible else None:
                found = RequestTable(table, sheet.layout(), most)
                if found.rows and first:
                    # It may as well list the requests that were turned down, or done.
                    raise InputError(
                        f"it holds requests, and so does sheet {first}. Put those to carry out on one sheet, "
                        "and hide or delete the other."
                    )
                read, first = found.read(), number if found.rows else first
                requests += [(f"sheet {number}: {where}", request) for where, request in read.requests]
                notices += [f"sheet {number}: {notice}" for notice in read.notices]
            elif any(any(cells) for _, cells in sheet.lines()):
                why = "having no user_id column" if sheet.visible else "being hidden"
                notices.append(f"not read, {why}: sheet {number}.")
    return Read(requests, notices)
