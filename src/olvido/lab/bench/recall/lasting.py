"""What the standing profile misses, and what it holds that it should not."""

from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

from olvido.errors import InputError
from olvido.lab.bench.recall.histories import History, Turn, stored
from olvido.memory import Memory

_AT = datetime(2026, 3, 1, tzinfo=UTC)


def measure(memory: Memory, file: Path) -> dict[str, float]:
    """A fact is held if its key is in the text. An entry is unwanted if its message has no lasting fact."""
    try:
        people = [
            [line.split(" | ") for line in block.splitlines()]
            for block in file.read_text("utf-8").strip().split("\n\n")
        ]
    except OSError:
        raise InputError(f"{file} is missing. Check --cases.") from None
    found = defaultdict(list)
    for number, lines in enumerate(people):
        roles = {"u": "user", "a": "assistant"}
        turns = [Turn(str(n), roles[who], None, text, _AT, "chat") for n, (_, who, text, _) in enumerate(lines)]
        turn_of = stored(memory, History(f"profile-{number}", turns, []))
        profile = memory.profile(user_id=f"profile-{number}")
        for label, _, _, key in (line for line in lines if line[0] != "-"):
            for name in ("facts_held", f"{label}_held"):
                found[name].append(key.lower() in profile.text.lower())
        found["entries_unwanted"] += [lines[int(turn_of[r.clauses[0].id])][0] == "-" for r in profile.records]
    return {
        key: value for name, each in found.items() for key, value in ((name, fmean(each)), (f"{name}_n", len(each)))
    }
