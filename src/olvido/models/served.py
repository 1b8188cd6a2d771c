"""Any OpenAI-compatible endpoint as a chat model."""

import logging
import os
from collections.abc import Sequence
from typing import Any

from olvido.errors import InputError, ModelError
from olvido.records import Message


def _holds_no_prompt(entry: logging.LogRecord) -> bool:
    """At DEBUG the client logs whole requests, and a log is a place that forget cannot reach."""
    return entry.levelno > logging.DEBUG


def keep_prompts_out_of_logs() -> None:
    logging.getLogger("openai._base_client").addFilter(_holds_no_prompt)


class OpenAIModel:
    """A model behind `/v1/chat/completions`. Call it with OpenAI-style messages, and it returns the reply's text.

    Args:
        model: The model's name at that endpoint.
        base_url: The endpoint, which usually ends in `/v1`. The default is `OPENAI_BASE_URL`, and then OpenAI's.
        api_key: Its key. The default is `OPENAI_API_KEY`, which is never sent to another `base_url` than the default.
        timeout: How many seconds to wait for a reply.
        retries: How many more times to try after a time-out, a lost connection, a 429, a 5xx or an empty reply.
        options: They go into every request, for example `temperature=0`.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 60.0,
        retries: int = 2,
        **options: Any,
    ) -> None:
        import openai

        # The environment's key is meant for the environment's endpoint, not for any URL that is passed.
        if api_key is None and base_url in (None, os.environ.get("OPENAI_BASE_URL")):
            api_key = os.environ.get("OPENAI_API_KEY")
        if api_key is None and not (base_url or os.environ.get("OPENAI_BASE_URL")):
            raise InputError("No endpoint is configured. Pass base_url=, or api_key=, or set OPENAI_API_KEY.")
        keep_prompts_out_of_logs()
        self.name = model
        self._retries = retries
        self._timeout = timeout
        self._options = options
        self._client = openai.OpenAI(
            base_url=base_url, api_key=api_key or "unused", timeout=timeout, max_retries=retries
        )

    def __call__(self, messages: Sequence[Message], **options: Any) -> str:
        for _ in range(self._retries + 1):
            if reply := self._request(messages, self._options | options):
                return reply
        raise ModelError(
            f"{self.name} gave an empty reply {self._retries + 1} times. Check its token limit and any content filter."
        )

    def _request(self, messages: Any, options: dict[str, Any]) -> str:
        import openai

        # Servers quote the prompt in their errors, so neither their text nor the exception is passed on.
        try:
            completion = self._client.chat.completions.create(model=self.name, messages=messages, **options)
            return str(completion.choices[0].message.content or "").strip() if completion.choices else ""
        except openai.APITimeoutError:
            problem = f"did not answer within {self._timeout:g} s. Raise timeout= or check the server"
        except openai.APIConnectionError:
            problem = "could not be reached. Check base_url and that the server is running"
        except openai.APIStatusError as error:
            problem = f"answered HTTP {error.status_code}. Check the model name, the key and the server's log"
        except (openai.APIError, AttributeError, TypeError, ValueError):
            problem = "did not answer with a chat completion. Check base_url, which usually ends in /v1"
        raise ModelError(f"The endpoint for {self.name} {problem}.")
