"""For matching a description by the embedder: what people call a matter, and the words that they state it in."""

from collections.abc import Iterable

from olvido.language.terms import terms

_TRADES = """accountant analyst architect chef consultant dentist designer developer doctor electrician engineer
journalist lawyer manager mechanic nurse pharmacist pilot plumber professor programmer researcher scientist teacher"""
_STATED = {
    "live residence reside home city town address location vivo vive ciudad habite ville": (
        "live reside based settled moved relocated emigrated vivo vive mudado mude mudo habite vis vit demenage"
    ),
    "work job employer employment company workplace career trabajo empresa travail employeur": (
        f"work employed hired job position role started joined trabajo trabaja travaille {_TRADES}"
    ),
    "work job occupation profession role title position career": (
        f"work promoted retrained trabajo trabaja travaille {_TRADES}"
    ),
    "marital marriage relationship": "single married divorced engaged widowed separated",
    "diet dietary food": "vegan vegetarian pescatarian omnivore",
    "school university college": "study enrolled transferred",
    "car vehicle drive": "drive",
    "age": "old turned",
}
_CUES = [(frozenset(terms(called)), terms(stated)) for called, stated in _STATED.items()]


def cues_of(described: Iterable[str]) -> set[str]:
    """The terms that a statement on the described matter is likely to have."""
    given = set(described)
    return {cue for called, cues in _CUES if called & given for cue in cues}
