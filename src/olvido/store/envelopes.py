"""Rows to ciphertext and back. Each value has a key of its own, which its envelope names.

What stays in clear is the shape of the lineage: ids, kinds, edges, links, flags, and when a clause was superseded or
a record expires. A record has up to two values. What a forget can take from a record that survives (its key, metadata,
origin and name) is apart from the rest, so that an older dump still has the record once that key is destroyed.
"""

import base64
import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from olvido.store.backend import Damaged
from olvido.store.key_pages import ID_BYTES, KeyName
from olvido.store.keys import Keys
from olvido.store.rows import WITH_FILES, Artifact, Change, ClauseRow, RecordRow

ERASABLE = "+"
"""After a record's id, it labels the record's second value."""
_HEADER = 4 + ID_BYTES
_NONCE = 12


def seal(label: str, plain: bytes, name: KeyName, key: bytes) -> bytes:
    """The label is authenticated, so that one row's value cannot be passed off as another's."""
    nonce = secrets.token_bytes(_NONCE)
    return name.page.to_bytes(4) + bytes.fromhex(name.id) + nonce + AESGCM(key).encrypt(nonce, plain, label.encode())


def key_name(envelope: bytes) -> KeyName:
    return KeyName(int.from_bytes(envelope[:4]), envelope[4:_HEADER].hex())


def renamed(envelope: bytes, name: KeyName) -> bytes:
    return name.page.to_bytes(4) + bytes.fromhex(name.id) + envelope[_HEADER:]


def unseal(label: str, envelope: bytes, key: bytes) -> bytes:
    try:
        return AESGCM(key).decrypt(envelope[_HEADER : _HEADER + _NONCE], envelope[_HEADER + _NONCE :], label.encode())
    except (InvalidTag, ValueError):
        raise Damaged("A row of the database was changed or is damaged. Run `olvido doctor`.") from None


def as_text(envelope: bytes) -> str:
    return base64.b64encode(envelope).decode()


def _json(*values: object) -> bytes:
    return json.dumps(values, ensure_ascii=False, separators=(",", ":")).encode()


def plain_values(change: Change) -> dict[str, bytes]:
    """What must be sealed, by label. An artifact with files has an empty value, whose key seals them too."""
    values = {c.id: _json(c.lead, c.text, c.subject) + b"\n" + c.vector for c in change.clauses}
    for row in change.records:
        # A value that format 1 sealed must come out the same, or it would get a new key and be lost to older dumps.
        offset, name = ([] if value is None else [value] for value in (row.utc_offset, row.name))
        values[row.id] = _json(row.at, row.role, row.session_id, row.agent_id, row.tail, *offset)
        if row.key or row.metadata or row.origin or name:
            values[row.id + ERASABLE] = _json(row.key, row.metadata, row.origin and row.origin.hex(), *name)
    values |= {a.id: b"" for a in change.artifacts if a.kind in WITH_FILES}
    return values | {a.id: _json(a.info) for a in change.artifacts if a.kind == "state"}


def envelopes_in(stored: Change, decode: Callable[[str], bytes] = base64.b64decode) -> dict[str, bytes]:
    found = {row.id: row.tail for row in stored.records}
    found |= {row.id + ERASABLE: row.metadata for row in stored.records if row.metadata}
    found |= {a.id: a.info["sealed"] for a in stored.artifacts if "sealed" in a.info}
    return {label: decode(text) for label, text in found.items()} | {c.id: c.vector for c in stored.clauses}


def sealed_rows(change: Change, envelopes: Mapping[str, bytes], keys: Keys) -> Change:
    def record(row: RecordRow) -> RecordRow:
        erasable = envelopes.get(row.id + ERASABLE)
        return RecordRow(
            row.id,
            row.kind,
            0,
            metadata=as_text(erasable) if erasable else None,
            tail=as_text(envelopes[row.id]),
            redacted=bool(row.redacted),
            maker=row.maker,
            expires_at=row.expires_at,
            pinned=bool(row.pinned),
            held=bool(row.held),
            unextracted=bool(row.unextracted),
            restriction=row.restriction,
            reading=row.reading,
        )

    def artifact(row: Artifact) -> Artifact:
        clear = {"thread": keys.thread_tag(row.info["thread"])} if row.kind == "state" else row.info
        return row._replace(info=clear | {"sealed": as_text(envelopes[row.id])}) if row.id in envelopes else row

    return replace(
        change,
        records=list(map(record, change.records)),
        clauses=[c._replace(lead="", text="", subject="", vector=envelopes[c.id]) for c in change.clauses],
        artifacts=list(map(artifact, change.artifacts)),
    )


def opened_rows(stored: Change, values: Mapping[str, bytes], lost: set[str]) -> Change:
    """`values` are those whose keys exist, and `lost` the nodes to leave out."""
    redacted = {c.record_id for c in stored.clauses if c.id in lost}

    def record(row: RecordRow) -> RecordRow:
        at, role, session_id, agent_id, tail, *offset = json.loads(values[row.id])
        key, metadata, origin, *name = json.loads(values.get(row.id + ERASABLE, b"[null,null,null]"))
        cut = row.redacted or row.id in redacted or bool(row.metadata and row.id + ERASABLE not in values)
        head = (row.id, row.kind, at, role, session_id, agent_id, key, metadata, tail, cut)
        later = name[0] if name else None, offset[0] if offset else None
        return RecordRow._make((*head, origin and bytes.fromhex(origin), *row[len(head) + 1 : -2], *later))

    def clause(row: ClauseRow) -> ClauseRow:
        head, _, vector = values[row.id].partition(b"\n")
        lead, text, subject = json.loads(head)
        return ClauseRow._make((*row[:3], lead, text, subject, vector, *row[7:]))

    def artifact(row: Artifact) -> Artifact:
        info = json.loads(values[row.id])[0] if row.kind == "state" else row.info
        return row._replace(info={name: value for name, value in info.items() if name != "sealed"})

    return replace(
        stored,
        records=[record(row) for row in stored.records if row.id not in lost],
        clauses=[clause(row) for row in stored.clauses if row.id not in lost],
        artifacts=[artifact(row) for row in stored.artifacts if row.id not in lost],
        edges=[edge for edge in stored.edges if edge.source not in lost and edge.target not in lost],
    )


def lost_with(stored: Change, destroyed: set[str]) -> set[str]:
    """The nodes whose keys are destroyed, as in a dump from before a forget, and what cannot stand without them."""
    lost = {label for label in destroyed if not label.endswith(ERASABLE)}
    if not lost:
        return lost
    lost |= {c.id for c in stored.clauses if c.record_id in lost}
    worded = {c.record_id for c in stored.clauses}
    standing = {c.record_id for c in stored.clauses if c.id not in lost}
    standing |= {e.target for e in stored.edges if e.source not in lost and e.target not in worded}
    lost |= {row.id for row in stored.records if row.id not in standing}
    # An adapter's key outlives the forget until the adapter has been rebuilt.
    lost |= {e.target for e in stored.edges if e.source in lost} & {a.id for a in stored.artifacts}
    threads = {a.info["thread"] for a in stored.artifacts if a.kind == "state" and a.id in lost}
    return lost | {a.id for a in stored.artifacts if a.kind == "state" and a.info["thread"] in threads}
