"""Where a phrase literally occurs."""

import regex

from olvido.language.escapes import readings
from olvido.language.terms import UNSPACED, fold

_LETTER = rf"[\w--[_{UNSPACED}]]"


class Phrase:
    """Matches whole words in order, whatever their case, accents, spacing and escapes.

    An address or a number must also end where the phrase does: `bob@example.com` is not in
    `bob@example.com.uk`, nor `555-0100` in `555-0100-7`.
    """

    def __init__(self, phrase: str) -> None:
        folded = fold(phrase).strip()
        joiner = r"[._+@:-]?" if regex.search(r"@|\d\S*$|^\S*\d|\w\.\w", folded) else ""
        before = rf"(?<!{_LETTER}{joiner})" if regex.match(f"(?V1){_LETTER}", folded) else ""
        after = rf"(?!{joiner}{_LETTER})" if regex.search(f"(?V1){_LETTER}$", folded) else ""
        body = r"\s+".join(regex.escape(part) for part in folded.split()) or "(?!)"
        self._pattern = regex.compile(f"(?V1){before}{body}{after}", cache_pattern=False)

    def occurs_in(self, text: str) -> bool:
        return any(self._pattern.search(fold(reading)) for reading in readings(text))

    def spans(self, folded: str) -> list[tuple[int, int]]:
        return [match.span() for match in self._pattern.finditer(folded)]
