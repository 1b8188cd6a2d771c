"""Any upstream model, with the user's memory: OpenAI's chat completions and responses, and Anthropic's messages."""

from olvido.server.proxy.routes import router

__all__ = ["router"]
