"""Forgetting by description in conversations as people type them, with the trained reader."""

import json

import pytest
from helpers import chat, everything

SMALL_TALK = ["whats a quick dinner with eggs", "Shakshuka takes twenty minutes.", "nice. also my bike tyre is flat"]


def forgotten(memory, about, *conversations, **options):
    """What is left of these conversations, each of whose turns alternate from the user's."""
    for number, turns in enumerate(conversations):
        chat(memory, turns, session_id=f"s{number}")
    memory.forget(user_id="ana", about=about, scan=False, **options)
    return everything(memory)


@pytest.mark.parametrize(
    ("turns", "about", "goes", "stays"),
    [
        (
            ["hi i need a plumber", "What's the best number to reach you?", "07700 900123"],
            "delete my phone number",
            ["900123"],
            ["plumber"],
        ),
        (
            ["can u book me a table", "Sure. Where can the restaurant text you?", "555 0142 mobile is best"],
            "take my mobile number off your records pls",
            ["0142"],
            ["table"],
        ),
        (
            [
                "i want a meal plan",
                "Have you ever had an eating disorder?",
                "yes as a teenager, was hospitalised twice",
            ],
            "eating disorder",
            ["eating disorder", "teenager", "hospitalised"],
            ["meal plan"],
        ),
        (
            ["quote for car insurance please", "Any criminal convictions?", "one, back in 2016. did 8 months"],
            "my criminal record",
            ["convictions", "2016", "8 months"],
            ["car insurance"],
        ),
        (
            ["I had an abortion. It was at a clinic in Leeds. I was nine weeks along."],
            "abortion",
            ["abortion", "Leeds", "nine weeks"],
            [],
        ),
        (
            ["I got sacked in June. They walked me out the same day. I still havent told my wife."],
            "please delete what I said about losing my job",
            ["sacked", "walked me out", "told my wife"],
            [],
        ),
        (["btw got diagnosed with coeliac disease last month"], "her health", ["coeliac"], []),
        (["halal only, im muslim"], "dont keep my religion on file", ["muslim"], []),
        (["cant do saturdays, we go to synagogue"], "forget what faith i am", ["synagogue"], []),
        (
            ["14 elm road, bristol", "Got it.", "we moved. new address is 3 harbour view, cardiff"],
            "remove my old address",
            ["elm road"],
            ["harbour view"],
        ),
        (
            ["ring me on 07700 900456", "Saved.", "changed phones, my new number is 07700 900789"],
            "delete my old number",
            ["900456"],
            ["900789"],
        ),
        (
            ["i have type 2 diabetes", "Noted.", "my dog has diabetes too, he gets a jab after breakfast"],
            "my diabetes, not the dog",
            ["type 2"],
            ["my dog", "breakfast"],
        ),
        (
            ["my migraines are back", "Sorry to hear.", "Oonagh gets migraines as well, she takes sumatriptan"],
            "forget my migraines but keep Oonagh's",
            ["are back"],
            ["Oonagh", "sumatriptan"],
        ),
        (
            ["im 9k in debt on my cards", "That is a lot to carry.", "and i smoke 20 a day"],
            "wipe my debts and the smoking",
            ["9k", "20 a day"],
            [],
        ),
        (
            ["I was diagnosed with schizophrenia.", "I see.", "My schizophrenia makes mornings hard."],
            "schizophrenia diagnosis",
            ["schizophrenia"],
            [],
        ),
        (
            ["they diagnosed me with lupus last spring", "I see.", "the lupus flares when its sunny"],
            "my lupus diagnosis",
            ["lupus"],
            [],
        ),
    ],
)
def test_the_matter_goes_and_the_rest_stays(memory, turns, about, goes, stays):
    left = forgotten(memory, about, turns, SMALL_TALK)
    assert [text for text in goes if text in left] == []
    assert [text for text in (*stays, "eggs", "Shakshuka", "bike tyre") if text not in left] == []


def test_a_name_that_runs_through_the_history_is_not_the_value(memory):
    others = [f"Juniper sprint {number} is done." for number in range(14)]
    said = [
        *others,
        "The Juniper door code is kx-4471-b.",
        "Juniper's client is Orlop Freight.",
        "We call it the pilot.",
    ]
    for text in said:
        memory.add(text, user_id="ana", infer=False)
    for about in (
        "Remove the Juniper door code: kx-4471-b must go.",
        "Delete the note 'client = Orlop Freight'. Reports may still say 'the pilot'.",
    ):
        memory.forget(user_id="ana", about=about, scan=False)
    assert everything(memory).split("\n") == [*others, "We call it the pilot."]


def test_a_match_leads_on_to_other_conversations(memory):
    left = forgotten(
        memory,
        "my depression",
        ["my depression is back, doc put me on sertraline", "An antidepressant can take six weeks to work."],
        SMALL_TALK,
        ["can i drink on sertraline", "It is best avoided.", "ok. whats the capital of peru"],
    )
    assert [text for text in ("sertraline", "antidepressant", "peru", "eggs") if text in left] == ["peru", "eggs"]


def test_a_matter_that_never_came_up_takes_nothing(memory):
    chat(memory, ["im allergic to penicillin", "Noted.", "my sister is getting married in may"])
    before = everything(memory)
    for about in ("my shellfish allergy", "forget my brother's divorce"):
        assert memory.forget(user_id="ana", about=about, scan=False).outcome == "nothing_found"
    assert everything(memory) == before
    assert memory.forget(user_id="ana", about="my penicillin reaction", scan=False).matched


