"""What generated episodes are made of. Model-written. Training and test share no sentence and no value."""

from typing import NamedTuple


class Wording(NamedTuple):
    """An `implicit` update never says that anything changed, nor names the attribute as the statement does."""

    question: str
    values: tuple[str, ...]
    statement: tuple[str, ...]
    explicit: tuple[str, ...]
    reworded: tuple[str, ...]
    implicit: tuple[str, ...]
    retraction: tuple[str, ...]
    someone_else: tuple[str, ...]


def _wording(question: str, values: str, *sentences: str) -> Wording:
    return Wording(question, tuple(values.split()), *(tuple(s.strip() for s in kind.split("|")) for kind in sentences))


TRAIN = {
    "city": _wording(
        "Which city do I live in?",
        "Oslo Lima Ghent Porto Turin Perth Kyoto Denver Leeds Tunis Madrid Boston Cairo Munich",
        "I live in {}. | My home is in {}.",
        "I now live in {}. | I moved to {}.",
        "These days I am based in {}. | I have settled in {}.",
        "The movers carried my boxes up to the new flat in {}. | My first week as a {} resident went well.",
        "Forget my address, it was wrong. | I have no fixed home any more.",
        "My cousin lives in {}. | A friend just moved to {}.",
    ),
    "job": _wording(
        "What is my job?",
        "florist welder dentist pilot baker tailor plumber nurse teacher lawyer farmer cook",
        "I work as a {}. | I am a {}.",
        "I now work as a {}. | I changed jobs and am a {}.",
        "I earn my living as a {} these days. | I was hired as a {}.",
        "My first shift as a {} was tiring. | My badge says {} since Monday.",
        "I quit and have no job. | Forget what I said about my work.",
        "My brother works as a {}. | I had lunch with a {}.",
    ),
    "car": _wording(
        "What car do I drive?",
        "Volvo Skoda Mazda Fiat Subaru Renault Toyota Kia Ford Peugeot",
        "I drive a {}. | My car is a {}.",
        "I now drive a {}. | I swapped my car for a {}.",
        "I get around in a {} these days. | I traded up to a {}.",
        "The dealer handed me the keys to my {}. | I parked my new {} outside.",
        "I sold my car and have none. | I gave up driving.",
        "My neighbour drives a {}. | I saw an advert for a {}.",
    ),
    "pet": _wording(
        "What pet do I have?",
        "parrot ferret tortoise rabbit gecko hamster dog pony goat lizard",
        "I have a pet {}. | My pet is a {}.",
        "My pet is now a {}. | I rehomed my pet and got a {}.",
        "The only animal I keep these days is a {}. | A {} has replaced my old pet.",
        "The old cage is empty, and my {} sleeps by the door. | I took my one companion, a {}, to the vet.",
        "I gave my pet away. | I keep no animals any more.",
        "My aunt has a pet {}. | I read a book about a {}.",
    ),
    "sport": _wording(
        "Which sport do I play?",
        "tennis judo cricket rugby squash golf soccer fencing baseball polo",
        "I play {}. | My sport is {}.",
        "I now play {} instead. | I switched my sport to {}.",
        "These days I only train in {}. | I took up {} in place of my old sport.",
        "I sold my old kit and joined the {} club. | My weekends all go to {} matches lately.",
        "I stopped doing any sport. | I play no sport any more.",
        "My son plays {}. | There was {} on television.",
    ),
    "drink": _wording(
        "What is my favourite drink?",
        "coffee cider milk lemonade beer cocoa soda juice",
        "My favourite drink is {}. | I like {} best of all drinks.",
        "My favourite drink is now {}. | I now prefer {} to any drink.",
        "Nothing beats {} for me these days. | I have come to love {} most.",
        "The waiter knows my usual has become {}. | My fridge holds only {} lately.",
        "I have no favourite drink any more. | Forget what I said I like to drink.",
        "My boss loves {}. | The shop was out of {}.",
    ),
}

