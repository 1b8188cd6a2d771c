"""Importing a file: check all of it, then store it a little at a time, unseen until it is whole."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from olvido import inputs
from olvido.errors import InputError
from olvido.forget.runs import own_part
from olvido.memory.engine import Engine
from olvido.memory.files import formats, reimporting
from olvido.memory.files.exported import read_users
from olvido.memory.files.formats import ImportOptions
from olvido.memory.files.formats.rows import Exported, Notice, Row, Skipped, located
from olvido.memory.files.known import Digests, Known, Place
from olvido.memory.files.staging import ADDED, DONE, WITHHELD, Staging, staged
from olvido.memory.reading import AT_ONCE, LATER, Desk
from olvido.reasons import Skip
from olvido.records import Progress, new_id
from olvido.store.rows import WAITING, Change, RecordRow
from olvido.switching import giving_way
from olvido.upkeep.writing import Entry

BATCH, _ROW = 100_000, 100
"""The characters that are stored in one transaction. A row counts as so many more than its text has."""
MOST_NOTICES = 20
_UNREAD, _UNREAD_CLAUSES = "unread", "unread clauses"
_CUT_OFF = (
    "Fingerprints that an earlier Olvido kept for this user have been destroyed, so every row from before that, or "
    "with no date, was taken as forgotten. To import them anyway, run `olvido drop-fingerprints --runs` first."
)


@dataclass(frozen=True, slots=True)
class ImportReport:
    """What `Memory.import_file` did.

    Attributes:
        added: How many records were stored.
        skipped: How many messages were left out, by reason, such as `empty`, `already stored` or `forgotten`.
        users: How many users the file's records belong to.
        notices: What whoever imports the file should know, such as that a sheet was left out.
        withheld: How many clauses the guard kept out, because they restate something forgotten.
        unread: How many of the stored messages wait for `read` to find their facts and updates.
    """

    added: int
    skipped: dict[str, int]
    users: int
    notices: tuple[str, ...] = ()
    withheld: int = 0
    unread: int = 0


def _owner(path: Path, row: Row, user_id: str | None) -> str:
    with located(f"{path}: {row.where}"):
        if not (user := user_id or row.user_id):
            raise InputError("it names no user. Say whose it is with --user.")
        inputs.optional_name(row.session_id, "the session")
        return inputs.name(user, "the user")


def _survey(
    path: Path,
    user_id: str | None,
    options: ImportOptions,
    progress: Progress,
    *notes: Callable[[str, Row], None],
) -> tuple[ImportReport, list[str]]:
    """Check all of it. The list has the users of an export of Olvido's own, and is empty for any other file."""
    owners, skipped, notices = Counter[str](), Counter[str](), dict[str, None]()
    items = formats.read(path, options)
    if (first := list(islice(items, 1))) and isinstance(first[0], Exported):
        for user, nodes in read_users(path, chain(first, items), skipped):
            owners[user_id or user] += len(nodes)
        return ImportReport(owners.total(), dict(skipped), len(owners)), list(owners)
    for done, item in enumerate(chain(first, items), 1):
        if isinstance(item, Exported):
            raise InputError(f"{path}: {item.where}: an export must be imported by itself.")
        if isinstance(item, Notice):
            notices[item.text if len(notices) < MOST_NOTICES else "There are more notices, which are not shown."] = None
        elif isinstance(item, Skipped):
            skipped[item.reason] += item.number
        elif item.text:
            owners[user := _owner(path, item, user_id)] += 1
            for note in notes:
                note(user, item)
        else:
            skipped[Skip.EMPTY] += 1
        if done % 1000 == 0:
            progress("Reading", done, None)
    if not owners:
        raise InputError(" ".join([f"{path}: it holds no text to import.", *notices]))
    progress("Reading", 1, 1)
    return ImportReport(owners.total(), dict(+skipped), len(owners), tuple(notices)), []


def check_file(path: Path, user_id: str | None, options: ImportOptions, progress: Progress) -> ImportReport:
    """What an import into an empty store would do. It holds one conversation at a time, and needs no store."""
    return _survey(path, user_id, options, progress)[0]


