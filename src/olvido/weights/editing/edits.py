"""One answer to write into a model. Needs no torch."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, order=True, repr=False)
class Edit:
    """After `prompt` the model is to write `answer`. A later edit of the same prompt replaces it.

    `subject` is the part of the prompt that names what the edit is about, or empty. `variants` are other
    wordings of the prompt, which an editor may learn from.
    """

    prompt: str
    answer: str
    subject: str = ""
    variants: tuple[str, ...] = ()
