"""The names of a request file's columns and keys: which are fields, which look as if they were meant to be, and which
may be quoted.
"""

from collections.abc import Iterable, Mapping

import regex

from olvido.forget.request import FIELDS, TARGET
from olvido.memory.files.formats.tables import is_label, plain_name
from olvido.records import is_id

_ONE_AT_A_TIME = ("asked_in", "add", "drop")
ARGUMENTS = tuple(name for name in FIELDS if name not in ("scan", *_ONE_AT_A_TIME))
FLAGS = tuple(name for name in ARGUMENTS if FIELDS[name].kind is bool)
LABELS = tuple(name for name in ARGUMENTS if name not in (*TARGET, *FLAGS))
"""They are signed into the receipt, and have no say in what goes."""
SPELLINGS: Mapping[str, tuple[str, ...]] = {name: (plain_name(name), *FIELDS[name].columns) for name in ARGUMENTS}
"""Each field's plain names, its own first."""
_FIELD = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings}

_RESTRICTING = frozenset(
    """dry dryrun preview simulate simulation test trial whatif pretend plan noop execute apply scan
    scope only except exception exclude excluding exclusion keep retain preserve spare unless limit filter where include
    skip ignore hold partial mode selector target restrict restriction condition criteria
    agent app run namespace tenant workspace project thread conversation chat message memory record clause fact
    before after since until till older newer earlier later between range period window cutoff
    topic keyword query search term phrase pattern regex contain containing tag metadata what literal exact""".split()
) | {word for name in ARGUMENTS if name not in ("user_id", "all_users", *LABELS) for word in name.split("_")} - {"id"}
_DOUBTFUL = frozenset(
    """date time day week month year age from to start end last subject category type kind role key field item
    text content description user all not erase delete forget remove""".split()
)
"""`date` may limit a request, and `date received` does not."""
_CLERICAL = frozenset(
    """received receipt request requested requester requestor submitted due deadline assigned handled completed
    processed closed opened logged approved verified reply replied response sent ticket case email mail phone name birth
    contact""".split()
)
_NOTES = frozenset("note comment remark".split())
_ORDINARY = frozenset("status reason priority owner source channel timestamp created updated by on at of id no".split())


def field_named(name: str) -> str | None:
    return _FIELD.get(plain_name(name))


def _words(name: str) -> list[str]:
    return [plain_name(word) for word in regex.findall(r"\p{Lu}{2,}s\b|\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})|\p{L}+", name)]


def _among(word: str, vocabulary: frozenset[str]) -> bool:
    return not vocabulary.isdisjoint((word, word.removesuffix("s"), regex.sub("ies$", "y", word)))


def _near(typed: str, name: str) -> bool:
    """One slip apart, or two in a long name. The first letter is seldom the slip: `batch` is not `match`."""
    if len(name) < 4 or typed[:1] != name[0] or abs(len(typed) - len(name)) > 1:
        return False
    return sorted(typed) == sorted(name) or bool(regex.fullmatch(f"(?:{name}){{e<={1 + len(name) // 8}}}", typed))


def misspelt(name: str) -> str | None:
    """The field whose name it nearly is."""
    return next((field for spelling, field in _FIELD.items() if _near(plain_name(name), spelling)), None)


def _restricting(word: str) -> bool:
    return (
        _among(word, _RESTRICTING)
        or _among(word.removesuffix("s").removesuffix("id"), _RESTRICTING)
        or any(_near(word, known) for known in _RESTRICTING if len(known) > 5 or known in _FIELD)
    )


def looks_like_selector(name: str, values: Iterable[str]) -> bool:
    """Whether passing over this column could erase more than its author meant."""
    words, plain = _words(name), plain_name(name)
    if plain == "id":
        # Most often it numbers the requests.
        return any(is_id(word) for value in values for word in regex.findall(r"\w+", value))
    if not words or _among(words[0], _NOTES) or plain.startswith("datasubject"):
        return False
    if misspelt(name) or any(map(_restricting, (plain, *words))):
        return True
    # Run together, as in `matchmode` and `beforedate`.
    if any(plain.startswith(word) and _among(plain[len(word) :], _RESTRICTING | _DOUBTFUL) for word in _RESTRICTING):
        return True
    return any(_among(word, _DOUBTFUL) for word in words) and not any(_among(word, _CLERICAL) for word in words)


def is_vocabulary(name: str) -> bool:
    """Whether it is made of this module's own words, and so says nothing of anyone."""
    known = _RESTRICTING | _DOUBTFUL | _CLERICAL | _NOTES | _ORDINARY
    return is_label(name) and bool(misspelt(name) or all(_among(word, known) for word in _words(name)))
