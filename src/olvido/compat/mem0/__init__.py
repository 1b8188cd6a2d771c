"""mem0's `Memory`. Change `from mem0 import Memory` to `from olvido.compat.mem0 import Memory`.

A memory is a fact, or with `infer=False` a whole message. It is kept in the user's own words, and no LLM is called.
"""

from olvido.compat.mem0.memory import AsyncMemory, Memory

__all__ = ["AsyncMemory", "Memory"]
