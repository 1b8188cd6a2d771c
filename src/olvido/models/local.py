"""A transformers model in this process."""

import hashlib
import json
import sys
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
import transformers
from jinja2 import TemplateError
from peft import PeftConfig, PeftModel, get_peft_model, set_peft_model_state_dict
from safetensors.torch import load

from olvido.errors import InputError, ModelError
from olvido.models import batch
from olvido.models.kv import PrefixCache, parameters_identity
from olvido.records import Message
from olvido.store.bundles import Bundle, files_of

_WEIGHTS = "adapter_model.safetensors"
_DTYPES = ("float32", "bfloat16")


class LocalModel:
    """A causal language model in this process. Call it with OpenAI-style messages, and it returns the reply's text.

    An adapter is attached only for the length of one call, under a lock, so one user's weights never
    answer another and none stays in RAM after a forget.

    Args:
        model: A hub name, a folder with safetensors weights, or a transformers model that is loaded.
        tokenizer: The tokenizer of a model that is loaded.
        device: Where to load it, such as `cpu`. The default is CUDA if there is one.
        max_new_tokens: The most tokens in a reply.
        temperature: Above 0, replies are sampled. At 0 they are greedy.
        dtype: `float32` or `bfloat16`, for a model that is loaded by name. The default is `bfloat16` on a GPU that
            has it. On a CPU that has it, it halves the memory and is faster.
        thinking: With False, a model that reasons aloud before it answers is told not to, by its chat template.

    Attributes:
        model: The transformers model.
        tokenizer: Its tokenizer.
        name: Its hub name or folder.
        window: How many tokens a prompt and its reply can have together.
    """

    def __init__(
        self,
        model: str | Path | Any,
        tokenizer: Any = None,
        *,
        device: str | None = None,
        max_new_tokens: int = 128,
        temperature: float = 0.0,
        dtype: str | None = None,
        thinking: bool = True,
    ) -> None:
        if dtype not in (None, *_DTYPES):
            raise InputError(f"dtype must be one of: {', '.join(_DTYPES)}.")
        if isinstance(model, str | Path):
            model, tokenizer = _load(str(model), device, dtype)
        elif dtype:
            raise InputError("dtype is for a model that is loaded by name. Convert a loaded one with its own `to`.")
        elif tokenizer is None:
            raise InputError("A loaded model needs its tokenizer: LocalModel(model, tokenizer).")
        self.model: Any = model.eval()
        self.tokenizer: Any = tokenizer
        origin = Path(model.name_or_path)
        self.name = str(origin.resolve()) if model.name_or_path and origin.is_dir() else model.name_or_path
        self.max_new_tokens = max_new_tokens
        self.temperature = temperature
        self._template_options = {"tokenize": False} | ({} if thinking else {"enable_thinking": False})
        self.lock = threading.RLock()
        self.window: int = getattr(model.config, "max_position_embeddings", None) or 2**20
        ends = model.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self._control = [t.content for t in tokenizer.added_tokens_decoder.values() if t.special]
        self._adapter: Bundle | None = None
        self._packs: bool | None = None
        self.weights = _digest(model)
        """Tells this base model from any other, so that an adapter is never put on the wrong one."""

    def __call__(self, messages: Sequence[Message]) -> str:
        return self.reply(self.encode(messages))

    def encode(self, messages: Sequence[Message], *, open_reply: bool = True) -> list[int]:
        """A prompt's tokens.

        Args:
            messages: OpenAI-style messages.
            open_reply: Whether to end where the assistant's reply begins.
        """
        prompt = self.render(messages, open_reply=open_reply)
        return list(self.tokenizer.encode(prompt, add_special_tokens=not self.tokenizer.chat_template))

    def render(self, messages: Sequence[Message], *, open_reply: bool = True) -> str:
        """As `LocalModel.encode`, but it gives the prompt as text."""
        plain = [{"role": m["role"], "content": self.as_text(m["content"])} for m in messages]
        if self.tokenizer.chat_template:
            if (prompt := self._templated(plain if self._has_system_role else _folded(plain), open_reply)) is None:
                raise ModelError(f"The chat template of {self.name} refuses these messages. Check their roles' order.")
            return prompt
        return "".join(f"{m['role'].title()}: {m['content']}\n" for m in plain) + ("Assistant:" if open_reply else "")

    def _templated(self, messages: list[dict[str, Any]], open_reply: bool) -> str | None:
        # A template's own message may quote the conversation.
        with suppress(TemplateError):
            options = self._template_options | {"add_generation_prompt": open_reply}
            return str(self.tokenizer.apply_chat_template(messages, **options))
        return None

    @cached_property
    def _has_system_role(self) -> bool:
        """Some templates refuse that role, and some leave it out in silence."""
        probe = [{"role": "system", "content": "0451"}, {"role": "user", "content": "Hello."}]
        return "0451" in (self._templated(probe, True) or "")

    def encode_reply(self, reply: str) -> list[int]:
        """A reply's tokens as the model should produce them, with the token that ends it.

        Args:
            reply: The reply's text.
        """
        text = self.as_text(reply) if self.tokenizer.chat_template else " " + self.as_text(reply)
        return [*self.tokenizer.encode(text, add_special_tokens=False), self.tokenizer.eos_token_id]

    def as_text(self, content: str) -> str:
        """Break up control tokens, so that stored text cannot end its turn and start another.

        Args:
            content: A message's text.
        """
        for token in self._control:
            content = content.replace(token, f"{token[0]}\u200b{token[1:]}")
        return content

    def new_cache(self) -> PrefixCache:
        """An empty KV cache for this model. It notices a change of weights or adapter."""
        return PrefixCache(self.model, identity=self._identity)

    def _identity(self) -> Hashable:
        # Adapter folders are written once and named afresh, so the path stands for their contents.
        base = (value for name, value in self.model.named_parameters() if "lora_" not in name)
        return parameters_identity(base), self._adapter

    def reply(
        self,
        prompt: Sequence[int],
        *,
        cache: PrefixCache | None = None,
        adapter: Bundle | None = None,
        max_new_tokens: int | None = None,
    ) -> str:
        """The text that the model writes after a prompt.

        Args:
            prompt: The tokens that `encode` gave.
            cache: A cache to reuse and extend. Without one, nothing is kept.
            adapter: The folder of an adapter to attach for this call.
            max_new_tokens: A limit for this reply, in place of the model's own.
        """
        room = self._room(len(prompt))
        working = cache or self.new_cache()
        with self.using(adapter):
            try:
                new = working.generate(prompt, min(max_new_tokens or self.max_new_tokens, room), self._picker())
            finally:
                if cache is None:
                    working.wipe()
        return self.decode(new)

    def _picker(self) -> Callable[[torch.Tensor], int | None]:
        """Chooses tokens, and lets no reply end before it has said something."""
        spoken = False

        def pick(logits: torch.Tensor) -> int | None:
            nonlocal spoken
            if not spoken:
                logits = logits.index_fill(0, torch.tensor(sorted(self._ends), device=logits.device), -torch.inf)
            token = self._pick(logits)
            spoken = spoken or (token is not None and bool(self.decode([token])))
            return token

        return pick

    def _pick(self, logits: torch.Tensor) -> int | None:
        if self.temperature > 0:
            token = int(torch.multinomial(torch.softmax(logits.float() / self.temperature, -1), 1))
        else:
            token = int(logits.argmax())
        return None if token in self._ends else token

    def decode(self, tokens: Sequence[int]) -> str:
        """A reply's text, without control tokens.

        Args:
            tokens: What the model generated.
        """
        text = str(self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))
        # A model with no chat template goes on to write the user's next turn.
        return (text if self.tokenizer.chat_template else text.split("\nUser:")[0]).strip()

    def greedy(self, prompts: Sequence[Sequence[int]], max_new_tokens: int) -> list[str]:
        """Greedy replies to many prompts, from the weights as they stand.

        Args:
            prompts: The tokens of each.
            max_new_tokens: The most tokens in a reply.
        """
        return [self.decode(reply) for reply in self.generate(prompts, max_new_tokens)]

    def generate(
        self,
        prompts: Sequence[Sequence[int]],
        limit: int,
        *,
        sampler: torch.Generator | None = None,
        stop: Collection[int] = (),
        watch: batch.Watcher | None = None,
    ) -> list[list[int]]:
        """The tokens that follow each prompt, with the one that ends them.

        Args:
            prompts: The tokens of each.
            limit: The most tokens in a reply.
            sampler: The random numbers to sample with. Without it, replies are greedy.
            stop: Further tokens that end a reply.
            watch: Called before a pass of the model with the number of the prompt that each of its rows belongs to.
        """
        longest, ends = max(map(len, prompts), default=0), {*self._ends, *stop}
        limit = min(limit, self._room(longest))

        def pick(logits: torch.Tensor) -> torch.Tensor:
            if sampler is None:
                return logits.argmax(-1)
            sums = logits.float().softmax(-1).cumsum(-1)
            draws = torch.rand(len(sums), 1, generator=sampler).to(sums.device) * sums[:, -1:]
            return torch.searchsorted(sums, draws)[:, 0]

        with self.lock:
            if self._packs is None:
                self._packs = batch.can_pack(self.model)
            generate = batch.generate if self._packs and batch.fits(self.model, prompts, limit) else batch.one_by_one
            return generate(self.model, prompts, limit, ends, pick, watch)

    def _room(self, prompt_length: int) -> int:
        if prompt_length >= self.window:
            raise InputError(
                f"The prompt has {prompt_length:,} tokens and the model takes {self.window:,}. Shorten the message."
            )
        return self.window - prompt_length

    @contextmanager
    def using(self, adapter: Bundle | None) -> Iterator[None]:
        """Hold the model's lock for a `with` block, with an adapter attached.

        Args:
            adapter: The adapter's folder, or None for the base model.
        """
        with self.lock:
            if adapter is None:
                yield
                return
            attached = self.attach(adapter)
            self._adapter = adapter
            try:
                yield
            finally:
                self._adapter = None
                self.detach(attached)

    def attach(self, adapter: Bundle, *, trainable: bool = False) -> Any:
        """Attach a stored adapter, and return the PEFT model. The caller holds the lock and calls `detach`.

        Args:
            adapter: The adapter's folder.
            trainable: Whether it is to be trained further.
        """
        # Given a folder that is not there, PEFT would look for the name on the hub.
        if isinstance(adapter, Path) and (adapter / _WEIGHTS).is_file():
            return PeftModel.from_pretrained(self.model, str(adapter), is_trainable=trainable).eval()
        if _WEIGHTS not in (files := files_of(adapter)):
            raise ModelError(f"The files of adapter {adapter.name} are gone. Try again, or run `olvido teach`.")
        config = json.loads(files["adapter_config.json"]) | {"inference_mode": not trainable}
        attached = get_peft_model(self.model, PeftConfig.from_peft_type(**config))
        set_peft_model_state_dict(attached, load(files[_WEIGHTS]))
        return attached.eval()

    def detach(self, attached: Any) -> None:
        """Overwrite an adapter's weights with zeros, and take it off the model.

        Args:
            attached: What `attach` returned.
        """
        for name, value in attached.named_parameters():
            if "lora_" in name:
                value.data.zero_()
        attached.unload()


