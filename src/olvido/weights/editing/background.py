"""Questions about nothing, in many forms: what a model reads when it is asked about no edit."""

import random

from olvido.weights.editing.edits import Edit

_FORMS = """What is the {0} of {s}? | Which {0} does {s} {1}? | Where did {s} {1} the {0}? | Who is {s}'s {0}?
| How {0} is {s}? | When will {s} {1}? | Why does {s} {1} {0}? | Tell me about {s} and the {0}.
| What does {s} {1}? | In what {0} is {s} {1}? | Give the {0} that {s} has. | What kind of {0} does {s} have?
| Do you know {s}'s {0}? | Which is the {0} for {s}? | How many {0} did {s} {1}? | Name the {0} of {s}.
| What was {s}'s {1} {0}? | Is {s} {0}? | With which {0} does {s} {1}? | What {0} is {s} in?"""
_OWN_FORMS = """What is my {0}? | Which {0} do I {1}? | Where do I {1}? | Who is my {0}? | How {0} am I?
| When did I {1}? | Tell me my {0}. | What {0} do I have? | What am I {1} to? | Do you remember my {0}?
| What is my favourite {0}? | My {0} is {1}. | I am {0}. | I have a {0}. | I {1} in {0}.
| Remind me of the {0} of my {1}.
| What do I {1} for {0}? | Which {0} is mine? | What is the name of my {0}? | Can you {1} the {0}?"""
_EACH = 6


def questions(*, own: bool = False) -> list[Edit]:
    """Always the same ones: about other people, or with `own`, a user's about themselves."""
    import wordfreq

    words, generator = wordfreq.top_n_list("en", 3000, wordlist="small")[200:], random.Random(0)
    made = []
    for form in (_OWN_FORMS if own else _FORMS).split("|") * _EACH:
        subject = " ".join(word.title() for word in generator.sample(words, 2))
        made.append(Edit(form.strip().format(*generator.sample(words, 2), s=subject), "", subject))
    return made
