"""Leases as rows that lapse unless they are renewed, for PostgreSQL behind a pooler.

A lock there would keep one of the pooler's few connections, and enough of them would leave none for the work itself.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from olvido.errors import StoreError
from olvido.records import new_id

LIFETIME = 20.0
"""Seconds for which a lease outlives a process that was killed."""
NOW = "(extract(epoch FROM clock_timestamp()) * 1e6)::bigint"


@contextmanager
def lapsing_lease(run: Callable[..., list[Any]], name: str) -> Iterator[bool]:
    """`run` commits one statement, or adds it to its thread's transaction. Yields whether the lease was free."""
    until, holder, released = f"{NOW} + {int(LIFETIME * 1e6)}", (f"lease-{name}", new_id()), threading.Event()

    def renew() -> None:
        while not released.wait(LIFETIME / 4):
            with suppress(StoreError):
                run(f"UPDATE tickets SET until = {until} WHERE name = ? AND value = ?", *holder)

    taken = run(
        f"INSERT INTO tickets VALUES (?, ?, {until}) ON CONFLICT (name) DO UPDATE SET value = excluded.value, "
        f"until = excluded.until WHERE tickets.until <= {NOW} OR tickets.value = excluded.value RETURNING 1",
        *holder,
    )
    if not taken:
        yield False
        return
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield True
    finally:
        released.set()
        with suppress(StoreError):
            run("DELETE FROM tickets WHERE name = ? AND value = ?", *holder)
