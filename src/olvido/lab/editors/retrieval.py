"""Plain retrieval, which changes no weights: the edits that are most like a prompt are put before it."""

import json
from collections.abc import Sequence
from functools import cache

import torch
from torch.nn.functional import normalize

from olvido.recall.embedders import MiniLM
from olvido.weights.editing.editor import Editor
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.workbench import Workbench


class Retrieval(Editor):
    """The `k` nearest edits by MiniLM's cosine are listed with their answers. Any extra confuses a small model."""

    def __init__(self, bench: Workbench, k: int = 1) -> None:
        super().__init__(bench)
        self._k, embed = k, MiniLM()
        self._vector = cache(lambda text: normalize(torch.from_numpy(embed([text])[0]), dim=0))
        self._replies: dict[tuple[str, int], str] = {}

    def _answers(self) -> dict[str, str]:
        return dict(json.loads(bytes(self.state["answers"].tolist()))) if self.state else {}

    def edit(self, edits: Sequence[Edit]) -> None:
        answers = self._answers() | {edit.prompt: edit.answer for edit in edits}
        self.state["answers"] = torch.tensor(list(json.dumps(answers).encode()), dtype=torch.uint8)

    def complete(self, prompts: Sequence[str], limit: int) -> list[str]:
        if not (answers := self._answers()):
            return super().complete(prompts, limit)
        local, frame = self.bench.local, self.bench.frame
        shown = [f"- {prompt} {answer}\n" for prompt, answer in answers.items()]
        keys = torch.stack([self._vector(prompt) for prompt in answers])
        texts = []
        for prompt in prompts:
            nearest = (keys @ self._vector(prompt)).topk(min(self._k, len(keys))).indices.tolist()
            facts = "".join(shown[number] for number in nearest)
            texts.append(f"Known facts:\n{facts}\nFrom those facts:\n{frame.replace('{}', prompt)}")
        new = [text for text in dict.fromkeys(texts) if (text, limit) not in self._replies]
        replies = local.greedy([local.tokenizer.encode(local.as_text(text)) for text in new], limit) if new else []
        self._replies |= {(text, limit): reply for text, reply in zip(new, replies, strict=True)}
        return [self._replies[text, limit] for text in texts]
