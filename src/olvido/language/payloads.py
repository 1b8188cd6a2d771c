"""The messages of chat APIs: which of their strings are text, and which of their parts a provider has signed.

A string is text unless it is known to be structure, so a field that an API gains is cleaned and not passed on.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

Edit: TypeAlias = Callable[[str, bool], str]
"""Is given a text, and whether it is data, such as an argument of a tool."""

_STRUCTURE = frozenset(
    """role type id name object model status format detail phase signature thought_signature encrypted_content
    encrypted_index obfuscation media_type mime_type url image_url file_url file_data data base64 partial_image_b64
    ttl tool_choice include stop_reason finish_reason effort reasoning_effort summary service_tier truncation
    verbosity modalities voice system_fingerprint server_label code_version model_provider model_name output_version
    namespace""".split()
)
_EXACT = frozenset(
    "stop stop_sequence stop_sequences required pattern model user_id safety_identifier prompt_cache_key".split()
)
"""Structure even with spaces in it: the request would mean something else if it changed."""
_DATA = ("arguments", "args", "input", "variables", "parsed")
_OPAQUE = ("redacted_thinking", "reasoning.encrypted")


def is_prose(value: Any) -> bool:
    """No id, label, address or encoded file has a space in it."""
    return isinstance(value, str) and " " in value.strip()


def is_structure(key: str, value: str) -> bool:
    labels = key in _STRUCTURE or key.endswith(("_id", "_ids"))
    return key.startswith("$") or key in _EXACT or (labels and not is_prose(value))


def is_opaque(part: Any) -> bool:
    """Reasoning that only its provider can read. It may hold anything that the model saw."""
    if not isinstance(part, Mapping):
        return False
    sealed = part.get("type") in ("reasoning", "compaction") and part.get("encrypted_content")
    return bool(sealed or part.get("type") in _OPAQUE)


def is_signed(part: Any) -> bool:
    """Reasoning that a provider refuses once it, or anything before it, has been changed."""
    reasons = isinstance(part, Mapping) and str(part.get("type")).startswith(("thinking", "reasoning"))
    return is_opaque(part) or bool(reasons and (part.get("signature") or part.get("id") or "extras" in part))


def without(value: Any, goes: Callable[[Any], bool]) -> Any:
    """The same, less the parts anywhere in it for which `goes` is true."""
    if isinstance(value, dict):
        return {key: without(item, goes) for key, item in value.items() if not goes(item)}
    return [without(item, goes) for item in value if not goes(item)] if isinstance(value, list) else value


def without_id(item: dict[str, Any]) -> dict[str, Any]:
    """OpenAI refuses a reply or a call that has its id, if the reasoning before it is missing."""
    bound = item.get("type") in ("message", "function_call", "custom_tool_call")
    return {name: value for name, value in item.items() if not (bound and name == "id")}


def edited(value: Any, edit: Edit, key: str = "") -> Any:
    """Each text in it edited. JSON stays valid, and what would give an edited text away goes with it."""
    if isinstance(value, str):
        return value if is_structure(key, value) or not value.strip() else _text(value, edit, False)
    if isinstance(value, list):
        pairs = ((item, edited(item, edit, key)) for item in value)
        return [new for old, new in pairs if new == old or not is_signed(old) or old["type"] == "reasoning"]
    if not isinstance(value, dict):
        return value
    if key in _DATA:
        return _data(value, edit)
    # A document's text is under the name that an image's bytes have.
    document = value.get("type") == "text"
    new = {name: edited(item, edit, "text" if document and name == "data" else name) for name, item in value.items()}
    if new != value:
        echoes = ("logprobs", *["encrypted_content"] * is_signed(value), *["data"] * ("transcript" in value))
        new |= {name: [] if isinstance(new[name], list) else None for name in echoes if name in new}
    return new


def _text(text: str, edit: Edit, data: bool) -> str:
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            clean = _data(parsed := json.loads(text), edit)
            return text if clean == parsed else json.dumps(clean, ensure_ascii=False)
    return edit(text, data)


def _data(value: Any, edit: Edit) -> Any:
    """Here keys and numbers are text too."""
    if isinstance(value, dict):
        return {key: _data(item, edit) for key, item in value.items() if _data(str(key), edit) == str(key)}
    if isinstance(value, list):
        return [_data(item, edit) for item in value]
    if isinstance(value, str):
        return _text(value, edit, True) if value.strip() else value
    return None if type(value) in (int, float) and edit(str(value), True) != str(value) else value