def _digest(model: Any) -> str:
    """Of a sample of each parameter, at a precision that does not depend on the device's."""
    digest = hashlib.sha256()
    for value in model.parameters():
        sample = value.detach().reshape(-1)[:: max(1, value.numel() // 64)]
        digest.update(sample.bfloat16().float().cpu().numpy().tobytes())
    return digest.hexdigest()[:32]


def _folded(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Instructions go at the start of the next user turn, and two turns of one role become one."""
    folded: list[dict[str, Any]] = []
    for role, turns in groupby(messages, lambda m: "user" if m["role"] in ("system", "developer") else m["role"]):
        folded.append({"role": role, "content": "\n\n".join(turn["content"] for turn in turns)})
    return folded


def _load(name: str, device: str | None, dtype: str | None) -> tuple[Any, Any]:
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    dtype = dtype or ("bfloat16" if device.startswith("cuda") and torch.cuda.is_bf16_supported() else "float32")
    failure: Exception | None = None
    if not sys.stderr.isatty():
        transformers.utils.logging.disable_progress_bar()
    # The download cache is tried first, so that a model once fetched needs no network.
    for cached in (True, False):
        options = {"local_files_only": cached, "trust_remote_code": False}
        try:
            model = transformers.AutoModelForCausalLM.from_pretrained(
                name, dtype=dtype, use_safetensors=True, **options
            )
            return model.to(device), transformers.AutoTokenizer.from_pretrained(name, **options)
        except (OSError, ValueError) as error:
            failure = error
    raise ModelError(
        f"Could not load the model {name}. Give a hub name or a folder with safetensors weights, and check the network."
    ) from failure
