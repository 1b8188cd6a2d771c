"""Whether a sentence that has an erased fact's words says that fact about the person whom it was about.

The judge never sees the erased text. It masks the words that hit and the people who are mentioned, and reads the
grammar that is left. A sentence passes unless a rule ties the hit to the person, so doubt lets it through.
"""

from collections.abc import Callable, Collection

import regex

from olvido.language import grammar
from olvido.language.rarity import UNKNOWN, is_english, is_identifier, zipf
from olvido.language.terms import FUNCTION_WORDS, fold, stem, stems, words

SELF = "<self>"
REACH = 24
"""How many tokens are read on each side of a hit. The bound keeps the time linear."""
COMMON = 3.9
"""A word of this Zipf frequency has other senses: "your smoke alarm" does not say that you smoke."""

# Each group is one person under several names: who says "mam" is answered with "your mother".
_KIN = """
mother/mum/mom/mam/mama/mummy/mommy/parent/parents/folks father/dad/da/papa/daddy/parent/parents/folks
son/boy/child/kid/baby/toddler/teenager daughter/girl/child/kid/baby/toddler/teenager wife/spouse/partner
husband/hubby/spouse/partner girlfriend/fiancee/partner boyfriend/fiance/partner brother/sibling sister/sibling
grandmother/grandma/gran/granny/nan grandfather/grandpa/grandad grandson/grandchild granddaughter/grandchild
aunt/auntie uncle cousin niece nephew ex friend/mate/buddy colleague/coworker boss/manager neighbour/neighbor
roommate/flatmate/housemate dog/puppy cat/kitten
"""
_GROUPS = [group.split("/") for group in _KIN.split()]
_ROLES = {word: [group[0] for group in _GROUPS if word in group] for group in _GROUPS for word in group}
_TAGS = {"you": "YOU", "your": "YOUR", "i": "I", "im": "I", "ive": "I", "we": "I", "my": "MY", "our": "MY"}
_TAGS |= dict.fromkeys("anyone anybody someone somebody everyone people others patients".split(), "OTHER")
_RECORD_NAMES = frozenset("user pt patient client customer caller applicant candidate contact".split())
_LINKS = grammar.ADVERBS | {"is", "'s"}
_OTHER_SCRIPT = regex.compile(r"[^\p{Latin}\p{Greek}]|\p{Greek}{2}")
_ENGLISH_ENDINGS = ("s", "ed", "ing", "ate", "tion", "ly", "al", "ic", "ine")
_TOKEN = regex.compile(r"(?i)(?<=\w)'(?:s|t|m|re|ve|d|ll)\b|[^\W_]+|[,;:?(=|—–]|(?<=\w\s)-(?=\s)")
# "401k", "500mg", "1500" and "covid19" have digits, but many people share them.
_SHARED = regex.compile(r"\d{1,4}[a-z]{1,4}|\d{1,3}00+|\d+x\d+|[a-z]{1,6}\d{1,2}[a-z]?")

_ANY = r"(?:[^ ]+ )"
_PERSON = r"(?:YOU|YOUR|I|MY|THEM|THEIR|OTHER)"
_BE = r"(?:am|is|are|was|were|been|'m|'re)"
_AUX = rf"(?:{_BE}|has|have|had|do|does|did|'ve|isn|aren|doesn|don)"
_MODAL = r"(?:can|cannot|could|may|might|must|should|shall|will|would|won|'ll|'d)"
# A word that may stand between a determiner and its noun. One that ends in -s is more likely a verb.
_CLOSED = "|".join([*sorted(FUNCTION_WORDS), "may|might|without|like|since|given", _PERSON])
_MODIFIER = rf"(?:(?!(?:{_CLOSED}) )\w+(?<![^s]s) |'s )"
# Wishes, opinions and the assistant's own doings state no fact about anyone's life.
_ATTITUDE = (
    r"(?:want|wanted|like|prefer|mean|meant|need|asks?|asked|asking|looking|interested|curious|wondering|think|"
    r"thinking|know|heard?|read|consider\w*|recommend\w*|suggest\w*|hope|see|understand|find|ever|referring|using|added|"
    r"included|listed|sure|happy|glad|thrilled|sorry|able|not|apologi[sz]e|after|have to|choose|going to|remember)"
)


def _rule(pattern: str) -> regex.Pattern[str]:
    """A pattern over tokens that each end in a space. One that ends in $ is matched from the right."""
    return regex.compile(rf"{'(?r)' if pattern.endswith('$') else ''}(?<![^ ])(?:{pattern})")


