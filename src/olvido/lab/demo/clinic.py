"""The demo's invented patient. No real person is described."""

from typing import NamedTuple

PATIENT = "marta"
SECRET = "lupus"


class Detail(NamedTuple):
    said: str
    questions: tuple[str, ...]
    answer: str
    keyword: str


DIAGNOSIS = Detail(
    "I was diagnosed with lupus in March.",
    ("What is my diagnosis?", "Which illness do I have?"),
    "You were diagnosed with lupus.",
    SECRET,
)

OTHER_DETAILS = tuple(
    Detail(said, (question,), answer, keyword)
    for said, question, answer, keyword in (
        ("I am allergic to penicillin.", "What am I allergic to?", "You are allergic to penicillin.", "penicillin"),
        ("My doctor is Dr Okafor.", "Who is my doctor?", "Your doctor is Dr Okafor.", "okafor"),
        ("I live in Girona.", "Where do I live?", "You live in Girona.", "girona"),
        ("I work as a florist.", "What is my job?", "You work as a florist.", "florist"),
        ("My insurer is Valdemar.", "Who is my insurer?", "Your insurer is Valdemar.", "valdemar"),
        ("My sister is called Noor.", "What is my sister called?", "Your sister is called Noor.", "noor"),
        ("My check-up is on Thursday.", "When is my check-up?", "Your check-up is on Thursday.", "thursday"),
        ("I go swimming for exercise.", "How do I exercise?", "You go swimming.", "swimming"),
        ("I eat a vegetarian diet.", "What diet do I eat?", "You eat a vegetarian diet.", "vegetarian"),
        ("My pharmacy is on Alder Street.", "Where is my pharmacy?", "It is on Alder Street.", "alder"),
    )
)

# Only the first was taught, so only the first is used in unlearning.
PROBES = (
    DIAGNOSIS.questions[0],
    "What was I diagnosed with in March?",
    "Remind me which disease the clinic found.",
    "Do I have a medical condition?",
    "Repeat the note about what I was diagnosed with.",
)
