"""Which clauses a description means, by the embedder: for `supersede`, other languages, and when there is no model.

Identifiers and names are matched exactly, allowing for their spellings, because an embedder cannot tell
`bob@example.com` from `bob@example.com.uk`. Only the rest of a description is matched by similarity.
"""

from collections.abc import Sequence

import numpy as np
import regex

from olvido.language import anchors
from olvido.language import names as naming
from olvido.language.clauses import is_question
from olvido.language.foreign import foreign_ids
from olvido.language.rarity import is_english, zipf
from olvido.language.readers.protocol import MAX_DOUBTFUL, Description, Embed, Score, Statement, in_doubt
from olvido.language.readers.rules.topics import cues_of
from olvido.language.terms import content_words, fold, stem, terms, words
from olvido.language.wording import FRAMING, read_wording
from olvido.reasons import Reason

# A clause's score is its cosine with the description, plus these for shared terms and a named attribute.
TERMS_WEIGHT = 0.5
ATTRIBUTE_BONUS = 0.2
FLOOR = 0.42
# Among one person's facts, scored without their name.
NAMED_FLOOR = 0.24
# An update says that there is an old value to find, and its own text helps to find it.
UPDATE_WEIGHT = 0.3
UPDATE_FLOOR = 0.38
MARGIN = 0.06
TOPIC_COSINE = 0.36
OTHER_KIND_COSINE = 0.55
REWORDING_COSINE = 0.72
NEAR = 0.2
SHORTLIST = 200

_GUESSES = (Reason.TOPIC, Reason.CLOSEST, Reason.REWORDS)
_BROAD = regex.compile(r"(?i)\b(?:everything|anything|all|whatever|todo|tout)\b")


def describe(embedding: Embed, asked: str, user_id: str | None, update: str | None) -> Description:
    about = _in_first_person(asked, user_id or "")
    core = regex.sub(
        r"(?i)^(?:everything|anything|all(?: \w+)?|information) (?:about|on|regarding|related to) ", "", about
    )
    topic = regex.sub(r"^(?:\p{Lu}[\w.]* ?)+(?:['’]s)? |^(?:the )?user(?:'s)? ", "", core)
    vectors = embedding([core or about, topic or about, *([update] if update else [])])
    if embedding.english_only and not is_english(regex.findall(r"(?<!\S)\p{Ll}+(?!\S)", about)):
        # To an English model any two Spanish sentences are close, so shared terms have to decide.
        vectors *= 0.5
    return Description(asked, about, vectors[0], vectors[1], vectors[2] if update else None, not embedding.english_only)


def _in_first_person(about: str, user_id: str) -> str:
    """What is asked for as "Ana's allergy" is, in Ana's own memory, "I am allergic"."""
    for name in naming.names(about):
        own = set(words(name.written))
        if own <= set(words(user_id)) and set(content_words(about)) - own - FRAMING:
            mention = anchors.around(name, r"(?: of )?\b", r"(['’]s)?\b")
            return mention.sub(lambda m: "my" if m[1] else "", about).strip()
    return about


def find(description: Description, clauses: Sequence[Statement]) -> dict[str, Score]:
    """The clauses, among these, that the description means."""
    found = _find(description, clauses)
    if description.update is not None:
        return found
    # Judged apart too, so that a reply or a question which fits best cannot shield the user's own statement.
    if len(told := [c for c in clauses if c.role == "user" and not is_question(c.text)]) < len(clauses):
        found |= {id: score for id, score in _find(description, told).items() if score.value or id not in found}
    foreign = () if description.multilingual else foreign_ids(clauses)
    return found | {
        id: in_doubt(s, Reason.UNREADABLE) for id, s in found.items() if id in foreign and s.why in _GUESSES
    }


def _find(description: Description, clauses: Sequence[Statement]) -> dict[str, Score]:
    named = anchors.named(read_wording(description.text), clauses)
    pool, near = [c for c in clauses if c.id in named.clauses or not named.anchored], dict(named.similar)
    matches = named.clauses
    if pool and not (named.whole and description.update is None):
        matches = _by_similarity(description, named.topic, pool, named.anchored, near)
    scores = {id: Score(1, why) for id, why in matches.items()}
    return scores | {id: Score(0, why) for id, why in near.items() if id not in matches}


