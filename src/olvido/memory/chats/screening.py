"""A model's reply on its way to the client, less what restates something forgotten."""

from typing import Any

import regex

from olvido.language.clauses import sentences
from olvido.language.payloads import edited
from olvido.memory.engine import Engine
from olvido.records import WITHHELD_MARK

_JSON = regex.compile(r'\s*(?:\{|\[\s*(?:[\[{"\d\]]|$))')
_MAY_END = regex.compile(r"[.!?…;؟।。！？；\n]")


class Screen:
    """It is not `active` for a user who has had no words forgotten, and then nothing need be held back."""

    def __init__(self, engine: Engine, user_id: str) -> None:
        self._engine, self._user_id, self.withheld = engine, user_id, 0
        with engine.reading(user_id) as view:
            self.active = engine.guard.has_words(view)

    def value(self, value: Any) -> Any:
        return edited(value, lambda text, _: Sentences(self).release(text, whole=True)) if self.active else value

    def sentence(self, text: str) -> str:
        with self._engine.reading(self._user_id) as view:
            shown = self._engine.guard.screen(view, text, WITHHELD_MARK)
        self.withheld += shown.withheld
        return str(shown)


class Sentences:
    """One streamed text. A sentence is let out once the next has begun. JSON, and all that is `held`, waits whole."""

    def __init__(self, screen: Screen, *, held: bool = False) -> None:
        self._screen, self._held, self._waiting = screen, held, ""
        self._begun = self._after_mark = self._may_end = False

    def feed(self, piece: str) -> str:
        self._waiting += piece
        self._may_end |= bool(_MAY_END.search(piece))
        if self._held or not self._may_end or (not self._begun and _JSON.match(self._waiting)):
            return ""
        shown = self.release(self._waiting, whole=False)
        self._may_end = bool(_MAY_END.search(self._waiting.rstrip()[-4:])) or self._waiting[-1:].isspace()
        return shown

    def finish(self) -> str:
        text, self._waiting = self._waiting, ""
        return self.release(text, whole=True) if self._begun else str(self._screen.value(text))

    def release(self, text: str, *, whole: bool) -> str:
        """Unless it is `whole`, its last sentence goes on waiting."""
        found, shown = list(sentences(text)), []
        self._waiting = "" if whole else "".join(found.pop())
        for lead, sentence in found:
            said = sentence.rstrip()
            screened = self._screen.sentence(said) if said else ""
            if not (self._after_mark and screened == WITHHELD_MARK):
                shown.append(lead + screened)
            shown.append(sentence[len(said) :])
            self._begun, self._after_mark = True, screened == WITHHELD_MARK != said
        return "".join(shown)