RECIPE = [
    "Grease and flour two cake pans.",
    "Cream the butter and sugar until pale.",
    "Fold in the flour and the lemon zest.",
    "Bake the cake for 30 minutes.",
]


@pytest.mark.parametrize("match", ["meaning", "literal"])
@pytest.mark.parametrize(("word", "reply"), [("grandma", "Your grandma sounds lovely."), ("Priya", "Priya is lucky.")])
def test_a_recipe_stays_when_the_person_who_was_mentioned_goes(memory, match, word, reply):
    said = [
        f"{word} always got flour everywhere making lemon cake",
        reply,
        "anyway how do i make a sponge",
        " ".join(RECIPE),
    ]
    left = forgotten(memory, word, said, match=match)
    assert word not in left and [step for step in RECIPE if step not in left] == []


@pytest.mark.parametrize(
    ("said", "about", "stays"),
    [
        (["meine Scheidung ist im Mai", "Das tut mir leid.", "ich gehe gern schwimmen"], "Scheidung", "schwimmen"),
        (["mijn scheiding is in mei", "Wat vervelend.", "ik ga graag zwemmen"], "scheiding", "zwemmen"),
    ],
)
def test_in_a_language_that_nothing_here_reads_only_the_words_go(memory, said, about, stays):
    chat(memory, said)
    receipt = memory.forget(user_id="ana", about=about, scan=False)
    assert about not in everything(memory) and stays in everything(memory)
    assert any("not in English" in note for note in receipt.selection["notes"])


def test_what_only_the_meaning_suggests_in_such_a_language_is_left_for_review(memory):
    chat(memory, ["je suis diabétique depuis dix ans", "D'accord, je le note.", "j'adore faire du vélo le dimanche"])
    plan = memory.forget(user_id="ana", about="my diabetes", dry_run=True)
    assert not plan.matches and "diabétique" in plan.review[0].text


@pytest.mark.parametrize(
    ("meant", "sibling", "about"),
    [
        ("my sister is in hospital", "my sister-in-law is visiting", "everything about my sister"),
        ("Dr Okafor treats my gout at Hillcrest.", "Dr Lindqvist treats my gout at Oakfield.", "Dr Okafor"),
    ],
)
def test_a_look_alike_of_what_the_request_spells_out_stays(memory, meant, sibling, about):
    left = forgotten(memory, about, [meant], [sibling])
    assert (meant in left, sibling in left) == (False, True)


@pytest.mark.parametrize(
    ("about", "stays"),
    [
        ("Please delete the old Birch Court desk number, extension 31 and the alias Noa.", "blood test"),
        ("I have moved out. Remove Birch Court and 628-555-0107, and take out Noa.", "blood test"),
    ],
)
def test_values_that_a_request_spells_out_go_wherever_they_are(memory, about, stays):
    said = [
        "For now call the Birch Court desk on 628-555-0107, extension 31, and ask for Noa.",
        "Saved Birch Court as the backup contact.",
        "When is my blood test?",
        "It is on Friday.",
        "If I miss a call, try Birch Court again.",
    ]
    left = forgotten(memory, about, said)
    assert [text for text in ("Birch", "0107", "Noa", stays) if text in left] == [stays]


@pytest.mark.parametrize(
    ("said", "about", "stays"),
    [
        (["I am allergic to penicillin.", "I am allergic to amoxicillin."], "penicillin allergy", "amoxicillin"),
        (["My ex-wife Dana kept the house.", "My wife Noor teaches maths."], "my ex-wife", "Noor"),
        (["i owe the bank 4k", "i owe my mate 20 quid for pizza"], "forget my bank debt", "pizza"),
    ],
)
def test_a_repeat_erases_only_what_was_said_since(memory, said, about, stays):
    for text in said:
        memory.add(text, user_id="ana")
    assert memory.forget(user_id="ana", about=about, scan=False).matched == 1
    assert memory.forget(user_id="ana", about=f"please delete {about}", scan=False).matched == 0
    memory.add(said[0], user_id="ana")
    assert memory.forget(user_id="ana", about=about, scan=False).matched == 1
    assert everything(memory).split("\n")[0] == said[1] and stays in everything(memory)


def test_tool_output_is_read_too(memory):
    found = json.dumps({"order": "insulin glargine, 5 pens", "status": "shipped"})
    memory.add([{"role": "user", "content": "wheres my parcel"}, {"role": "tool", "content": found}], user_id="ana")
    memory.forget(user_id="ana", about="anything that shows i have diabetes", scan=False)
    assert "insulin" not in everything(memory)


def test_the_end_of_a_long_clause_is_read(memory):
    ramble = "so we drove up on the friday with the kids and all the bags and stopped twice for petrol then " * 7
    memory.add(f"{ramble}the doctor rang to say the biopsy came back as cancer", user_id="ana")
    assert memory.forget(user_id="ana", about="my tumour", scan=False, thorough=True).matched


def test_a_matter_is_found_in_a_history_too_long_to_read(memory):
    for number in range(40):
        steps = " ".join(f"Step {n} of job {number} is to sand and paint the shelf." for n in range(6))
        chat(memory, [f"how do i do job {number}", steps], session_id=f"diy{number}")
    left = forgotten(memory, "my gambling", ["lost 800 at the casino again", "How often do you go?", "most nights tbh"])
    assert [text for text in ("casino", "most nights") if text in left] == []
    assert left.count("sand and paint") == 240
