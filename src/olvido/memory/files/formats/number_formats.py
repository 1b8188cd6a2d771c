"""What a spreadsheet shows for a value, under the formats that ids are given: 00000, "P-"0000, 000-00-0000.

None means that it cannot be told. Separators for thousands and decimals, for one, depend on who opens the file.
"""

import regex

_PIECE = regex.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|.', regex.IGNORECASE | regex.DOTALL)
_UNSEEN = regex.compile(
    r"[_*].|\[(?:black|blue|cyan|green|magenta|red|white|yellow|color ?\d+|\$-[0-9a-f]{1,4})\]", regex.IGNORECASE
)
_ITSELF = regex.compile(r"(?![abdeghmnrsy])[\p{L}\p{Sc} +():-]", regex.IGNORECASE)
_AT_MOST = regex.compile(r"\[<=(\d{1,15})\]")
_PADDING = {"0": "0", "#": "", "?": " "}


def _sections(code: str) -> list[list[str]]:
    """For positive numbers, negative ones, zero and text."""
    sections: list[list[str]] = [[]]
    for piece in _PIECE.findall(code):
        if piece == ";":
            sections.append([])
        elif not _UNSEEN.fullmatch(piece):
            sections[-1].append(piece)
    return sections


def _literal(piece: str) -> str | None:
    if len(piece) > 1 and piece[0] in '"\\':
        return piece[1:-1] if piece[0] == '"' else piece[1]
    return piece if _ITSELF.fullmatch(piece) else None


def _joined(parts: list[str | None]) -> str | None:
    return None if None in parts else "".join(filter(None, parts)).strip() or None


def _around(value: str, section: list[str]) -> str | None:
    return _joined([value if piece.lower() in ("@", "general") else _literal(piece) for piece in section])


def show_text(text: str, code: str) -> str | None:
    sections = _sections(code)
    return _around(text, sections[-1]) if len(sections) > 3 or "@" in sections[-1] else text


def show_number(number: float, code: str) -> str | None:
    sections = _sections(code)
    section, digits = sections[0], str(int(number)) if number == int(number) else repr(number)
    if number < 0:
        return digits if code.lower() in ("general", "@", "0") else None
    if len(sections) == 2 and section and (limit := _AT_MOST.fullmatch(section[0])):
        # The built-in formats for phone numbers and postcodes.
        section = section[1:] if number <= int(limit[1]) else sections[1]
    elif any(piece.startswith(("[<", "[>", "[=")) for pieces in sections for piece in pieces):
        return None
    elif number == 0 and len(sections) > 2:
        section = sections[2]
    places = [n for n, piece in enumerate(section) if piece in _PADDING]
    if not places:
        return _around(digits, section)
    if not digits.isdigit():
        return None
    parts = [_literal(piece) for piece in section]
    digits = digits.lstrip("0")
    for n in reversed(places):
        taken = digits if n == places[0] else digits[-1:]
        parts[n], digits = taken or _PADDING[section[n]], digits.removesuffix(taken)
    if number < 1000 and section.count("0") < 4:
        # Too short for a separator of thousands to show. A comma after the last digit divides, and stays unknown.
        parts = ["" if section[n] == "," and places[0] < n < places[-1] else part for n, part in enumerate(parts)]
    return _joined(parts)
