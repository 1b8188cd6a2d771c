"""Inference servers whose KV caches Olvido can purge. Neither zeroes memory, so the best is `unreachable`."""

import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from olvido.errors import ModelError
from olvido.models.served import OpenAIModel
from olvido.places import Finding
from olvido.records import Message

_UNCHECKED = "Saved slot files and any --cache-ram copy were not checked."


class CachingServer(OpenAIModel, ABC):
    @abstractmethod
    def purge(self) -> Finding:
        """Drop what the server has cached. Raises `ModelError` unless the server confirms it."""

    def discard(self) -> None:
        """After a rollback: make sure that nothing computed in the branch is used again."""
        self.purge()

    @property
    def address(self) -> str:
        """The server's URL, without `/v1`."""
        return str(self._client.base_url).rstrip("/").removesuffix("/v1")

    def _control(self, method: str, path: str, fix: str, **sent: Any) -> Any:
        """The JSON reply of a route beside `/v1`, or None if it has no body."""
        import openai

        try:
            body = getattr(self._client, method)(self.address + path, cast_to=str, **sent)
            return json.loads(body) if body.strip() else None
        except openai.APIStatusError as error:
            problem = f"answered HTTP {error.status_code}. {fix}"
        except openai.APIError:
            problem = "could not be reached."
        except ValueError:
            problem = f"did not answer with JSON. {fix}"
        raise ModelError(f"The cache was not purged: the server {problem}")


class LlamaServer(CachingServer):
    """As `OpenAIModel`, for llama.cpp's server. A forget or an abort erases every slot of its cache.

    Start it with `--cache-ram 0 --cache-reuse 0 --no-context-shift --slot-save-path DIR`.
    """

    def purge(self) -> Finding:
        # A router serves several models, and must be told which. Any other server takes no notice.
        which = urlencode({"model": self.name, "autoload": "false"})
        if self._is_unloaded():
            return Finding(
                "unreachable", f"llama-server's router has not loaded this model. {_UNCHECKED}", {"slots": 0}
            )
        # The server is asked which slots it has: an id that is out of range wraps round to another slot.
        slots = self._control("get", f"/slots?{which}", "Start llama-server without --no-slots.")
        if not isinstance(slots, list) or not slots or not all(isinstance(s, dict) and "id" in s for s in slots):
            raise ModelError("The cache was not purged: the server did not list its slots. Is it llama-server?")
        tokens = 0
        for slot in slots:
            path = f"/slots/{int(slot['id'])}?action=erase&{which}"
            reply = self._control(
                "post", path, "Start llama-server with --slot-save-path DIR.", body={"model": self.name}
            )
            if not isinstance(reply, dict) or reply.get("id_slot") != slot["id"] or "n_erased" not in reply:
                raise ModelError(f"The cache was not purged: the server did not confirm slot {int(slot['id'])}.")
            tokens += int(reply["n_erased"])
        detail = f"Every slot of llama-server was erased. {_UNCHECKED}"
        return Finding("unreachable", detail, {"slots": len(slots), "tokens": tokens})

    def _is_unloaded(self) -> bool:
        with suppress(ModelError, LookupError, TypeError):
            listed = self._control("get", "/v1/models", "")["data"]
            return any(model["id"] == self.name and model["status"]["value"] == "unloaded" for model in listed)
        return False


class VLLM(CachingServer):
    """As `OpenAIModel`, for vLLM.

    Requests carry a secret `cache_salt`, and changing it cuts off every block cached so far.

    Args:
        reset: Whether a forget also resets the prefix cache, for all of the server's clients. That needs
            `VLLM_SERVER_DEV_MODE=1`. With False it relies on the salt alone.
    """

    def __init__(self, model: str, *, reset: bool = True, **options: Any) -> None:
        super().__init__(model, **options)
        self._reset = reset
        self.discard()

    def __call__(self, messages: Sequence[Message], **options: Any) -> str:
        body = {**self._options.get("extra_body", {}), **options.pop("extra_body", {}), "cache_salt": self._salt}
        return super().__call__(messages, extra_body=body, **options)

    def discard(self) -> None:
        self._salt = secrets.token_urlsafe(32)

    def purge(self) -> Finding:
        self.discard()
        outcome = "not asked for"
        if self._reset:
            path = "/reset_prefix_cache?reset_running_requests=true&reset_external=true"
            reply = self._control("post", path, "Start vLLM with VLLM_SERVER_DEV_MODE=1, or pass reset=False.")
            # It answers 200 on failure too. Newer versions say which it was; older ones say nothing.
            if reply is not None and not (isinstance(reply, dict) and reply.get("success") is True):
                raise ModelError("The cache was not purged: vLLM reports that the reset failed.")
            outcome = "unconfirmed" if reply is None else "confirmed"
        detail = (
            f"This client's cache salt was changed, so it cannot reach its old blocks. The reset was {outcome}. "
            "Tiers behind a KV connector, in RAM, on disk or elsewhere, were not checked: a reset may miss them."
        )
        return Finding("unreachable", detail, {"salt_rotated": True, "reset": outcome, "outer_tiers": "unchecked"})
