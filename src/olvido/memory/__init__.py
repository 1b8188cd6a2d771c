"""`Memory` and its verbs, the `Engine` behind them, files in and out, and work on a whole store."""

from olvido.memory.facade import Memory

__all__ = ["Memory"]