class _Batches:
    """The rows of one pass that wait to be embedded and staged."""

    def __init__(self, engine: Engine, staging: Staging) -> None:
        self._engine, self._staging, self._size = engine, staging, 0
        self._waiting: dict[str, tuple[list[Entry], Counter[str]]] = {}

    def add(self, user: str, entry: Entry | Skip) -> None:
        entries, counts = self._waiting.setdefault(user, ([], Counter()))
        counts[DONE] += 1
        if isinstance(entry, Skip):
            counts[entry] += 1
            return
        entries.append(entry)
        self._size += len(entry.text) + _ROW
        if self._size >= BATCH:
            self.flush()

    def flush(self) -> None:
        writer = self._engine.writer
        drafts = iter(writer.draft([entry for entries, _ in self._waiting.values() for entry in entries]))
        for user, (entries, counts) in self._waiting.items():
            change = Change()
            with self._engine.reading(user) as view:
                for draft in islice(drafts, len(entries)):
                    row, clauses = writer.screened(view, draft)
                    counts[WITHHELD] += len(draft.clauses) - len(clauses)
                    counts[ADDED if clauses else Skip.FORGOTTEN] += 1
                    if clauses and row.reading == WAITING:
                        counts.update({_UNREAD: 1, _UNREAD_CLAUSES: len(clauses)})
                    change.records += [row] * bool(clauses)
                    change.clauses += clauses
            self._staging.put(user, change, counts)
        self._waiting, self._size = {}, 0


@giving_way()
def import_file(
    engine: Engine, path: Path, user_id: str | None, infer: bool, options: ImportOptions, read_later: bool
) -> ImportReport:
    """The file is read twice: once to check it, and once to store it a little at a time."""
    new_digests = partial(Digests, engine.store.keys, f"{infer} {engine.writer.embed_all} {engine.writer.has_llm}")
    known, digests, now = Known(engine.guard, engine.store.keys), new_digests(), inputs.now()
    found, exported = _survey(path, user_id, options, engine.progress, known.note, digests.add)
    if exported or not found.added:
        return _report(found, reimporting.import_export(engine, path, user_id, options, exported, found.added))
    known.all_noted()
    changed = InputError(f"{path}: it changed while it was read, so nothing was imported. Import it again.")

    def entry_of(user: str, row: Row, place: Place) -> Entry:
        try:
            origin = known.origin(user, place)
        except LookupError:
            raise changed from None
        record = RecordRow(
            new_id(), "episode", now if row.at is None else row.at, row.role, row.session_id, row.agent_id
        )
        record = record._replace(metadata=inputs.metadata(row.metadata), origin=origin)
        return Entry(record._replace(name=row.name, utc_offset=row.utc_offset), row.text, infer=infer)

    def one_pass(staging: Staging) -> None:
        batches, again = _Batches(engine, staging), new_digests()
        reasons, to_skip, places = dict[str, dict[Place, Skip]](), dict[str, int](), Counter[tuple[str, str | None]]()
        for done, row in enumerate((r for r in formats.read(path, options) if isinstance(r, Row) and r.text), 1):
            again.add(user := _owner(path, row, user_id), row)
            if user not in contents:
                raise changed
            if user not in reasons:
                to_skip[user] = staging.done(user)
                with engine.reading(user) as view:
                    reasons[user] = known.reasons(view)
            place = row.session_id, places[user, row.session_id]
            places[user, row.session_id] += 1
            to_skip[user] -= 1
            if to_skip[user] < 0 and user not in staging.lost:
                batches.add(user, reasons[user].get(place) or entry_of(user, row, place))
            engine.progress("Storing", done, found.added)
        if again.by_user() != contents:
            raise changed
        batches.flush()

    counts = staged(engine, contents := digests.by_user(), one_pass)
    report = _report(replace(found, notices=(*found.notices, *[_CUT_OFF] * known.cut_off)), counts)
    return _read(engine, report, counts, known, read_later)


def _report(found: ImportReport, by_user: Mapping[str, Counter[str]]) -> ImportReport:
    counts = sum(by_user.values(), Counter[str]())
    skipped = Counter(found.skipped) + Counter({reason: counts[reason] for reason in Skip})
    return replace(found, added=counts[ADDED], skipped=dict(skipped), withheld=counts[WITHHELD])


def _read(
    engine: Engine, report: ImportReport, counts: Mapping[str, Counter[str]], known: Known, later: bool
) -> ImportReport:
    """A user whose messages are left for later is not even loaded."""

    def waiting(user: str) -> list[str]:
        hashes = known.hashes(user)
        with engine.reading(user) as view:
            rows = view.lineage.records.values()
            return [row.id for row in rows if row.reading == WAITING and own_part(row.origin) in hashes]

    why: str | None = None
    unread, users = 0, [user for user in counts if counts[user][_UNREAD]]
    if later or sum(counts[user][_UNREAD_CLAUSES] for user in users) > AT_ONCE:
        why = f"The messages have not been read yet. {LATER}"
    for user in users:
        if why:
            unread += counts[user][_UNREAD]
        elif why := Desk.of(engine, user).read_new(waiting(user), progress=True):
            unread += len(waiting(user))
    return replace(report, notices=(*report.notices, why), unread=unread) if why and unread else report