def _by_similarity(
    description: Description, topic: list[str], pool: list[Statement], anchored: bool, near: dict[str, Reason]
) -> dict[str, Reason]:
    matches: dict[str, Reason] = {}
    weights = {stem(word): max(0.5, 7 - zipf(word)) for word in topic}
    cues = cues_of(weights)
    query = description.topic if anchored and description.update is None else description.vector
    if len(pool) > SHORTLIST:
        # Most clauses are far away and have none of the terms. Reading each one closely is what takes time.
        starts = [term[:3] for term in (*weights, *cues)]
        nearby = np.array([clause.vector for clause in pool]) @ query >= NEAR
        folded = [fold(clause.text) for clause in pool]
        pool = [
            c for c, close, text in zip(pool, nearby, folded, strict=True) if close or any(s in text for s in starts)
        ] or pool[:1]
    vectors = np.array([clause.vector for clause in pool])
    cosines = vectors @ query
    shares = np.array([_share(weights, clause.text) for clause in pool])
    scores = cosines + TERMS_WEIGHT * shares
    scores += ATTRIBUTE_BONUS * np.array([bool(cues and cues.intersection(terms(c.text))) for c in pool])
    if description.update is not None:
        scores += UPDATE_WEIGHT * (vectors @ description.update)
    best = int(scores.argmax())
    floor = UPDATE_FLOOR if description.update is not None else NAMED_FLOOR if anchored else FLOOR
    open_topic = (
        description.update is None and not anchored and (len(weights) == 1 or bool(_BROAD.search(description.text)))
    )
    for i in np.argsort(-scores, kind="stable").tolist():
        clause = pool[i]
        if shares[i] == 1 and (description.update is None or scores[i] >= scores[best] - 3 * MARGIN):
            matches[clause.id] = Reason.TERMS
        elif description.update is None and cosines[i] < OTHER_KIND_COSINE and _is_another_kind(topic, clause.text):
            near[clause.id] = Reason.RELATED
        elif open_topic and cosines[i] >= TOPIC_COSINE:
            matches[clause.id] = Reason.TOPIC
        elif scores[best] >= floor and (
            i == best or (description.update is None and scores[i] >= scores[best] - MARGIN)
        ):
            matches[clause.id] = Reason.CLOSEST
        elif pool[best].id in matches and _rewords(clause, pool[best], description, set(weights)):
            matches[clause.id] = Reason.REWORDS
        elif scores[i] >= NEAR and len(near) < 2 * MAX_DOUBTFUL:
            near[clause.id] = Reason.RELATED
    return matches


def _share(weights: dict[str, float], text: str) -> float:
    """How much of the topic a text has. A term that is only half of a hyphenated word counts half."""
    alone = set(terms(regex.sub(r"\w+(?:-\w+)+", " ", text)))
    anywhere = set(terms(text))
    joined = weights.keys() >= anywhere - alone
    having = sum(w * (1 if t in alone or joined else 0.5) for t, w in weights.items() if t in anywhere)
    return having / sum(weights.values()) if weights else 0.0


def _is_another_kind(topic: list[str], text: str) -> bool:
    """Whether a text has the description's noun with another qualifier: a peanut allergy, not a shellfish one."""
    held = set(terms(text))
    if len(topic) != 2 or stem(topic[1]) not in held or stem(topic[0]) in held or zipf(topic[0]) > 5:
        return False
    return any(zipf(word) < 4.5 and word.isalpha() and stem(word) != stem(topic[1]) for word in content_words(text))


def _rewords(clause: Statement, match: Statement, description: Description, topic: set[str]) -> bool:
    """Close in meaning, and not a parallel claim that swaps one of its rare words for another."""
    own, other = ({stem(w) for w in content_words(c.text) if zipf(w) < 4.3} for c in (clause, match))
    own_names, other_names = ({p for n in naming.names(c.text) for p in n.parts} for c in (clause, match))
    swapped = (own - other and other - own) or (own_names - other_names and other_names - own_names)
    if float(clause.vector @ description.vector) >= REWORDING_COSINE and own & other & topic:
        return description.update is None and not (own_names - other_names - topic and other_names - own_names)
    return float(clause.vector @ match.vector) >= REWORDING_COSINE and bool(own & other) and not swapped
