"""Olvido's editor: each edit is a low-rank change to the last MLP, in closed form, switched on by its key.

Every edit is computed on the untouched model and apart from all others. So the parameters depend only on the set of
live edits, none disturbs another, and deleting one leaves exactly what a run that never had it would.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from olvido.errors import InputError, ModelError
from olvido.weights.editing import background, keys
from olvido.weights.editing.editor import Editor
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.workbench import CHAT, Workbench

LIFT = 12.0
"""How far an edit raises its token's logit, in multiples of the lead that the model's own choice had."""
RIDGE = 1e-3
RIVAL, MAX_PUSHES = 0.7, 12
MAX_ANSWER = 96
_PARTS = ("wording", "meaning", "down", "up", "content")


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(json.dumps(parts).encode()).digest()


def name_of(edit: Edit) -> str:
    return _digest(edit.prompt).hex()[:24]


class Routed(Editor):
    """`state` is the whole of the edits: the model's own matrices are never written to.

    `contexts` are further prompts, about nothing, after which an edit that is switched on must also work.
    With `remember`, prompts' scores and replies are kept, for a benchmark that asks the same ones in every round.
    Routing is still done afresh each time.
    """

    def __init__(
        self,
        bench: Workbench,
        state: dict[str, torch.Tensor] | None = None,
        *,
        contexts: Sequence[str] = (),
        remember: bool = False,
    ) -> None:
        super().__init__(bench)
        self.state = state or {"forms.start": self._start_of_a_reply()}
        self._contexts, self._remember = contexts, remember
        self._forget_what_was_asked()

    def _forget_what_was_asked(self) -> None:
        self._scorer = keys.Scorer().remembering() if self._remember else keys.Scorer()
        self._replies: dict[tuple[str, int, bytes], str] = {}

    def _start_of_a_reply(self) -> torch.Tensor:
        """What the last matrix is given after any question. It depends on the model and the frame alone."""
        questions = background.questions(own=self.bench.frame == CHAT)
        states = self.bench.states([self.bench.encode(q.prompt).tokens for q in questions], [self.bench.matrix(-1)])
        return torch.stack([inputs[-1] for [inputs] in states]).mean(0)

    def edit(self, edits: Sequence[Edit]) -> None:
        for edit in edits:
            content = _digest(edit.prompt, edit.answer, edit.subject, edit.variants)
            if content != self._content(name := name_of(edit)):
                values = (
                    *keys.Key.of(edit).tensors(),
                    *self._solve(edit),
                    torch.tensor(list(content), dtype=torch.uint8),
                )
                self.state |= {f"{name}.{part}": value.contiguous() for part, value in zip(_PARTS, values, strict=True)}

    def remove(self, edits: Sequence[Edit]) -> None:
        """Whatever is written under these prompts goes. An answer that one of them replaced does not come back."""
        self._drop({name_of(edit) for edit in edits})

    def keep_only(self, edits: Sequence[Edit]) -> None:
        self._drop({key.partition(".")[0] for key in self.state} - {"forms", *map(name_of, edits)})

    def _drop(self, names: set[str]) -> None:
        for key in [key for key in self.state if key.partition(".")[0] in names]:
            self.state.pop(key).zero_()
        self._forget_what_was_asked()

    def _content(self, name: str | None) -> bytes:
        return bytes(self.state[f"{name}.content"].tolist()) if f"{name}.content" in self.state else b""

    @cached_property
    def _final_norm(self) -> torch.nn.Module:
        body = self.bench.model.base_model
        if not isinstance(norm := getattr(body, "norm", None) or getattr(body, "ln_f", None), torch.nn.Module):
            raise ModelError("Editing needs a Llama-shaped model or GPT-2: this one has no final norm of that kind.")
        return norm

    @cached_property
    def _readout(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The map E from the last hidden state to centred logits, up to the norm's scale, and (E^T E)^-1."""
        gain = self._final_norm.get_parameter("weight").detach()
        readout = self.bench.model.get_output_embeddings().weight.detach().float() * gain
        if isinstance(self._final_norm, torch.nn.LayerNorm):
            readout -= readout.mean(1, keepdim=True)
        readout -= readout.mean(0)
        gram = (readout.T @ readout).double()
        gram += 1e-4 * gram.diagonal().mean() * torch.eye(len(gram), device=gram.device)
        return readout, torch.linalg.inv(gram).float()

    def _raising(self, tokens: list[int]) -> torch.Tensor:
        """For each token a hidden state that gives it a logit of 1, and every other token at most `RIVAL`.

        Least squares comes near. It leaves twins such as "It" and "it" too close, so those are then pushed apart.
        """
        readout, inverse = self._readout
        own, place = readout[tokens], torch.tensor(tokens, device=readout.device)[:, None]
        directions = own @ inverse
        for _ in range(MAX_PUSHES):
            directions = directions / (directions * own).sum(1, keepdim=True)
            highest, rivals = (directions @ readout.T).scatter(1, place, -torch.inf).max(1)
            if highest.max() <= RIVAL:
                break
            apart = own - readout[rivals]
            push = apart @ inverse
            needed = (highest - RIVAL + 0.1) * (highest > RIVAL)
            directions = directions + push * (needed / (push * apart).sum(1).clamp_min(1e-12))[:, None]
        return directions

    def _solve(self, edit: Edit) -> tuple[torch.Tensor, torch.Tensor]:
        """dW = up^T down. Row j of `down` detects the place where token j is due; row j of `up` raises that token."""
        bench, answer = self.bench, self.bench.answer(edit.answer, ended=True)
        wordings = [bench.encode(text) for text in (edit.prompt, *edit.variants)]
        if len(answer) > MAX_ANSWER or max(len(w.tokens) for w in wordings) + len(answer) > bench.local.window:
            raise InputError(f"An edit's answer may have {MAX_ANSWER} tokens, and must fit the model with its prompt.")
        modules = [bench.matrix(-1), self._final_norm]
        prompts = [*wordings, *map(bench.encode, self._contexts)]
        states = bench.states([prompt.tokens + answer[:-1] for prompt in prompts], modules)
        # The start of any reply counts as the first place, so that another wording is still answered.
        inputs = torch.cat([*(state[0][-len(answer) :] for state in states), self.state["forms.start"][None]]).double()
        eye = torch.eye(len(answer), dtype=inputs.dtype, device=inputs.device)
        gram = inputs @ inputs.T
        gram += RIDGE * gram.diagonal().mean() * torch.eye(len(gram), device=gram.device)
        down = (inputs.T @ torch.linalg.solve(gram, torch.cat([eye.repeat(len(states), 1), eye[:1]]))).T.float()
        up = LIFT * (states[0][1][-len(answer) :] @ self._readout[0].T).max() * self._raising(answer)
        return down, up

    def route(self, prompts: Sequence[str]) -> list[str | None]:
        """The name of the edit that each prompt switches on, if any."""
        return list(map(keys.Router(self.state, self._scorer), prompts))

    @contextmanager
    def applied(self, names: Sequence[str | None], rows: list[int] | None = None) -> Iterator[None]:
        """The model with one edit, or none, for each row. `rows` is kept up to date with those in a forward pass."""
        weight = self.bench.weight(-1)
        down, up = (
            pad_sequence([self.state[f"{n}.{part}"] if n else weight.new_zeros(1, width).float() for n in names], True)
            for part, width in (("down", weight.shape[1]), ("up", weight.shape[0]))
        )

        def add(_: Any, args: tuple[torch.Tensor, ...], output: torch.Tensor) -> torch.Tensor:
            mine = rows or [0]
            inputs = args[0].float().reshape(len(mine), -1, weight.shape[1])
            return output + (inputs @ down[mine].mT @ up[mine]).reshape(output.shape).to(output.dtype)

        with self.bench.matrix(-1).register_forward_hook(add):
            yield

    def complete(self, prompts: Sequence[str], limit: int) -> list[str]:
        names = dict(zip(prompts, self.route(prompts), strict=True))
        cases = {prompt: (prompt, limit, self._content(name)) for prompt, name in names.items()}
        replies = self._replies if self._remember else {}
        if new := [prompt for prompt, case in cases.items() if case not in replies]:
            rows: list[int] = []
            local, ends = self.bench.local, self.bench.answer("", ended=True)[-1:]
            encoded = [self.bench.encode(prompt).tokens for prompt in new]
            with self.applied([names[prompt] for prompt in new], rows):
                written = local.generate(encoded, limit, stop=ends, watch=partial(rows.__setitem__, slice(None)))
            replies |= {cases[prompt]: local.decode(tokens) for prompt, tokens in zip(new, written, strict=True)}
        return [replies[cases[prompt]] for prompt in prompts]

    def reading(self, tokens: list[int]) -> AbstractContextManager[object]:
        return self.applied(self.route([self.bench.local.tokenizer.decode(tokens)]))
