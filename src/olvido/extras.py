"""Loading of optional and heavy dependencies, with their telemetry off."""

import importlib
import os

from olvido.errors import MissingExtraError

_MODULES = {
    "models": ("torch", "transformers", "peft", "safetensors"),
    "bench": ("scipy", "matplotlib"),
    "browser": ("playwright",),
    "server": ("fastapi", "httpx2", "uvicorn", "prometheus_client"),
    "mcp": ("mcp",),
    "postgres": ("psycopg", "psycopg_pool", "hvac"),
    "ray": ("ray",),
    "langchain": ("langchain", "langgraph"),
    "langgraph": ("langgraph", "langchain_core"),
}


def silence_telemetry() -> None:
    """Call before importing onnxruntime, huggingface_hub or ray: they read these at import."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def require(extra: str, purpose: str) -> None:
    """Import an extra's modules, or say how to install them."""
    silence_telemetry()
    for module in _MODULES[extra]:
        try:
            importlib.import_module(module)
        except ImportError:
            raise MissingExtraError(
                f"{purpose} needs {module}, which is not installed. Install the extra: pip install 'olvido[{extra}]'"
            ) from None
