"""Topics that people ask to have erased whole, and that a small embedder links only weakly to their facts."""

from olvido.language.terms import terms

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


def topic_cues(described: set[str]) -> set[str]:
    """The terms of the topics that a description names, if it says nothing more specific."""
    if described <= _TOO_GENERAL:
        return set()
    return {cue for names, cues in _TOPICS.items() if described <= set(terms(names)) for cue in terms(cues)}
