"""How a forget crosses from the owner of a shard to the users whom that shard has answered.

Edges never leave a user's lineage. A user who is answered by a shard gets a `link` in its place, which names
what the shard had been taught, and their replies and caches cite the link.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from olvido.lineage.graph import Lineage
from olvido.lineage.views import View
from olvido.records import new_id
from olvido.store.rows import Artifact, Change, Edge


@dataclass(slots=True, repr=False)
class Borrowed:
    """The links of one user that a forget reaches, the sources behind them that go, and their text."""

    links: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    claims: set[str] = field(default_factory=set)
    """What the user's own items said, if those were filed under someone else."""


def link_to(view: View, line: str, sources: Iterable[str]) -> str:
    """The id by which this user cites a shard that was taught `sources`."""
    old = next((link for link in view.lineage.of_kind("link") if link.info["line"] == line), None)
    info = {"line": line, "sources": sorted({*sources, *(old.info["sources"] if old else ())})}
    link = Artifact(old.id if old else new_id(), "link", info)
    if link != old:
        view.apply(Change(artifacts=[link]))
    return link.id


def borrowed(links: Iterable[tuple[str, Artifact]], lost: Iterable[tuple[Lineage, set[str]]]) -> dict[str, Borrowed]:
    """By user, given every link with its user, and the nodes that each owner loses."""
    found: dict[str, Borrowed] = {}
    lost = list(lost)
    for user_id, link in links:
        for lineage, nodes in lost:
            for source in nodes.intersection(link.info["sources"]):
                theirs = found.setdefault(user_id, Borrowed())
                theirs.links.add(link.id)
                theirs.sources.add(source)
                theirs.texts.update(clause.statement for clause in lineage.wording(source))
    return found


def relinked(lineage: Lineage, link: Artifact, lost_sources: set[str], gone: set[str]) -> Change:
    """A successor for a link that a forget has reached, so that a reply still being written cannot cite the old one."""
    replies = [id for id in lineage.targets(link.id) if id in lineage.records and id not in gone]
    sources = [id for id in link.info["sources"] if id not in lost_sources]
    if not (replies and sources):
        return Change()
    new = Artifact(new_id(), "link", link.info | {"sources": sources})
    return Change(artifacts=[new], edges=[Edge(new.id, reply, "saw") for reply in replies])
