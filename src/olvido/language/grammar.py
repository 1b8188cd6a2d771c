"""Just enough grammar to find where a claim's subject ends. English, with the commonest Spanish and French."""

import regex

from olvido.language.terms import fold

_REGULAR = """
accept adopt adore agree allow appear apply arrive ask attend avoid bake believe belong book borrow call cancel
care carry change chair charge check climb close coach collect commute complete contain cook cost cover create
cycle dance decide deliver design develop die direct dislike divorce donate earn edit employ enjoy enrol expect
expire fail fear file finish fix follow found graduate handle hate head help hike hire hope host include
join jog launch learn like listen live look love maintain manage marry mentor miss move need offer open operate
order organise organize oversee owe own paint park pass perform plan play practice practise prefer prepare
produce promote publish purchase raise receive recommend record relocate remain rent report require reside
resign retire return review sail save scored serve share ship sign ski smoke specialise specialize start stay
stop store study suffer supervise support surf switch talk test train transfer travel treat try turn use visit
volunteer wait walk want watch weigh wish work administer
relocate emigrate settle reside migrate upgrade replace trade retrain detest
"""
_IRREGULAR = """
become:became begin:began break:broke bring:brought build:built buy:bought catch:caught choose:chose come:came
do:did draw:drew drink:drank drive:drove eat:ate fall:fell feel:felt find:found fly:flew get:got give:gave go:went
grow:grew hold:held keep:kept know:knew lead:led leave:left lose:lost make:made meet:met pay:paid quit:quit
read:read ride:rode run:ran say:said see:saw sell:sold send:sent sing:sang sit:sat sleep:slept speak:spoke
spend:spent swim:swam take:took teach:taught tell:told think:thought wake:woke wear:wore win:won write:wrote
"""
_AUXILIARIES = """
am is are was were has have had does do did will would can cannot could should must might isn't aren't wasn't
weren't hasn't haven't hadn't doesn't don't didn't won't can't couldn't
"""
_ROMANCE = """
soy es estoy esta tengo tiene vivo vive trabajo trabaja uso usa hablo habla prefiero prefiere juego juega gusta
suis est ai habite vis vit travaille utilise parle prefere aime joue
"""
ADVERBS = frozenset(
    """also now still currently recently just often usually always never sometimes really mostly only then
    already actually rarely later finally even no longer ahora tambien me le maintenant aussi""".split()
)
PRONOUNS = frozenset("""i we you he she it they there yo ella el je il elle nous""".split())
DETERMINERS = frozenset("""my our your his her its their the this these mi mis su sus mon ma mes son sa""".split())
LINKS = frozenset("at by for from in of on to with".split())
_PLURAL_SUBJECTS = frozenset(("i", "we", "you", "they"))
_CONTRACTION = regex.compile(r"(i|we|you|he|she|it|they|there)'(m|re|s|ve|d|ll)|j'\w+")


def _third_person(verb: str) -> str:
    if regex.search(r"[^aeiou]y$", verb):
        return verb[:-1] + "ies"
    return verb + ("es" if verb.endswith(("s", "sh", "ch", "x", "o")) else "s")


def _pasts(verb: str) -> set[str]:
    return {verb.removesuffix("e") + "ed", verb + verb[-1] + "ed", verb[:-1] + "ied"}


AUXILIARIES = frozenset(_AUXILIARIES.split())
BASE_FORMS = frozenset([*_REGULAR.split(), *(pair.split(":")[0] for pair in _IRREGULAR.split())])
_THIRD_PERSON = frozenset(map(_third_person, BASE_FORMS))
PAST_FORMS = frozenset(
    [*(past for verb in _REGULAR.split() for past in _pasts(verb)), *(p.split(":")[1] for p in _IRREGULAR.split())]
)
_ANY_SUBJECT = AUXILIARIES | PAST_FORMS | frozenset(_ROMANCE.split())
LONGEST_SUBJECT = 7
"""In words."""


def bare(token: str) -> str:
    return fold(token).strip('.,;:!?"()[]')


def is_verb(token: str, subject: str) -> bool:
    """Whether this can be a finite verb of that subject. Agreement keeps most nouns out."""
    word = bare(token)
    if word in _ANY_SUBJECT:
        return True
    last = bare(subject.rsplit(maxsplit=1)[-1]).split("'")[0] if subject.strip() else ""
    if last in _PLURAL_SUBJECTS:
        return word in BASE_FORMS
    return word in _THIRD_PERSON or (word in BASE_FORMS and last.endswith("s") and subject.split()[-1].islower())


def subject_of(text: str, longest: int = LONGEST_SUBJECT) -> str | None:
    """The words before the first finite verb. None if no verb comes soon enough; "" if the verb is first."""
    tokens = text.split(maxsplit=longest + 1)
    for position, token in enumerate(tokens[: longest + 1]):
        if contraction := _CONTRACTION.fullmatch(word := bare(token)):
            return token[: len(contraction[1])] if contraction[1] else "je"
        if word not in _ANY_SUBJECT and word not in BASE_FORMS and word not in _THIRD_PERSON:
            continue
        before = tokens[:position]
        while before and bare(before[-1]) in ADVERBS:
            before.pop()
        if before and bare(before[-1]) in DETERMINERS:
            continue
        if before and bare(before[-1]) in PRONOUNS:
            before = before[-1:]
        # A capital inside a sentence marks a name, as in "Will" or "Project Leads".
        could_be_verb = token[0].islower() if position else word not in ("will", "can")
        if could_be_verb and is_verb(token, " ".join(before) or "it"):
            return " ".join(before)
    return None