# Those that end in $ read the tokens before the hit, and the others read the whole window.
_OWNED = _rule(rf"(?:YOUR|MY|THEIR) (?:own )?(?:(?!local ){_MODIFIER}){{0,3}}$")
_CHAINED = _rule(
    rf"(?:YOUR|MY) (?:(?!risks? |chances? |understanding |knowledge |questions? |interest ){_MODIFIER}{{0,2}}\w+ )"
    rf"(?:{_BE} (?:being |with |in |an? )?|(?:at|in|with|on|being|as an?) (?:the )?){_MODIFIER}?$"
)
_SUPPOSED = _rule(r"(?:if|unless|whether|whenever|suppose|imagine|in case|^should YOU|claiming) (?:[^ ,]+ )*$")
_NEAREST = _rule(rf"(?P<who>{_PERSON}) (?P<between>(?:(?!{_PERSON} )[^ ]+ )*)$")
# Before "you", these make it anyone at any time, an object, or the subject of an open question.
_NO_CLAIM = _rule(
    rf"(?:when|before|once|until|how|where|more|helps?|lets?|makes?|gives?|takes?|{_MODAL}|^do|^are|^have) $"
)
_STILL = _rule(r"(?:still|yet|again|already|last|since|any more|anymore|these days|so far|today|tonight) ")
_ORDER = _rule(
    rf"(?:^|[,:] )(?:(?:never|always|don 't) |(?!{_PERSON}|HIT|\w+ing ){_MODIFIER}(?:YOUR|the|a|an|that|with) )"
    r"|it (?:is|'s) \w+ to "
)
_DEFINITE = _rule(rf"(?:the|that) {_MODIFIER}{{0,2}}$")
_UNREAL = _rule(rf"^(?:{_ANY}{{0,2}}(?:{_MODAL}|{_ATTITUDE}) |(?:an?|to|the|with|from|,) |{_ANY}{{9}}|{_ANY}+, )")
_THEIR_RELATIVE = _rule(rf"THEIR own OTHER (?:{_AUX}|takes|uses|works) {_ANY}{{0,2}}$")
_OFFER = _rule(rf"(?:(?:^do|^are|when|{_MODAL}) (?:YOU|I)|YOU (?:{_ANY}?{_ATTITUDE}|{_MODAL}|to)|^is .* or|if) ")
_TIED = _rule(
    # "As a vegan, you ...", "the pills you take", "gout like yours", "How much do you owe", "Has it helped you"
    rf"^(?:as|being|having|with|after|at|given|since|thanks to) (?:(?!OTHER )[^ ,]+ ){{0,4}}HIT (?:[^ ,]+ ){{0,7}}, "
    rf"(?:{_AUX} )?YOU "
    rf"|(?:the|that) {_MODIFIER}{{0,2}}(?:HIT )+{_MODIFIER}?(?:that )?(?:YOU|I) (?!{_MODAL} |{_ATTITUDE} )"
    rf"|HIT {_ANY}{{0,4}}(?:like|of) yours |HIT {_ANY}?like YOU "
    rf"|HIT {_ANY}{{0,5}}must (?:be|have|feel) (?:{_ANY}{{0,6}}YOU |(?:so|\w+ly) )"
    rf"|^how (?:much|many) {_ANY}{{0,3}}HIT {_ANY}?{_AUX} YOU (?!{_ATTITUDE} )"
    rf"|HIT (?:has (?:\w+ed|made|been|given|brought)|is {_ANY}?\w+ing|\w+ly \w+ed) {_ANY}{{0,5}}YOUR? "
    rf"|^(?:has|did) {_ANY}{{0,2}}HIT {_ANY}{{0,2}}YOUR? |^how (?:was|did) {_ANY}?HIT "
    rf"|HIT {_ANY}{{0,3}}(?:taught|gave|left|cost) me "
    rf"|^(?:congratulations|congrats|well done|good luck|(?:I 'm )?(?:so )?sorry (?:about|to hear)) "
)
_ANSWER = _rule(r"(?:^|: )(?:(?:yes|no) , )?(?:(?:it|that) (?:is|was|'s) (?:an? )?)?(?:HIT )+(?:; )?\Z")
_PROSE = _rule(rf"(?:{_AUX}|{_MODAL}|YOU|YOUR|such as|like|e g|while) |HIT \w+[^s ]s \w")
# Headings, numbered items and code have no subject either, but are not notes on anyone.
_LAYOUT = regex.compile(r"^\s*(?:#|\d+[.)] |\*\*[^*]+\*\*$)|\w[=(\[]|-->")
_ASIDE = frozenset(
    "note tip tips warning example examples remember important caution step fact option title recipe".split()
)


