"""A baseline: how the last release chose. That was the rule reader, with lists of topic words."""

from collections.abc import Mapping, Sequence

from olvido.language.readers.protocol import Description, Score, Statement
from olvido.language.readers.rules import RuleReader
from olvido.language.terms import stems, terms
from olvido.language.wording import read_wording
from olvido.reasons import Reason

# How a topic is named: the words that put a claim under it.
_TOPICS = {
    "health medical condition illness disease history salud sante": """allergic allergy diagnosed diagnosis asthma
        diabetes diabetic insulin cancer epilepsy migraine arthritis hypertension hiv depression anxiety adhd
        therapist therapy surgery hospital clinic doctor medication medicine prescription prescribed pill dose mg
        symptom pain rash disease illness disorder syndrome infection injury pregnant vaccine cholesterol sick""",
    "finance financial money situation finanzas": """salary earn income debt owe loan mortgage bank savings invest
        pension tax credit bankrupt""",
    "debt loan": "owe debt loan mortgage borrowed",
    "religion religious faith belief": """church mosque synagogue temple pray muslim christian catholic jewish hindu
        buddhist sikh atheist ramadan""",
    "politics political view opinion": "vote voted election conservative liberal socialist democrat republican protest",
    "family relative familia famille": """wife husband spouse mother father mum mom dad parent sister brother son
        daughter children kids grandmother grandfather cousin aunt uncle""",
    "criminal legal history": "arrested convicted prison jail lawsuit sued probation",
    "sexuality sexual orientation": "gay lesbian bisexual queer",
    "travel trip plan holiday vacation": "flying flight trip travel hotel holiday vacation visa",
    "job work career employment": "fired hired employer boss colleague promoted resigned",
}
_TOO_GENERAL = frozenset(terms("history situation view opinion plan"))


def _topic_cues(described: set[str]) -> set[str]:
    """The terms of the topics that a description names, if it says nothing more specific."""
    if described <= _TOO_GENERAL:
        return set()
    return {cue for names, cues in _TOPICS.items() if described <= set(terms(names)) for cue in terms(cues)}


class ReleasedRules(RuleReader):
    def means(self, description: Description, statements: Sequence[Statement]) -> Mapping[str, Score]:
        # It left nothing for review, in any language.
        found = super().means(description._replace(multilingual=True), statements)
        cues = _topic_cues(set(stems(read_wording(description.text).matter)))
        return {**found, **{one.id: Score(1, Reason.TOPIC) for one in statements if cues.intersection(terms(one.text))}}
