"""Text as tokens in which each number and unit has one spelling: "twenty-five kilometres" is 25, km."""

from decimal import Decimal

import regex

from olvido.language.terms import fold

_SMALL = """zero one two three four five six seven eight nine ten
eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SPELLINGS = {
    "dollar": "$ usd dollars bucks",
    "euro": "€ eur euros",
    "pound": "£ gbp pounds lb lbs",
    "percent": "%",
    "km": "kms kilometre kilometres kilometer kilometers",
    "mile": "mi miles",
    "metre": "metres meter meters",
    "cm": "centimetre centimetres centimeter centimeters",
    "kg": "kgs kilo kilos kilogram kilograms",
    "gram": "g grams",
    "litre": "litres liter liters",
    "ounce": "oz ounces",
    "second": "sec secs seconds",
    "minute": "min mins minutes",
    "hour": "hr hrs hours",
    "day": "days",
    "week": "weeks",
    "month": "months",
    "year": "yr yrs years",
    "am": "",
    "pm": "",
}
UNITS = frozenset(_SPELLINGS)
_UNIT_OF = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_TOKEN = regex.compile(
    r"\d+(?::\d\d)+|(?:(?<![\w-])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\p{L}+(?:'t)?|[$€£%.,;()/]"
)
_REWRITES = (
    (r"\b([ap])\.m\b\.?", r"\1m"),
    (r"(\d):00\b(?!:)", r"\1"),
    (r"([$€£]\s?[\d.,]+)\s?k\b", r"\1 thousand"),
    (r"([$€£]\s?[\d.,]+)\s?m\b", r"\1 million"),
    (r"([$€£])\s?(\d(?:[\d.,]*\d)?(?: (?:thousand|million|billion))?)", r"\2 \1"),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"'s\b", ""),
    (r"\btwice\b", "2 times"),
    (r"\bonce (?=a |per |every )", "1 times "),
    (r"\ba (?=hundred|thousand|million|dozen)", "1 "),
    (r"\n", " , "),
)


def is_number(token: str) -> bool:
    return token.lstrip("-")[:1].isdigit()


def tokens(text: str) -> list[str]:
    """Words, numbers, and the punctuation that separates clauses."""
    text = " \n ".join(fold(line) for line in text.strip().splitlines())
    for pattern, replacement in _REWRITES:
        text = regex.sub(pattern, replacement, text)
    words, found, place = _TOKEN.findall(text), [], 0
    while place < len(words):
        value, used = _number(words, place)
        found.append(f"{value.normalize():f}" if used else _UNIT_OF.get(words[place], words[place]))
        place += used or 1
    return found


def _number(words: list[str], start: int) -> tuple[Decimal, int]:
    """The number that begins here, and how many words it takes."""
    total = part = Decimal(0)
    room, place = None, start  # what may still be added to the part: after "twenty", less than 10
    while place < len(words):
        word = words[place]
        if room is None and is_number(word) and ":" not in word:
            part, room = Decimal(word.replace(",", "")), 0
        elif word in _VALUES and (room is None or _VALUES[word] < room):
            part, room = part + _VALUES[word], 10 if _VALUES[word] >= 20 else 0
        elif word in _SCALES and room is not None:
            part, room = part * _SCALES[word], 100
            if _SCALES[word] >= 1000:
                total, part = total + part, Decimal(0)
        elif not (word == "and" and room == 100 and words[place + 1 : place + 2] and words[place + 1] in _VALUES):
            break
        place += 1
    return total + part, place - start