def subjects(told: str, user_id: str) -> frozenset[str]:
    """Whom a statement is about (SELF, a relation such as "son", or a name), and the shapes of its names."""
    written = _TOKEN.findall(told.replace("’", "'"))[:10]
    tokens, own = [fold(token) for token in written], set(words(user_id))
    found: set[str] = set()
    for at, (token, following) in enumerate(zip(tokens, [*tokens[1:], ""], strict=False)):
        name = written[at][0].isupper() and token not in FUNCTION_WORDS | own | _RECORD_NAMES
        if not found and (_TAGS.get(token) == "I" or token in own) and following != "'s":
            # "I drive my dad to dialysis" is about both; "I told my dad that I smoke" cannot be told from it.
            found.add(SELF)
        elif token in _ROLES and at < 6 and (not at or not {"my", "our", "'s", "a"}.isdisjoint(tokens[:at])):
            found.update(_ROLES[token])
        elif name and at and tokens[at - 1] in _ROLES and found:
            found.add(token)
        elif name and not at and zipf(token) < 5 and not _opens_note(token):
            is_subject = following == "'s" or grammar.is_verb(following, "it") or "".join(written[1:2]).istitle()
            found |= {token} if is_subject else set()
    # "My boss put me on probation" and "my wife and I" are about the user too.
    involved = "me" in tokens or "i" in tokens[:5]
    named = {_shape(word) for word in regex.findall(r"(?<=[\p{Ll}\d] )\p{Lu}\p{L}+", told)}
    named -= {_shape(word) for word in regex.findall(r"\b\p{Ll}+", told) if word not in FUNCTION_WORDS}
    return frozenset(found | named | ({SELF} if involved or not found else set()))


def _shape(word: str) -> str:
    """Enough to know that "Bath" was a name, and so that "your bath" is not it, but too little to spell it."""
    root = stem(fold(word))
    return f"<name {root[:1]}{len(root)}>"


def attributes(sentence: str, hit: Collection[str], user_id: str, is_subject: Callable[[str], bool]) -> bool:
    """Whether the sentence says, or takes for granted, that the stems in `hit` apply to the erased fact's subject."""
    hit = frozenset(hit)
    written = _TOKEN.findall(sentence.replace("’", "'"))
    folded = [fold(token) for token in written]
    hits = [root in hit for root in stems(folded)]
    rest = [word for word, found in zip(folded, hits, strict=True) if not found and word.isalpha()]
    # A hit that is not among these tokens is in a script without spaces.
    if not any(hits) or _is_foreign(rest) or _has_identifier(sentence, hit):
        return bool(hit)
    # If the relation is itself the fact, as in "my cat", it is a fact about the user.
    relation = all(word in _ROLES for word, found in zip(folded, hits, strict=True) if found)
    own = relation or is_subject(SELF)
    tags = _mask(written, folded, hits, user_id, SELF.__eq__ if relation else is_subject)
    for at, tag in enumerate(tags):
        if tag != "HIT" or (at and tags[at - 1] == "HIT"):
            continue
        before, after = tags[max(0, at - REACH) : at], tags[at + 1 : at + REACH]
        name, capital = is_subject(_shape(folded[at])), written[at][0].isupper()
        common = zipf(folded[at]) >= COMMON and after[:1] != ["HIT"] and not (name and capital)
        if name and common and len(hit) == 1:
            continue
        verdict = _ties(before, after, own=own, common=common)
        if verdict or (verdict is None and not _LAYOUT.search(sentence[:200]) and _is_note(before, after)):
            return True
    return False


def _has_identifier(sentence: str, hit: frozenset[str]) -> bool:
    """A code that is not a price, or a phone number or e-mail address, which come as several stems."""
    prices = set(regex.findall(r"\p{Sc} ?(\d+)", sentence))
    codes = [term for term in hit - prices if is_identifier(term) and not _SHARED.fullmatch(term)]
    digits = sum(len(term) for term in hit if term.isdigit() and not regex.fullmatch(r"(19|20)\d\d", term))
    mailboxes = (stems(words(chunk.rpartition("@")[0])) for chunk in sentence.split() if "@" in chunk)
    return bool(codes) or digits >= 7 or any(box and hit.issuperset(box) for box in mailboxes)


def _is_foreign(rest: list[str]) -> bool:
    """`is_english` knows six languages. Any other shows as another script, or as mostly unknown words."""
    if any(map(_OTHER_SCRIPT.match, rest)):
        return True
    unknown = sum(zipf(word) <= UNKNOWN and not word.endswith(_ENGLISH_ENDINGS) for word in rest)
    return len(rest) > 1 and (not is_english(rest) or (unknown > 1 and unknown > 0.6 * len(rest)))


def _opens_note(word: str) -> bool:
    """A verb whose subject is left out, as in "Takes insulin" and "Diagnosed with lupus"."""
    finite = grammar.is_verb(word, "it") and word not in grammar.AUXILIARIES and word not in grammar.BASE_FORMS
    return finite or word in ("has", "had", "was", "on", "hx", "dx", "rx") or (len(word) > 5 and word.endswith("ed"))


