"""The words without which a message is no request to forget. Most messages have none, and need no model."""

import regex

_ERASING = regex.compile(
    r"""(?ix)\b(?: (?:forget|delete){e<=1}(?<!forgot)(?:ting|ten|d)?|forgte|froget|4get|delet\w+|eras\w+|wip(?:e|ed|ing)
    |purge|scrub|expunge|nuke|discard|un-?(?:save|remember|learn|know|hear|say)|remov(?:e|ed|al|ing)|get\ rid|strike
    |scratch|redact|off\ the\ record|want\ (?:\w+\ ){1,8}gone|(?:rub|take|cross)\ (?:\w+\ ){0,2}out\ (?:of\ your|what)
    |olv[ií]d\w+|b[oó]rr[ae]\w*|elimin[ae]\w*|oubli\w+|effac\w+|supprim\w+|verg[ie]ss\w*|lösch\w*|entfern\w+)\b"""
)
_KEEPING = regex.compile(
    r"""(?ix)\b(?: keep(?:ing)?|kept|stor(?:e|ed|ing)|sav(?:e|ed|ing)|remember\w*|retain\w*|record(?:s|ed|ing)?
    |log(?:ged)?|hold(?:ing)?\ on(?:to)?|mem|memor[iy]\w*|on\ file|profile|note[ds]|future\ chats
    |(?:you|u)(?:'?ve)?\ (?:to\ )?(?:not\ )?(?:know|knowing|have|having|learn\w*)|never\ (?:said|told|mentioned)
    |guard\w+|recuerd\w+|gard\w+|conserv\w+|retiens|speicher\w*|merk\w+)\b"""
)
_AGAINST = regex.compile(
    r"""(?ix)\b(?: not|no|never|stop|cease|withdraw|(?:do|did|is|should|must|need)n['’]?t|out|off|from\ (?:your|ur)|drop
    |clear|reset|undo|dump|ditch|bin|trash|rm|lose|gone|deja|pas|plus|nicht)\b"""
)


def may_ask(text: str) -> bool:
    """It has a word for erasing, or one for keeping with one against it."""
    return bool(_ERASING.search(text) or (_KEEPING.search(text) and _AGAINST.search(text)))
