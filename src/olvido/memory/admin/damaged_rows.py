"""The doctor's search for rows that cannot be read, and their repair."""

from collections.abc import Iterator

from olvido.store.backend import Damaged
from olvido.store.bundles import files_of
from olvido.store.damage import named
from olvido.store.opening import AnyStore
from olvido.store.rows import WITH_FILES, Account, Change

ADVICE = (
    "`olvido restore` on a sound backup loses nothing of them. Or `olvido doctor --fix` keeps all that can be read, "
    "marks lost text with U+FFFD, and drops unreadable adapters and thread states; then run `olvido reembed`."
)
USERS_ADVICE = "Any write for that user stores their id again. Until then only a request that names them reaches them."


def _repairs(store: AnyStore) -> Iterator[tuple[Account, Change]]:
    """Rows are rewritten under their own ids, so that later forgets and holds still reach them in backups too."""
    for account in store.accounts():
        rows = store.salvaged(account)
        dropped = {row.id for row in rows.artifacts if row.kind == "damaged"}
        for row in rows.artifacts if store.sealed else ():
            try:
                if row.kind in WITH_FILES:
                    files_of(store.adapter_folder(row.id))
            except Damaged:
                dropped.add(row.id)
        if damaged := rows.damaged | dropped:
            clauses = [row for row in rows.clauses if row.id in damaged]
            records = damaged | {row.record_id for row in clauses}
            repair = Change(
                removed=sorted(dropped),
                records=[row for row in rows.records if row.id in records],
                clauses=clauses,
                artifacts=[row for row in rows.artifacts if row.id in damaged and row.id not in dropped],
                edges=[edge for edge in rows.edges if edge.source in damaged and not dropped.intersection(edge)],
                reindex=True,
                damaged=damaged,
            )
            yield account, repair


def find(store: AnyStore) -> str:
    with store.reading():
        ids = [id for _, repair in _repairs(store) for id in repair.damaged]
    return f"Rows that cannot be read as they were written: {named(ids)}." if ids else ""


def mend(store: AnyStore) -> None:
    with store.writing():
        for account, repair in _repairs(store):
            store.save_by_tag(account.tag, None, repair)
    store.sweep()
    store.purge()


def find_users(store: AnyStore) -> str:
    tags = store.unnamed()
    return f"The user's id cannot be read, for those with the tags {named(tags)}." if tags else ""
