"""Setting and lifting legal holds. Lifting one finishes each erasure that it had stopped."""

from collections.abc import Sequence
from itertools import compress

from olvido.forget.block import Forgetter, Lease
from olvido.forget.job import Blocked
from olvido.forget.request import Order, Plan, Request
from olvido.forget.select import metadata_entries
from olvido.lineage.graph import Lineage
from olvido.lineage.threads import thread_nodes
from olvido.lineage.views import View
from olvido.proof import log
from olvido.reasons import Selector
from olvido.store.rows import CONSOLIDATED, Change


def restricted_records(lineage: Lineage) -> dict[str, list[str]]:
    """By each id that no read knows any more, the held records that it stands for."""
    found: dict[str, list[str]] = {}
    for row in lineage.originals.values():
        for id in (row.id, *(id for each in row.restrictions for id in (*each.clauses, *each.facts))):
            found.setdefault(id, []).append(row.id)
    return found


def to_keep(view: View, plan: Plan) -> list[str]:
    """This user's records and threads that need a hold, for the plan to destroy nothing but Olvido's own work."""
    lineage, request = view.lineage, plan.request
    ids = dict.fromkeys(match.record_id for match in plan.matches if match.user_id == view.user_id)
    rows = (row for row in map(lineage.records.get, ids) if row and not row.held and row.maker != CONSOLIDATED)
    threads = {lineage.artifacts[id].info["thread"] for id in ids if id in lineage.artifacts} | {request.session_id}
    every = request.selector is Selector.EVERYTHING and request.user_id == view.user_id
    nodes = (n for n in thread_nodes(lineage) if every or n.info["thread"] in threads or n.id in request.ids)
    return [*(row.id for row in rows), *(node.id for node in nodes if not node.info.get("held"))]


def change_hold(forgetter: Forgetter, user_id: str, record_ids: Sequence[str], on: bool, lease: Lease) -> list[Blocked]:
    """Inside the caller's transaction, so that nobody sees what was restricted before it is erased."""
    clauses: dict[str, list[str]] = {}
    metadata: dict[str, dict[str, set[str]]] = {}
    with forgetter.views.writing(user_id, salvage=True) as view:
        lineage = view.lineage
        rows = [row for id in record_ids if (row := lineage.originals.get(id) or lineage.records.get(id))]
        for row in () if on else rows:
            for job, ids, entries, *_ in row.restrictions:
                clauses.setdefault(job, []).extend(ids)
                metadata.setdefault(job, {})[row.id] = set(compress(metadata_entries(row), entries))
        threads = [node for node in thread_nodes(lineage) if node.id in record_ids]
        for node in () if on else threads:
            for each in node.info.get("restricted", ()):
                clauses.setdefault(each["job"], []).append(node.id)
                metadata.setdefault(each["job"], {})
        rows = [row._replace(held=on, restriction=row.restriction if on else None) for row in rows]
        view.apply(Change(records=rows, artifacts=[node._replace(info=node.info | {"held": on}) for node in threads]))
    firsts = (
        {r.job_id: r for r in log.receipts(forgetter.views.store, user_id) if r.job_id in clauses} if clauses else {}
    )
    blocked = []
    # In the order that they were asked for, or a later one could leave an earlier one nothing to report.
    for job in dict.fromkeys([*firsts, *clauses]):
        first = firsts.get(job)
        order = Order()
        if first:
            order = Order(reference=first.reference, follows=first.id, requester=first.entry.get("requester"))
        request = Request(user_id, Selector.HOLD_LIFTED, tuple(clauses[job]), metadata=metadata[job], finishes=job)
        blocked += forgetter.block(request, order, lease)
    return blocked