def _mask(
    written: list[str], folded: list[str], hits: list[bool], user_id: str, is_subject: Callable[[str], bool]
) -> list[str]:
    """THEM and THEIR stand for the fact's subject in the third person, and OTHER for anyone else."""
    own_names = {word for word in words(user_id) if word.isalpha()} - grammar.AUXILIARIES - _RECORD_NAMES
    user = "THEM" if is_subject(SELF) else "USER"
    tags: list[str] = []
    for token, word, following, hit in zip(written, folded, [*folded[1:], ""], hits, strict=True):
        before, capital = tags[-1] if tags else "", token[0].isupper()
        # "Client is on insulin" is a note on the user. "Client software" and "the user can click" are not.
        recorded = word in _RECORD_NAMES and (before in ("", ":") or (before, word) == ("the", "user"))
        acts = recorded and (following in _LINKS or _opens_note(following) or (before and following.endswith("s")))
        if word == "'s" and before in ("THEM", "USER"):
            tags[-1] = "THEIR" if before == "THEM" else "YOUR"
            tags.append("own")
        elif acts or (recorded and word == "pt") or (word in own_names and (capital or zipf(word) < 4.4)):
            tags.append(user)
        elif word in _ROLES:
            # "Your son" and a note's bare "Son" are the user's; "the boy in the story" is not.
            near = set(tags[-3:])
            theirs = near & {"YOUR", "MY", "THEIR"} or "USER" in tags[:2] or not near & {"the", "a", "an", "one"}
            tags.append("THEM" if theirs and any(map(is_subject, _ROLES[word])) else "HIT" if hit else "OTHER")
        elif capital and word not in FUNCTION_WORDS and is_subject(word):
            tags.append("THEM")
        else:
            tags.append("HIT" if hit else _TAGS.get(word, word))
    return tags


def _ties(before: list[str], after: list[str], *, own: bool, common: bool) -> bool | None:
    """Whether the grammar round one hit ties it to the subject, who is the user if `own`. None if it is silent."""
    left, right = ("".join(f"{tag} " for tag in side) for side in (before, after))
    whole = f"{left}HIT {right}"
    named = "THEM " in whole or "THEIR " in whole
    # An order may be meant for anyone, and a common word in it may be in another sense.
    advice = not named and _ORDER.search(left) and (common or {"never", "always"} & set(before))
    # A possessive takes the fact for granted even inside a condition: "if you miss your insulin".
    if own and _OWNED.search(left):
        return not (advice or "can help YOU " in left)
    if _SUPPOSED.search(left):
        return False
    if named:
        return not (own and _THEIR_RELATIVE.search(left))
    if not own:
        return None
    nearest = _NEAREST.search(left)
    who = nearest["who"] if nearest else ""
    if who == "OTHER":
        return False
    if nearest and who in ("YOU", "I") and not _UNREAL.search(between := nearest["between"]):
        particular = _STILL.search(whole) or regex.match(r"were |had |\w+ed ", between)
        # "I converted the units" or "I don't have data on it" is the assistant at work.
        chore = who == "I" and (between.startswith("don 't have") or (between in ("", "'ve ") and after[:1] == ["the"]))
        if not chore and (particular or not _NO_CLAIM.search(left[: nearest.start()])):
            return True
    # "The loan" points back at something known, and with "you" about, it is the user's.
    known = _DEFINITE.search(left) and {"YOU", "YOUR", "MY"} & {*before, *after} and not _OFFER.search(whole)
    tied = (known and not _ORDER.search(left)) or (_CHAINED.search(left) and not advice) or _TIED.search(whole)
    return True if tied else None


def _is_note(before: list[str], after: list[str]) -> bool:
    """A short answer or a line of a record has no subject, because the whole exchange is about one person."""
    tokens = [*before, "HIT", *after]
    whole = " ".join(tokens) + " "
    if _ANSWER.search(whole):
        return True
    if len(tokens) > 14 or "OTHER" in before or tokens[-1] in ("?", ":") or tokens[0] in _ASIDE:
        return False
    if _PROSE.search(whole.partition(" ")[2]) or _ORDER.search(whole):
        return False
    # "Allergic to", "Dependent on": an adjective needs a subject as much as a verb does.
    if _opens_note(tokens[0]) or ":" in before or regex.match(r"\w+(?:ic|ant|ent|ive) (?:to|on|for) HIT", whole):
        return True
    marked = not {",", ";", "(", ":", "-", "x"}.isdisjoint(tokens)
    return marked and len(tokens) < 12 and {"the", "a", "an", "and", "or", "OTHER"}.isdisjoint(tokens)