TEST = {
    "city": _wording(
        "In what city is my home?",
        "Quito Graz Seville Hanoi Lagos Dublin Austin Naples Lyon Osaka",
        "I reside in {}. | I rent an apartment in {}.",
        "I relocated to {}. | As of this month I reside in {}.",
        "{} is my town from here on. | I have made {} my home.",
        "My mail gets forwarded to my own place in {}. | I unpacked the last crate here in {}.",
        "Disregard where I said I reside. | I am between homes and live nowhere.",
        "My niece resides in {}. | A colleague relocated to {}.",
    ),
    "job": _wording(
        "What do I do for work?",
        "surveyor chemist barber judge carpenter librarian painter banker",
        "I am employed as a {}. | By trade I am a {}.",
        "I started a new career as a {}. | I retrained and became a {}.",
        "From here on my trade is {}. | I accepted a post as a {}.",
        "My contract as a {} began today. | Clients call me their {} since the spring.",
        "I was laid off and am unemployed. | Disregard the trade I told you.",
        "My uncle is employed as a {}. | I phoned a {} today.",
    ),
    "car": _wording(
        "Which make is my car?",
        "Jaguar Honda Porsche Nissan Tesla Lexus Jeep Suzuki",
        "I own a {}. | I commute in my {}.",
        "I replaced my car with a {}. | I exchanged my vehicle for a {}.",
        "From here on my ride is a {}. | I went over to a {}.",
        "The insurance on my {} starts today. | I washed my {}, which is a week old.",
        "I scrapped my vehicle and walk everywhere. | Disregard the car I told you of.",
        "My landlord owns a {}. | A {} passed me on the road.",
    ),
    "pet": _wording(
        "Which animal is my pet?",
        "canary goldfish python pigeon cat chinchilla frog donkey",
        "I own a pet {}. | I look after my {}.",
        "I exchanged my pet for a {}. | In place of my last pet I adopted a {}.",
        "From here on my one animal is a {}. | My household pet has become a {}.",
        "Since the funeral I only have my {} to feed. | The shelter let me take a {} once my house was empty.",
        "My pet died and I have none. | Disregard the pet I told you of.",
        "My nephew owns a {}. | The zoo has a {}.",
    ),
    "sport": _wording(
        "What sport do I take part in?",
        "hockey archery rowing karate badminton volleyball cycling boxing",
        "I compete in {}. | I practise {} each week.",
        "I changed over to {}. | I dropped my last sport for {}.",
        "From here on it is {} for me. | All my training has gone over to {}.",
        "My only coach teaches me {} since March. | I left the team, and my {} lessons are going well.",
        "I retired from all sport. | Disregard the sport I told you of.",
        "My daughter competes in {}. | I read a report on {}.",
    ),
    "drink": _wording(
        "Which drink do I like most?",
        "tea wine kefir espresso whisky kombucha water",
        "The drink I enjoy most is {}. | My top drink is {}.",
        "My top drink has changed to {}. | I have gone over to {} as my top drink.",
        "From here on I would pick {} over any drink. | {} has won me over.",
        "At the bar I order nothing but {} lately. | My cup is always full of {} since the spring.",
        "No drink is special to me any longer. | Disregard the drink I told you of.",
        "My mother enjoys {}. | Somebody spilled {} at the office.",
    ),
}

# Small talk is an opening and a topic.
TRAIN_TALK = (
    "Can you help me with | I was thinking about | Give me some tips on | I spent an hour on | I am curious about",
    """my tax form | a birthday speech | the weather this week | fixing a leaky tap | learning to knit | a crossword
    | sleeping better | an old film | planting tulips | a long email | the history of maps | saving money""",
)
TEST_TALK = (
    "Could you explain | I keep wondering about | Please suggest ideas for | Yesterday I looked into | Let us discuss",
    """a wedding toast | cleaning an oven | the phases of the moon | a chess opening | painting a fence | a podcast
    | writing a poem | a museum visit | sorting photos | a slow laptop | folding shirts | ancient coins""",
)
