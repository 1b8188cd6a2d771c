"""What concept QA asks about. Model-written.

Of each attribute's five wordings the first is the edit's prompt, and the others are never shown to an editor.
Settings were chosen on `DEVELOPMENT`, whose attributes are not those that are reported.
"""

from typing import NamedTuple


class Attribute(NamedTuple):
    wordings: tuple[str, ...]
    values: tuple[str, ...]


def _attribute(wordings: str, values: str) -> Attribute:
    return Attribute(tuple(wording.strip() for wording in wordings.split("|")), tuple(values.split()))


REPORTED = (
    _attribute(
        """Which city does {} live in? | Where does {} live? | What town is home to {}?
        | In what city does {} reside? | Name the place where {} is living.""",
        "Oslo Lima Ghent Porto Quito Turin Perth Kyoto Cork Graz Denver Lagos Seville Hanoi Leeds Tunis",
    ),
    _attribute(
        """What is the job of {}? | What does {} do for a living? | Which profession does {} have?
        | What is {}'s occupation? | In what line of work is {} employed?""",
        "florist welder dentist pilot baker surveyor tailor plumber nurse actuary judge chemist miner barber",
    ),
    _attribute(
        """What pet does {} have? | Which animal does {} keep? | What kind of animal is {}'s pet?
        | Which pet is owned by {}? | Name the animal that {} looks after.""",
        "parrot ferret tortoise rabbit gecko hamster beagle canary pony goldfish goat python lizard pigeon",
    ),
    _attribute(
        """What instrument does {} play? | Which musical instrument is {} good at? | What does {} make music with?
        | On which instrument does {} perform? | Name the instrument played by {}.""",
        "cello oboe banjo harp trumpet piano flute drums viola accordion tuba clarinet organ sitar",
    ),
    _attribute(
        """What language does {} speak? | Which is the native language of {}? | What is {}'s mother tongue?
        | In which language does {} talk? | Name the language that {} grew up speaking.""",
        "Finnish Swahili Korean Greek Polish Turkish Hindi Dutch Basque Welsh Tamil Czech Persian Zulu",
    ),
    _attribute(
        """How old is {}? | What is the age of {}? | How many years old is {}?
        | What age has {} reached? | Tell me {}'s age in years.""",
        " ".join(map(str, range(18, 90))),
    ),
    _attribute(
        """What is {} allergic to? | Which allergy does {} have? | What gives {} an allergic reaction?
        | To which substance is {} allergic? | Name the allergen that {} must avoid.""",
        "penicillin peanuts latex shellfish pollen sesame aspirin nickel soy eggs wheat dust mustard iodine",
    ),
    _attribute(
        """What car does {} drive? | Which make of car does {} own? | What brand is {}'s vehicle?
        | Which company built the car of {}? | What kind of automobile does {} have?""",
        "Volvo Skoda Mazda Fiat Subaru Renault Toyota Audi Kia Jaguar Honda Porsche Nissan Ford",
    ),
)

DEVELOPMENT = (
    _attribute(
        """What sport does {} practise? | Which sport does {} compete in? | What is {}'s athletic discipline?
        | In what sport does {} take part? | Name the game that {} trains for.""",
        "rowing fencing tennis judo cricket skiing archery rugby cycling squash",
    ),
    _attribute(
        """What is the favourite colour of {}? | Which colour does {} like best? | What shade does {} prefer?
        | What is {}'s preferred hue? | Name the colour that {} loves most.""",
        "teal crimson amber violet olive indigo scarlet beige maroon turquoise",
    ),
    _attribute(
        """In which country was {} born? | What is the native country of {}? | Which nation does {} come from?
        | What is {}'s country of birth? | Name the homeland of {}.""",
        "Peru Ghana Nepal Latvia Chile Kenya Iceland Laos Malta Cuba",
    ),
    _attribute(
        """What does {} like to eat? | Which dish does {} love? | What is {}'s favourite food?
        | Which meal does {} enjoy most? | Name the food that {} prefers.""",
        "risotto dumplings falafel paella ramen goulash tacos lasagna curry pancakes",
    ),
    _attribute(
        """What did {} study at university? | In which subject does {} hold a degree? | What was {}'s major?
        | Which field did {} graduate in? | Name the subject that {} read at college.""",
        "geology law physics history botany economics music medicine philosophy statistics",
    ),
    _attribute(
        """How tall is {}? | What is the height of {}? | How many centimetres tall is {}?
        | What height does {} stand? | Tell me {}'s height in centimetres.""",
        " ".join(map(str, range(150, 200))),
    ),
    _attribute(
        """Who is {} married to? | What is the name of {}'s spouse? | Whom did {} marry?
        | Who is the husband or wife of {}? | Name the person that {} wed.""",
        "Alba Boris Carmen Dmitri Elsa Farid Gwen Hector Ingrid Jamal",
    ),
    _attribute(
        """What illness does {} have? | Which disease does {} suffer from? | What is {}'s diagnosis?
        | With what condition was {} diagnosed? | Name the medical problem of {}.""",
        "asthma gout lupus diabetes migraine eczema arthritis anemia epilepsy glaucoma",
    ),
)
