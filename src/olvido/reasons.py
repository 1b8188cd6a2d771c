"""Why things happen. Code compares the members; their values are what JSON and the store hold."""

from enum import StrEnum


class Reason(StrEnum):
    """Why a plan lists a clause: as a match, as something that goes with one, or as a near miss."""

    NAMED_BY_ID = "named by id"
    IN_SESSION = "in the session"
    OF_USER = "belongs to the user"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"
    ROLLED_BACK = "rolled back"
    HOLD_LIFTED = "its hold was lifted"
    REPLAYED = "erased since the backup"
    WORDS = "contains the words"
    KEY_WORDS = "its key contains the words"
    IDENTIFIER = "has the identifier"
    NAME = "has the name"
    TERMS = "has all the terms"
    TOPIC = "is on the topic"
    CLOSEST = "is the closest in meaning"
    REWORDS = "rewords a match"
    READER = "the reader judged it a match"
    LLM = "the LLM judged it a match"
    VALUE = "has a value that the request gives"
    IN_PERIOD = "was said at that time"
    POINTED_AT = "the request points at it"
    ASKS = "is the request itself"
    CHOSEN = "added by the caller"

    STATES_FACT = "states the fact"
    SAME_FACT = "states the same fact"
    EARLIER_VALUE = "an earlier value of a match"
    LATER_VALUE = "a later value of a match"
    BLENDED = "made from erased text"
    SAW = "a reply that saw erased text"
    UNSUPPORTED = "no source is left"
    REPEATS_SOURCE = "repeats an erased source"
    RESTATES = "restates erased text"
    METADATA = "metadata with erased words"
    QUOTED = "quoted in a thread"

    DOUBTFUL = "may be part of it"
    UNREADABLE = "may be part of it, in a language that cannot be read here"
    OTHER_TIME = "fits, but was said at another time"
    LEFT_BEFORE = "fits now, but the same request left it before"
    OTHER_OWNER = "has the user in its namespace, but may be another owner's"
    UNREAD = "was said while the request was being read"

    DROPPED = "dropped by the caller"
    RELATED = "is related, but less close"
    SCATTERED_TERMS = "has the terms, but not the phrase"
    SIMILAR_IDENTIFIER = "has a similar identifier, but not the same"
    SIMILAR_NAME = "has a similar name, but not the same"
    HELD = "under legal hold"
    MENTIONS = "has a word of what goes"
    INFERRED_VERSION = "may be another version of a match"


class Outcome(StrEnum):
    """What came of a forget, in one word."""

    ERASED = "erased"
    PARTLY_KEPT = "partly_kept"
    NOTHING_FOUND = "nothing_found"
    NO_SUCH_USER = "no_such_user"
    PENDING = "pending"


class Kept(StrEnum):
    """Why something that a request concerns is still stored."""

    HOLD = "hold"
    RELATED = "related"
    INFERRED_VERSION = "inferred_version"
    DAMAGED = "damaged"
    REVIEW = "review"


class Cause(StrEnum):
    """What superseded a clause. `RESTORED` marks one whose supersession was undone."""

    KEY = "key"
    CALLER = "caller"
    INFERRED = "inferred"
    DERIVED = "derived"
    RESTORED = "restored"


class Selector(StrEnum):
    """How a forget says what goes. A caller chooses among the first five."""

    IDS = "ids"
    SESSION = "session_id"
    ABOUT = "about"
    EVERYTHING = "everything"
    ASKED_IN = "asked_in"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"
    REWIND = "rewind"
    HOLD_LIFTED = "hold_lifted"


class Skip(StrEnum):
    """Why an import leaves a message out, whatever its format."""

    def __repr__(self) -> str:
        return repr(self.value)

    EMPTY = "empty"
    ALREADY_STORED = "already stored"
    FORGOTTEN = "forgotten"
