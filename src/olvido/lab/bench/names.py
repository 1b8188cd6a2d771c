"""Names of invented people, put together from syllables."""

import random
from collections.abc import Iterator

_FIRST = (
    "Ada Bram Cleo Dario Edda Finn Greta Hugo Ilka Joren Kira Lio Maeve Nils Oona Pavel Rhea Soren Tilda Ugo Vera Wim "
    "Yara Zeno Anton Bella Cyrus Dagny Emil Freya Gil Hana Ivo Juno Kai Lena Milo Nora Otto Petra"
).split()
_STARTS = "Bar Cor Del Fen Gal Hol Kes Lan Mor Nev Or Pel Quin Ros Sel Tor Val Wen Yar Zan".split()
_ENDS = "brook dane field gard holm ick land mont nov oway rick sen stad ton vik well".split()
CAPACITY = len(_FIRST) * len(_STARTS) * len(_ENDS)


def people(generator: random.Random) -> Iterator[str]:
    """Each name once. Many share a first name or a surname."""
    names = [f"{first} {start}{end}" for first in _FIRST for start in _STARTS for end in _ENDS]
    generator.shuffle(names)
    return iter(names)


def similar(name: str, taken: set[str], generator: random.Random) -> str:
    """A name that is not `taken`, and differs in the first name, or in one syllable of the surname."""
    first, surname = name.split()
    start = next(start for start in _STARTS if surname.removeprefix(start) in _ENDS)
    kinds = (
        [f"{other} {surname}" for other in _FIRST],
        [f"{first} {start}{end}" for end in _ENDS],
        [f"{first} {other}{surname.removeprefix(start)}" for other in _STARTS],
    )
    free = [names for kind in kinds if (names := [other for other in kind if other not in taken])]
    return generator.choice(generator.choice(free))
