"""The database's format. Step n of `MIGRATIONS` takes version n to n + 1; a released step never changes.

The steps are in SQLite's dialect, with types that `store/postgres.py` can translate word for word.

A row's `slot` is its owner's number in the upper 32 bits, and that user's change counter in the lower. So one user's
rows lie together, in order of arrival, and those added since some version are a range. `revised` is the slot that
the counter stood at when the row was last rewritten.
"""

from collections.abc import Sequence

from olvido.errors import StoreError

APPLICATION_ID = 0x4F4C5644

_FIRST = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE tickets (name TEXT PRIMARY KEY, value TEXT NOT NULL, until INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX tickets_by_lapse ON tickets (until);
CREATE TABLE users (
    owner INTEGER PRIMARY KEY, tag TEXT NOT NULL UNIQUE, name TEXT,
    version INTEGER NOT NULL, last_removal INTEGER NOT NULL, key_page INTEGER NOT NULL
);
CREATE TABLE records (
    slot INTEGER PRIMARY KEY, revised INTEGER,
    id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, at INTEGER NOT NULL, role TEXT, session_id TEXT,
    agent_id TEXT, key TEXT, metadata TEXT, tail TEXT NOT NULL, redacted BOOLEAN NOT NULL, origin BLOB,
    maker TEXT, expires_at INTEGER, pinned BOOLEAN NOT NULL, held BOOLEAN NOT NULL, unextracted BOOLEAN NOT NULL
);
CREATE INDEX records_by_revision ON records (revised) WHERE revised IS NOT NULL;
CREATE INDEX records_by_expiry ON records (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE clauses (
    slot INTEGER PRIMARY KEY, revised INTEGER,
    id TEXT NOT NULL UNIQUE, record_id TEXT NOT NULL, position INTEGER NOT NULL, lead TEXT NOT NULL,
    text TEXT NOT NULL, subject TEXT NOT NULL, vector BLOB NOT NULL, until INTEGER, successor TEXT, cause TEXT
);
CREATE INDEX clauses_by_revision ON clauses (revised) WHERE revised IS NOT NULL;
CREATE TABLE artifacts (
    slot INTEGER PRIMARY KEY, revised INTEGER, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, info TEXT NOT NULL
);
CREATE INDEX artifacts_by_revision ON artifacts (revised) WHERE revised IS NOT NULL;
CREATE INDEX artifacts_by_kind ON artifacts (kind);
CREATE TABLE edges (
    slot INTEGER PRIMARY KEY, revised INTEGER,
    source TEXT NOT NULL, target TEXT NOT NULL, kind TEXT NOT NULL, UNIQUE (source, target)
);
CREATE INDEX edges_by_revision ON edges (revised) WHERE revised IS NOT NULL;
CREATE INDEX edges_by_target ON edges (target);
CREATE TABLE fingerprints (slot INTEGER PRIMARY KEY, digest BLOB NOT NULL);
CREATE TABLE blocklist (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE jobs (arrival INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, facts TEXT NOT NULL, sealed BLOB NOT NULL);
CREATE TABLE log (sequence INTEGER PRIMARY KEY, entry TEXT NOT NULL, signature TEXT NOT NULL);
CREATE TABLE log_annexes (sequence INTEGER PRIMARY KEY, annex TEXT NOT NULL);
CREATE TABLE sealed_files (id TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE doomed_keys (id TEXT PRIMARY KEY, tag TEXT NOT NULL, page INTEGER NOT NULL) WITHOUT ROWID;
"""

_SECOND = """
ALTER TABLE records ADD COLUMN restriction TEXT;
ALTER TABLE clauses ADD COLUMN due INTEGER;
CREATE INDEX clauses_by_due ON clauses (due) WHERE due IS NOT NULL;
ALTER TABLE fingerprints ADD COLUMN period INTEGER NOT NULL DEFAULT 0;
CREATE INDEX fingerprints_by_period ON fingerprints (period);
CREATE TABLE guard_keys (tag TEXT PRIMARY KEY, secret BLOB NOT NULL) WITHOUT ROWID;
"""

_THIRD = """
ALTER TABLE records ADD COLUMN name TEXT;
ALTER TABLE records ADD COLUMN utc_offset INTEGER;
ALTER TABLE records ADD COLUMN reading TEXT;
ALTER TABLE clauses ADD COLUMN verdicts TEXT;
"""

_FOURTH = """
CREATE TABLE removals (slot INTEGER PRIMARY KEY, previous INTEGER NOT NULL, gone TEXT NOT NULL);
CREATE TABLE stages (
    id TEXT PRIMARY KEY, owner INTEGER NOT NULL, content TEXT, touched INTEGER NOT NULL,
    spans TEXT NOT NULL, counts TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX stages_by_owner ON stages (owner);
CREATE TABLE log_index (name TEXT NOT NULL, sequence INTEGER NOT NULL, PRIMARY KEY (name, sequence)) WITHOUT ROWID;
INSERT INTO log_index SELECT '', sequence FROM log;
CREATE TABLE spare_keys (
    tag TEXT PRIMARY KEY, made_in TEXT NOT NULL, batch TEXT NOT NULL, listed TEXT NOT NULL
) WITHOUT ROWID;
"""

_FIFTH = """
CREATE TABLE keepers (part TEXT NOT NULL, keeper TEXT NOT NULL, PRIMARY KEY (part, keeper)) WITHOUT ROWID;
INSERT INTO keepers SELECT '', '' FROM records LIMIT 1;
"""

_SIXTH = """
CREATE TABLE requests (
    id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, reference TEXT NOT NULL, kind TEXT NOT NULL, tag TEXT NOT NULL,
    received TEXT NOT NULL, due TEXT NOT NULL, closed TEXT, resolution TEXT, details BLOB
);
CREATE INDEX requests_by_tag ON requests (tag);
CREATE INDEX requests_by_closing ON requests (closed);
INSERT INTO log_index SELECT '', sequence FROM log WHERE TRUE ON CONFLICT DO NOTHING;
"""

MIGRATIONS: Sequence[str] = (_FIRST, _SECOND, _THIRD, _FOURTH, _FIFTH, _SIXTH)


def steps_after(version: int, migrations: Sequence[str]) -> Sequence[str]:
    if version > len(migrations):
        raise StoreError(
            f"The store has format {version}, from a newer Olvido; this one reads up to {len(migrations)}. "
            "Upgrade Olvido. The store was not changed."
        )
    return migrations[version:]
