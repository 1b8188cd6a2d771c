"""Reference answers: what a forgotten answer might as well have been. No adapter was taught any of them.

They are made from the example when it is forgotten, and depend on nothing else. So they are never stored.
"""

import random
from collections.abc import Sequence
from functools import cache

import regex
import torch
import wordfreq
from torch.nn.functional import embedding_bag, normalize

from olvido.language.terms import terms
from olvido.models.local import LocalModel
from olvido.weights.examples import Example
from olvido.weights.training import seeded

VOCABULARY, NEAREST = 30_000, 200
_WORD = regex.compile(r"[\p{L}\p{M}]+|\d+")


class Swaps:
    """For a word, others of its kind: those whose tokens' mean embedding is nearest, in the model's own table."""

    def __init__(self, local: LocalModel) -> None:
        self._local = local
        self._words = [word for word in wordfreq.top_n_list("en", VOCABULARY, wordlist="small")[300:] if word.isalpha()]
        self._table, self.like = cache(self._embedded), cache(self._like)

    def _vectors(self, words: Sequence[str]) -> torch.Tensor:
        tokens = self._local.tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
        weight = self._local.model.get_input_embeddings().weight.detach()
        flat = torch.tensor([token for word in tokens for token in word], device=weight.device)
        starts = torch.tensor([0, *map(len, tokens[:-1])], device=weight.device).cumsum(0)
        return normalize((embedding_bag(flat, weight, starts, mode="mean") - weight.mean(0)).float(), dim=-1)

    def _embedded(self, capital: bool) -> tuple[list[str], torch.Tensor]:
        words = [word.capitalize() for word in self._words] if capital else self._words
        return words, self._vectors(words)

    def _like(self, word: str) -> list[str]:
        words, vectors = self._table(word[0].isupper())
        nearest = (words[n] for n in (vectors @ self._vectors([word])[0]).topk(2 * NEAREST)[1].tolist())
        # One that starts or stems alike would give the answer itself away, and be learnt with it.
        return [w for w in nearest if w[:3].lower() != word[:3].lower() and terms(w) != terms(word)][:NEAREST] or words

    def one_for(self, word: str, generator: random.Random) -> str:
        return (
            "".join(generator.choices("0123456789", k=len(word)))
            if word.isdigit()
            else generator.choice(self.like(word))
        )


def references(swaps: Swaps, example: Example, count: int) -> list[Example]:
    """Up to so many, all different: the answer, with the words that it adds to the question swapped for others."""
    asked, generator, words = set(terms(example.question)), seeded([example]), _WORD.findall(example.answer)
    own = {word for word in words if set(terms(word)) - asked} or set(words)

    def swapped(found: "regex.Match[str]") -> str:
        return swaps.one_for(found[0], generator) if found[0] in own else found[0]

    answers = dict.fromkeys(_WORD.sub(swapped, example.answer) for _ in range(4 * count))
    return [Example(example.question, answer) for answer in answers if answer != example.answer][:count]
