"""A chat model by name."""

import os

from olvido.extras import require
from olvido.models.chat import ChatModel
from olvido.models.served import OpenAIModel


def chat_model(name: str, base_url: str | None, *, dtype: str | None = None, thinking: bool = True) -> ChatModel:
    """One at an OpenAI-compatible endpoint, whose key is `OPENAI_API_KEY`; or without `base_url`, a local one."""
    if base_url:
        return OpenAIModel(name, base_url=base_url, api_key=os.environ.get("OPENAI_API_KEY"))
    require("models", "A local model")
    from olvido.models.local import LocalModel

    return LocalModel(name, dtype=dtype, thinking=thinking)
