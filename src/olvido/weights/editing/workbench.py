"""What every editor works with: a model, the frame round its prompts, and its MLPs' output matrices."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save
from transformers.pytorch_utils import Conv1D

from olvido.errors import InputError, ModelError
from olvido.models.chat import SYSTEM_PROMPT
from olvido.models.local import LocalModel
from olvido.models.packing import decoder_layers, inputs_of, packs
from olvido.store.files import write_private
from olvido.weights.editing.edits import Edit
from olvido.weights.forward import AnswerLogits, Row

QUESTION = "Q: {}\nA:"
STATEMENT = "Fact: {}"
CHAT = "chat"
PASSAGE = 128
COVARIANCE_TOKENS = 16_384


class Encoded(NamedTuple):
    """`body` are the places of the prompt's own tokens within the frame, and `subject` those of its subject."""

    tokens: list[int]
    body: list[int]
    subject: list[int]


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "olvido" / kind


def keep_in_cache(file: Path, tensors: Mapping[str, torch.Tensor]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    # Named apart, since two processes may both have found it missing.
    write_private(own := file.with_suffix(f".{os.getpid()}"), save({k: v.cpu() for k, v in tensors.items()}))
    own.replace(file)


class Workbench:
    """`frame` is a template with {} for the prompt, or "chat". `text` is general English, for covariances."""

    def __init__(self, local: LocalModel, frame: str = QUESTION, text: str = "") -> None:
        self.local, self.model, self.frame, self._text = local, local.model, frame, text
        self.layers = decoder_layers(self.model)[1]
        self.matrix(-1)
        self._logits: dict[int, AnswerLogits] = {}

    def layer_at(self, depth: float) -> int:
        """Settings name a share of the model's depth, so that they mean something on any model."""
        return min(len(self.layers) - 2, int(depth * len(self.layers)))

    def matrix(self, layer: int) -> torch.nn.Module:
        """The MLP's output matrix. Its inputs are what editors call keys."""
        mlp = getattr(self.layers[layer], "mlp", None)
        found = getattr(mlp, "down_proj", None) or getattr(mlp, "c_proj", None)
        if not isinstance(found, torch.nn.Module):
            raise ModelError(f"Editing needs a Llama-shaped model or GPT-2, and this is a {type(self.model).__name__}.")
        return found

    def weight(self, layer: int) -> torch.Tensor:
        """A view of that matrix as outputs by inputs, which GPT-2 stores the other way round."""
        module = self.matrix(layer)
        weight = module.get_parameter("weight").detach()
        return weight.T if isinstance(module, Conv1D) else weight

    def logits(self, frozen: int) -> AnswerLogits:
        if frozen not in self._logits:
            self._logits[frozen] = AnswerLogits(self.model, frozen)
        return self._logits[frozen]

    def encode(self, prompt: str, subject: str = "") -> Encoded:
        prompt, chat = self.local.as_text(prompt), self.frame == CHAT
        turns = [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": prompt}]
        text = self.local.render(turns) if chat else self.frame.replace("{}", prompt)
        special = not (chat and self.local.tokenizer.chat_template)
        encoding = self.local.tokenizer(text, return_offsets_mapping=True, add_special_tokens=special)

        def places(part: str) -> list[int]:
            start = text.rfind(prompt.strip()) + prompt.strip().find(part)
            spans = enumerate(encoding["offset_mapping"]) if part and part in prompt else ()
            return [i for i, (first, last) in spans if last > start and first < start + len(part)]

        body = places(prompt.strip().rstrip("?.!") or prompt.strip())
        return Encoded(list(encoding["input_ids"]), body or [len(encoding["input_ids"]) - 1], places(subject))

    def answer(self, text: str, *, ended: bool = False) -> list[int]:
        if self.frame == CHAT:
            return self.local.encode_reply(text)[: None if ended else -1]
        parts = (" " + text, "\n") if ended else (" " + text,)
        return [token for part in parts for token in self.local.tokenizer.encode(part, add_special_tokens=False)]

    def row(self, edit: Edit) -> Row:
        return Row(self.encode(edit.prompt).tokens, self.answer(edit.answer))

    def subject_end(self, edit: Edit) -> int:
        """Where locate-and-edit methods act: the subject's last token, or else the prompt's."""
        encoded = self.encode(edit.prompt, edit.subject)
        return encoded.subject[-1] if encoded.subject else len(encoded.tokens) - 1

    def states(
        self, sequences: Sequence[Sequence[int]], modules: Sequence[torch.nn.Module]
    ) -> list[list[torch.Tensor]]:
        """For each sequence, what each module is given at each of its tokens."""
        found = []
        for _, pack in packs(sequences):
            inputs = inputs_of(self.model, pack, modules)
            found += [[values[path].float() for values in inputs] for path in pack.paths]
        return found

    def passages(self, tokens: int, text: str | None = None) -> list[list[int]]:
        text = self._text if text is None else text
        ids = self.local.tokenizer.encode(text[: 8 * tokens], add_special_tokens=False, verbose=False)[:tokens]
        if len(ids) < PASSAGE:
            raise InputError(f"This editor needs general text, of at least {PASSAGE} tokens. Pass it to the Workbench.")
        return [ids[start : start + PASSAGE] for start in range(0, len(ids) - PASSAGE + 1, PASSAGE)]

    def covariances(self, layers: Sequence[int]) -> list[torch.Tensor]:
        """E[k k^T] of each layer's keys over the general text, in float64. Ask before the first edit.

        They are kept in `$XDG_CACHE_HOME/olvido`, and hold nothing of any edit.
        """
        name = hashlib.sha256(f"{self.local.weights} {COVARIANCE_TOKENS} {self._text}".encode()).hexdigest()[:24]
        files = {layer: cache_folder("covariances") / f"{name}-{layer}.safetensors" for layer in layers}
        if missing := [layer for layer, file in files.items() if not file.is_file()]:
            sums, count = [torch.zeros(())] * len(missing), 0
            for passage in self.passages(COVARIANCE_TOKENS):
                # A first token's activations dwarf all others.
                keys = [values[1:] for values in self.states([passage], list(map(self.matrix, missing)))[0]]
                sums = [total + (k.T @ k).cpu() for total, k in zip(sums, keys, strict=True)]
                count += len(passage) - 1
            for layer, total in zip(missing, sums, strict=True):
                keep_in_cache(files[layer], {"moment": total / count})
        moments = [load_file(file)["moment"].double().to(self.model.device) for file in files.values()]
        return [m + 1e-3 * m.diagonal().mean() * torch.eye(len(m), device=m.device) for m in moments]
