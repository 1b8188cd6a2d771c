"""mem0 code, with one line changed: python examples/from_mem0.py"""

from olvido.compat.mem0 import Memory

memory = Memory()
memory.add("I am vegetarian.", user_id="example")
[found] = memory.search("What do I eat?", filters={"user_id": "example"}, top_k=1)["results"]
print(found["memory"])  # I am vegetarian.
print(memory.delete(found["id"])["receipts"][0]["status"])  # complete
