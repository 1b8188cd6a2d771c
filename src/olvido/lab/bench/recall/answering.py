"""A chat model's answers from the first release's context and from the present one, question by question."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from olvido.lab.bench.recall import released
from olvido.lab.bench.recall.histories import History, Question, stored
from olvido.lab.bench.report import Results
from olvido.language.terms import terms
from olvido.memory import Memory
from olvido.models.chat import ChatModel, with_notes
from olvido.records import Progress

QUESTIONS = 22
"""From each set."""
LONGEST_ANSWER = 6
SYSTEM = "Answer the question from the notes, in a few words."


def is_right(answer: str, wanted: str) -> bool:
    """It has more than half of the reference's terms."""
    return 2 * len(set(terms(answer)) & set(terms(wanted))) > len(set(terms(wanted)))


def chosen(histories: Sequence[History]) -> list[tuple[History, Question]]:
    """Evenly spaced among those with a short answer that the question does not give away."""
    fit = [
        (history, q)
        for history in histories
        for q in history.questions
        if q.evidence and 0 < len(terms(q.answer)) <= LONGEST_ANSWER and not is_right(q.text, q.answer)
    ]
    return fit[:: max(1, len(fit) // QUESTIONS)][:QUESTIONS]


def measure(memory: Memory, sets: dict[str, list[History]], llm: ChatModel, file: Path, progress: Progress) -> Results:
    """The answers are kept in `file`, by their prompts, so that a run can go on where it stopped."""
    answers = json.loads(file.read_bytes()) if file.exists() else {}
    asked = [(name, *pair) for name, histories in sets.items() for pair in chosen(histories)]
    right: dict[str, dict[str, list[bool]]] = {"olvido": {}, "release": {}}
    for done, (name, history, question) in enumerate(asked):
        progress("Answering", done, len(asked))
        stored(memory, history)
        contexts = {
            "olvido": memory.context(question.text, user_id=history.name, asked_at=question.at).text,
            "release": released.context(memory, history.name, question.text),
        }
        for arm, notes in contexts.items():
            if (prompt := with_notes(f"Today is {question.at.date()}. {question.text}", notes)) not in answers:
                answers[prompt] = llm([{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}])
                file.write_text(json.dumps(answers))
            for column in ("right", f"{name}_right"):
                right[arm].setdefault(column, []).append(is_right(answers[prompt], question.answer))
    pairs = Counter(zip(right["olvido"]["right"], right["release"]["right"], strict=True))
    wins, losses = pairs[True, False], pairs[False, True]
    tail = sum(math.comb(wins + losses, n) for n in range(min(wins, losses) + 1)) / 2 ** (wins + losses)
    results = {arm: {column: fmean(each) for column, each in found.items()} for arm, found in right.items()}
    results["olvido"] |= {"questions": len(asked), "only_right": wins, "sign_test_p": min(1, 2 * tail)}
    results["release"]["only_right"] = losses
    return results
