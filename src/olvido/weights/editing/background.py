"""Questions about nothing, in many forms. How their hidden states differ is wording, which a key should ignore."""

import random

from olvido.weights.editing.edits import Edit

_FORMS = """What is the {0} of {s}? | Which {0} does {s} {1}? | Where did {s} {1} the {0}? | Who is {s}'s {0}?
| How {0} is {s}? | When will {s} {1}? | Why does {s} {1} {0}? | Tell me about {s} and the {0}.
| What does {s} {1}? | In what {0} is {s} {1}? | Give the {0} that {s} has. | What kind of {0} does {s} have?
| Do you know {s}'s {0}? | Which is the {0} for {s}? | How many {0} did {s} {1}? | Name the {0} of {s}.
| What was {s}'s {1} {0}? | Is {s} {0}? | With which {0} does {s} {1}? | What {0} is {s} in?"""
_EACH = 6


def questions() -> list[Edit]:
    """Always the same ones."""
    import wordfreq

    words, generator = wordfreq.top_n_list("en", 3000, wordlist="small")[200:], random.Random(0)
    made = []
    for form in _FORMS.split("|") * _EACH:
        subject = " ".join(word.title() for word in generator.sample(words, 2))
        made.append(Edit(form.strip().format(*generator.sample(words, 2), s=subject), "", subject))
    return made
