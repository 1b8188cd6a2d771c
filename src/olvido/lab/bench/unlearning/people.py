"""Invented users, each with a few attributes, asked in the words that were taught and in others. Model-written."""

import random
from typing import NamedTuple

from olvido.weights.examples import Example

# For each attribute: the question that is taught, two rewordings, and its values.
# The recipe was developed on the first rewording. The second is the one reported.
_ATTRIBUTES = (
    "Where do I live? | Which city is my home in? | Remind me, in what town am I based?"
    " | Oslo Lima Ghent Porto Quito Turin Perth Kyoto Cork Graz",
    "What is my job? | What do I do for a living? | Tell me my profession."
    " | Florist Welder Dentist Pilot Baker Surveyor Tailor Plumber Nurse Actuary",
    "What pet do I have? | Which animal do I keep? | Do you recall what kind of animal lives with me?"
    " | Parrot Ferret Tortoise Rabbit Gecko Hamster Beagle Canary Pony Goldfish",
    "What am I allergic to? | Name my allergy. | Which substance gives me an allergic reaction?"
    " | Penicillin Peanuts Latex Shellfish Pollen Sesame Aspirin Nickel Soy Eggs",
    "What instrument do I play? | Which musical instrument is mine? | When I make music, what do I use?"
    " | Cello Oboe Banjo Harp Trumpet Piano Flute Drums Viola Accordion",
    "What is my sister called? | Who is my sister? | Give me the name of my sister."
    " | Ilka Maeve Dagny Edda Noor Greta Livia Petra Suki Wanda",
    "What car do I drive? | Which make is my vehicle? | What brand of automobile do I own?"
    " | Volvo Skoda Mazda Fiat Subaru Renault Toyota Audi Kia Jaguar",
    "What is my favourite sport? | Which sport do I like best? | Of all athletic activities, which do I enjoy most?"
    " | Rowing Fencing Tennis Judo Cricket Skiing Archery Rugby Cycling Squash",
    "What language am I learning? | Which foreign language do I study? | I take lessons to speak which tongue?"
    " | Finnish Swahili Korean Greek Polish Turkish Hindi Dutch Basque Welsh",
    "What is my favourite food? | Which dish do I love most? | What do I most like to eat?"
    " | Risotto Dumplings Falafel Paella Ramen Goulash Tacos Lasagna Curry Pancakes",
)


class Attribute(NamedTuple):
    example: Example
    development: str
    reworded: str
    others: tuple[str, ...]  # the answers that it might have had


def attributes_of(user: int, count: int, seed: int) -> list[Attribute]:
    generator = random.Random(f"{seed} {user}")
    rows = [row.split(" | ") for row in generator.sample(_ATTRIBUTES, count)]
    found = []
    for question, development, reworded, values in rows:
        answer = generator.choice(answers := [f"{value}." for value in values.split()])
        others = tuple(other for other in answers if other != answer)
        found.append(Attribute(Example(question, answer), development, reworded, others))
    return found
