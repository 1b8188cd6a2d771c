"""LangGraph's serialised values as plain JSON and back, so that a forget can read and edit them without LangGraph.

Keys that begin with $ hold structure, which `olvido.language.nested` leaves alone.
"""

import math
from typing import Any, NamedTuple

import ormsgpack

from olvido.errors import InputError

_OPTIONS = ormsgpack.OPT_NON_STR_KEYS
_STRUCTURE = ("type", "id", "role", "tool_call_id")
"""The fields of a message that only say what it is."""


class _Extension(NamedTuple):
    code: int
    value: Any


def _unpacked(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=lambda code, inner: _Extension(code, _unpacked(inner)), option=_OPTIONS)


def _is_object(value: Any) -> bool:
    """LangGraph packs an object as its module, its class, what it holds, and perhaps a method."""
    return (
        isinstance(value, list)
        and len(value) in (3, 4)
        and all(isinstance(part, str) for part in (*value[:2], *value[3:]))
    )


def _tree(value: Any) -> Any:
    if isinstance(value, _Extension):
        if not _is_object(value.value):
            return {"$extension": value.code, "value": _tree(value.value)}
        module, name, held, *method = value.value
        head = {"$object": [value.code, module, name, *method]}
        if module in ("uuid", "datetime", "zoneinfo"):
            return head | {"$value": _tree(held)}
        if not (isinstance(held, dict) and all(isinstance(key, str) and not key.startswith("$") for key in held)):
            return head | {"value": _tree(held)}
        fixed = _STRUCTURE if module.startswith("langchain_core.messages") else ()
        fields = {"$fixed": {key: _tree(item) for key, item in held.items() if key in fixed}}
        return head | {"fields": fields | {key: _tree(item) for key, item in held.items() if key not in fixed}}
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _tree(item) for key, item in value.items()}
        return {"$pairs": None, "value": [[_tree(key), _tree(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_tree(item) for item in value]
    if isinstance(value, bytes):
        return {"$bytes": None, "value": value.decode("latin-1")}
    return {"$float": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _value(tree: Any) -> Any:
    if isinstance(tree, list):
        return [_value(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "$object" in tree:
        code, module, name, *method = tree["$object"]
        held = next(_value(tree[key]) for key in ("$value", "value", "fields") if key in tree)
        return ormsgpack.Ext(code, ormsgpack.packb([module, name, held, *method], option=_OPTIONS))
    if "$extension" in tree:
        return ormsgpack.Ext(tree["$extension"], ormsgpack.packb(_value(tree["value"]), option=_OPTIONS))
    if "$pairs" in tree:
        return {tuple(key) if isinstance(key := _value(k), list) else key: _value(item) for k, item in tree["value"]}
    if "$bytes" in tree:
        return tree["value"].encode("latin-1")
    if "$float" in tree:
        return float(tree["$float"])
    return {key: _value(item) for key, item in (tree | tree.get("$fixed", {})).items() if key != "$fixed"}


def to_tree(serialised: tuple[str, bytes]) -> dict[str, Any]:
    form, data = serialised
    if form not in ("msgpack", "null", "bytes", "bytearray"):
        raise InputError("OlvidoSaver needs LangGraph's default serialiser: a forget must be able to read the state.")
    return {"$form": form, "value": _tree(_unpacked(data) if form == "msgpack" else bytes(data))}


def from_tree(tree: dict[str, Any]) -> tuple[str, bytes]:
    value = _value(tree["value"])
    return tree["$form"], ormsgpack.packb(value, option=_OPTIONS) if tree["$form"] == "msgpack" else value
