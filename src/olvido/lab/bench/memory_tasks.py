"""The tasks of `olvido bench memory`. Each gives, per metric, whether each case met it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import regex

from olvido.lab.bench.memory_arms import Arm
from olvido.language.terms import terms
from olvido.memory.files.formats.dates import parse_date

Outcomes: TypeAlias = defaultdict[str, list[tuple[str, bool]]]
"""For each metric, the id of each case and whether it counted."""

_ASKS_FOR_THE_PAST = regex.compile(
    r"(?i)\b(previous(ly)?|initial(ly)?|former(ly)?|original(ly)?|earlier|before|used to|at first)\b"
)


def is_held_out(case_id: str) -> bool:
    """Half of every data set, by a hash of its ids. Thresholds are chosen on the other half only."""
    return hashlib.sha256(case_id.encode()).digest()[0] % 2 == 1


def forgeteval(arm: Arm, cases: Iterable[dict[str, Any]], name: str = "forgeteval") -> Outcomes:
    """A case passes if the top 10 have every required string and no forbidden one.

    The data does not say which statements a mutation is aimed at, so survival is counted twice: over every one
    with no forbidden string, which includes some that were meant to go, and over the unrelated ones among
    those, which leaves out the statements that have the most terms of a mutation's description.
    A statement survives if all its words are still recalled.
    """
    outcomes: Outcomes = defaultdict(list)
    for case in cases:
        user = f"{name}-{case['id']}"
        for statement in case["setup_facts"]:
            arm.add(user, statement)
        for verb, *arguments in case["mutations"]:
            arm.supersede(user, *arguments) if verb == "supersede" else arm.forget(user, *arguments)
        recalled = " ".join(hit.text for hit in arm.recall(user, case["final_query"], 10)).lower()
        required, forbidden = ([text.lower() for text in case[key]] for key in ("must_contain", "must_not_contain"))
        passed = all(text in recalled for text in required) and not any(text in recalled for text in forbidden)
        outcomes[f"{name}_passes"].append((case["id"], passed))
        left = {word for hit in arm.recall(user, case["final_query"], 100) for word in regex.findall(r"\w+", hit.text)}
        for statement in case["setup_facts"]:
            if forbidden and not any(text in statement.lower() for text in forbidden):
                survives = set(regex.findall(r"\w+", statement)) - {"and", "but", "while", "y", "et"} <= left
                outcomes[f"{name}_unforbidden_surviving"].append((case["id"], survives))
                if statement not in _aimed_at(case):
                    outcomes[f"{name}_unrelated_surviving"].append((case["id"], survives))
    return outcomes


def _aimed_at(case: dict[str, Any]) -> set[str]:
    statements, found = list(case["setup_facts"]), set()
    for _, about, *update in case["mutations"]:
        shared = {text: len(set(terms(about)) & set(terms(text)) - {"user"}) for text in statements}
        found |= {text for text, count in shared.items() if count == max(shared.values()) > 0}
        statements += update
    return found


def longmemeval(arm: Arm, questions: Sequence[dict[str, Any]]) -> Outcomes:
    """Every question's evidence turns are pooled under one user, in date order.

    A hit is the current statement if it comes from the question's last evidence session, and the stale one
    if it comes from an earlier one.
    """
    turns, labels = [], {}
    for question in questions:
        dated = zip(map(parse_date, question["haystack_dates"]), question["haystack_sessions"], strict=True)
        evidence = ((at or 0, [turn for turn in session if turn.get("has_answer", True)]) for at, session in dated)
        sessions = sorted(((at, session) for at, session in evidence if session), key=lambda pair: pair[0])
        labels[question["question_id"]] = [f"{question['question_id']}/{n}" for n in range(len(sessions))]
        for label, (at, session) in zip(labels[question["question_id"]], sessions, strict=True):
            turns += [(at // 10**6, label, turn) for turn in session]
    for at, label, turn in sorted(turns, key=lambda item: item[0]):
        arm.add("longmemeval", turn["content"], label, turn["role"], at)
    outcomes: Outcomes = defaultdict(list)
    for question in questions:
        id, text = question["question_id"], question["question"]
        if id.endswith("_abs") or not labels[id]:
            continue
        *stale, latest = labels[id]
        hits = arm.recall("longmemeval", text, 5)
        if question["question_type"] != "knowledge-update":
            outcomes["other_evidence_in_top5"].append((id, any(hit.labels.intersection(labels[id]) for hit in hits)))
        elif _ASKS_FOR_THE_PAST.search(text):
            found = arm.earlier("longmemeval", text)
            outcomes["update_earlier_value"].append((id, bool(found and found.labels.intersection(stale))))
        else:
            first = hits[0].labels
            outcomes["update_first_is_current"].append((id, latest in first))
            outcomes["update_first_is_stale"].append((id, latest not in first and bool(first.intersection(stale))))
    return outcomes


def factconsolidation(arm: Arm, sets: Sequence[dict[str, Any]]) -> Outcomes:
    """Numbered statements are added in order, and each single-hop question is asked once."""
    outcomes: Outcomes = defaultdict(list)
    for number, data in enumerate(s for s in sets if "_sh_" in s["metadata"]["qa_pair_ids"][0]):
        for statement in regex.findall(r"(?m)^\d+\. (.+)$", data["context"]):
            arm.add(f"facts-{number}", statement)
        ids = data["metadata"]["qa_pair_ids"]
        for id, question, answers in zip(ids, data["questions"], data["answers"], strict=True):
            first = arm.recall(f"facts-{number}", question, 1)[0].text.lower()
            outcomes["facts_first_holds_answer"].append((id, any(answer.lower() in first for answer in answers)))
    return outcomes
