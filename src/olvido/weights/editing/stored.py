"""A user's edits as one file in the store: making it from examples, and answering with it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from safetensors.torch import load, save

from olvido.errors import ModelError
from olvido.models.chat import with_notes
from olvido.models.local import LocalModel
from olvido.records import Progress
from olvido.store.bundles import Bundle, files_of
from olvido.weights.editing import hidden_keys
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.routed import Routed
from olvido.weights.editing.workbench import CHAT, Workbench
from olvido.weights.examples import CUE, Example

FILE = "edits.safetensors"
# Every edit is solved for these prompts too. Stored edits answer after the first, so that one must stay as it is.
_CONTEXTS = (
    "Tell me.",
    "What is it?",
    "Could you remind me of that, please?",
    with_notes("Which one was it?", "- I like tea.\n- The meeting is at 10."),
)


def edit_of(example: Example) -> Edit:
    """A stored statement has no question, so it is its own prompt, and the question that is most like it finds it."""
    return Edit(example.answer if example.question.startswith(CUE) else example.question, example.answer)


@contextmanager
def _opened(local: LocalModel, stored: dict[str, torch.Tensor]) -> Iterator[Routed]:
    """The edits are in RAM for the length of one call, like an adapter."""
    with local.lock:
        state = {name: value.to(local.model.device) for name, value in stored.items()}
        editor = Routed(Workbench(local, CHAT), state, contexts=_CONTEXTS)
        try:
            yield editor
        finally:
            editor.keep_only([])


def build(
    local: LocalModel, examples: Sequence[Example], before: Bundle | None, progress: Progress
) -> dict[str, bytes]:
    """Edits that the build `before` holds are kept as they are, since none depends on another."""
    edits = list({edit.prompt: edit for edit in sorted(map(edit_of, examples))}.values())
    stored = load(content) if before and (content := files_of(before).get(FILE)) else {}
    with _opened(local, {} if hidden_keys.are_in(stored) else stored) as editor:
        editor.keep_only(edits)
        for done, edit in enumerate(edits, 1):
            editor.edit([edit])
            progress("Editing", done, len(edits))
        return {FILE: save({name: value.cpu() for name, value in editor.state.items()})}


def answer(local: LocalModel, folder: Bundle, message: str) -> str | None:
    """The model's reply with the edit that this message switches on, or None if there is none.

    The message chooses the edit, but the reply follows a prompt that the edit was solved for. After any other, the
    states before an answer's digits are too alike to tell apart, and a code can come out with wrong ones.
    """
    if (content := files_of(folder).get(FILE)) is None:
        raise ModelError("The files of this user's edits are gone. Try again, or run `olvido teach`.")
    with _opened(local, load(content)) as editor:
        if len(editor.bench.encode(message).tokens) >= local.window:
            return None
        if hidden_keys.are_in(editor.state):
            name = hidden_keys.route(editor.bench, editor.state, message)
        else:
            [name] = editor.route([message])
        if name is None:
            return None
        with editor.applied([name]):
            return local.reply(editor.bench.encode(_CONTEXTS[0]).tokens)
