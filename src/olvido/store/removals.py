"""What each of a user's latest removals took, by id, so that another process need not load the user again.

Each row names the removal before it. Where that chain has a gap, as after a removal too large to list, the user is
loaded whole.
"""

import json
from contextlib import suppress

from olvido.store.backend import Backend
from olvido.store.damage import FAULTS
from olvido.store.rows import Account, Change, Edge

KEPT = 64
LARGEST = 5000


def note(database: Backend, account: Account, previous: int, change: Change) -> None:
    """`account` is as the change leaves it, and `previous` was its `last_removal`."""
    first, last = account.slots()
    listed = (
        account.name and not (change.reindex or change.damaged) and len(change.removed) + len(change.cut) <= LARGEST
    )
    if listed:
        gone = json.dumps([change.removed, change.cut, change.dropped])
        database.run("INSERT INTO removals VALUES (?, ?, ?)", first + account.version, previous, gone)
    oldest = f"SELECT slot FROM removals WHERE slot > ? AND slot <= ? ORDER BY slot DESC LIMIT 1 OFFSET {KEPT}"
    until = f"({oldest})" if listed else "?"
    database.run(f"DELETE FROM removals WHERE slot > ? AND slot <= {until}", first, *[first] * bool(listed), last)


def since(database: Backend, account: Account, version: int) -> Change | None:
    """All that was removed after that version, or None if it is not known."""
    sql, change = "SELECT slot, previous, gone FROM removals WHERE slot > ? AND slot <= ? ORDER BY slot", Change()
    with suppress(*FAULTS):
        for slot, previous, gone in database.run(sql, *account.slots(version)):
            if previous > version:
                return None
            removed, cut, dropped = json.loads(gone)
            change.removed += removed
            change.cut += map(Edge._make, cut)
            change.dropped += dropped
            version = slot - account.slots()[0]
        return change if version >= account.last_removal else None
    return None
