"""JSON, URL and HTML escapes, behind which tool output and pasted pages hold names and words."""

import html
import json
import re
from html.entities import codepoint2name
from urllib.parse import quote, quote_plus, unquote

DEPTH = 3
"""How many layers are undone, as for a URL in JSON in JSON."""
_SIGN = re.compile(r"[\\%&=]")
_JSON = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])++')
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|\w{2,31});")
_QUERY_VALUE = re.compile(r"([?&][\w.-]{1,64}=)([^\s&#]++)")


def may_have_escapes(text: str) -> bool:
    return _SIGN.search(text) is not None


def escape_signs(text: str) -> list[int]:
    """Where an escape may begin."""
    return [sign.start() for sign in _SIGN.finditer(text)]


def _json(escapes: re.Match[str]) -> str:
    # Half a surrogate pair cannot be encoded.
    return str(json.loads(f'"{escapes[0]}"').encode(errors="replace").decode())


def unescaped(text: str) -> str:
    for _ in range(DEPTH if may_have_escapes(text) else 0):
        plain = _ENTITY.sub(lambda entity: html.unescape(entity[0]), _JSON.sub(_json, text))
        plain = unquote(_QUERY_VALUE.sub(lambda value: value[1] + value[2].replace("+", " "), plain))
        if plain == text:
            break
        text = plain
    return text


def readings(text: str) -> tuple[str, ...]:
    """The text unescaped, and also as it stands: what follows the backslash in C:\\Users\\nadia is no line break."""
    plain = unescaped(text)
    return (text,) if plain == text else (plain, text)


def spellings(text: str) -> set[str]:
    """The ways that programs commonly escape a text, each also as it would be inside JSON strings."""
    escaped = html.escape(text)
    found = {text, json.dumps(text)[1:-1], quote(text), quote(text, safe=""), quote(text, safe=" "), quote_plus(text)}
    for marked in (escaped, escaped.replace("&#x27;", "&#39;"), html.escape(text, quote=False)):
        found.add(marked)
        for entity in ("&#{0};", "&#x{0:x};", "&{1};"):
            pieces = (
                c if c.isascii() else entity.format(ord(c), codepoint2name.get(ord(c), f"#{ord(c)}")) for c in marked
            )
            found.add("".join(pieces))
    for _ in range(DEPTH - 1):
        found |= {json.dumps(spelling, ensure_ascii=False)[1:-1] for spelling in found}
    return found
