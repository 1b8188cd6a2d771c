"""Between a record's expiry and its erasure, reads see the memory as that erasure will leave it."""

from olvido import inputs
from olvido.forget.borrowing import Borrowed
from olvido.forget.request import Request
from olvido.forget.select import past_retention
from olvido.forget.walk import walk
from olvido.lineage.index import NEVER
from olvido.lineage.views import View
from olvido.reasons import Selector
from olvido.store.rows import Change


def as_if_expired(view: View) -> View:
    """The view itself, or a copy without what has expired and the replies that echo it."""
    if (now := inputs.now()) < view.first_expiry:
        return view
    served: View
    good_until, served = view.kept.get("served", (0, view))
    if now >= good_until:
        limits = [row.expires_at for row in view.lineage.records.values() if row.expires_at is not None]
        good_until, served = min((limit for limit in limits if limit > now), default=NEVER), view
        request = Request(view.user_id, Selector.EXPIRED)
        reach = walk(view, request, past_retention(view.lineage, request.selector, now), Borrowed())
        if reach.clauses:
            served = view.copy()
            # A record that loses a clause may repeat it in its metadata.
            scrubbed = [view.lineage.records[id]._replace(metadata=None, redacted=True) for id in reach.metadata]
            served.apply(Change(removed=[*reach.records, *reach.clauses], records=scrubbed))
        view.kept["served"] = good_until, served
    return served
