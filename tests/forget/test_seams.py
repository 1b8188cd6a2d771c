"""A new place, or a new reader, needs no change to any other file."""

import pytest
from helpers import current, hashed, on_disk

from olvido import Finding, InputError, Memory, PlanChangedError, Reason, RuleReader, Score, Verdict
from olvido.forget.place import WholePlace
from olvido.records import new_id
from olvido.store.rows import Artifact, Change, Edge


class Thumbnails(WholePlace):
    """Files that were made from records. Each is a node of the lineage, which goes in the forget's transaction."""

    name = "thumbnails"

    def __init__(self, memory, folder):
        self.engine, self.folder = memory.engine, folder

    def draw(self, record):
        node = Artifact(new_id(), "thumbnail", {})
        change = Change(artifacts=[node], edges=[Edge(record.id, node.id, "saw")])
        self.engine.write(record.user_id, lambda view: view.apply(change))
        (self.folder / node.id).write_text(record.text)
        return node.id

    def block(self, reach, loss):
        going = [node.id for node in reach.reached("thumbnail")]
        loss.change.removed += going
        loss.ids.update(going)

    def preview(self, erasure):
        return sum((self.folder / id).exists() for id in erasure.ids)

    def erase(self, erasure):
        for id in erasure.ids:
            (self.folder / id).unlink(missing_ok=True)

    def check(self, erasure):
        return Finding("pending" if self.preview(erasure) else "erased", "Looked for each file.")


def test_a_new_place_blocks_erases_and_checks(fast, tmp_path):
    (folder := tmp_path / "thumbnails").mkdir()
    fast.register(place := Thumbnails(fast, folder))
    [secret], [other] = fast.add("I have epilepsy.", user_id="ana"), fast.add("I sail.", user_id="ana")
    doomed, kept = place.draw(secret), place.draw(other)
    plan = fast.forget(user_id="ana", ids=[secret.id], dry_run=True)
    assert (plan.places["thumbnails"], on_disk(folder, "epilepsy")) == (1, ["epilepsy"])
    place.draw(secret)
    with pytest.raises(PlanChangedError):
        fast.forget(plan=plan)
    assert fast.forget(user_id="ana", ids=[secret.id]).places["thumbnails"].status == "erased"
    assert [path.name for path in folder.iterdir()] == [kept]
    assert [fast.engine.store.owner(id) for id in (doomed, kept)] == [None, "ana"]


class Physiotherapist(RuleReader):
    """Knows what no rule does."""

    def claims(self, statement):
        return super().claims(statement) and "joking" not in statement.text

    def candidates(self, new, known):
        return known.nearest(new.vector[None], new.text, 10)

    def ends(self, new, known):
        return {a.id: {b.id: Verdict(0.9 * ("cycle" in b.text and "broke" in a.text)) for b in known} for a in new}

    def means(self, description, statements):
        return {s.id: Score(0.9 if "leg" in s.text else 0.3) for s in statements if "sing" not in s.text}

    def answers(self, query, statements, scores):
        return [-len(statement.text) for statement in statements]


@pytest.mark.parametrize("reader", [Physiotherapist(), RuleReader()])
def test_a_new_reader_makes_every_judgement(store, reader):
    said = ["I cycle to work.", "I sing.", "I am joking about this.", "I broke my leg."]
    with Memory(store, embedder=hashed, reader=reader) as memory:
        for text in said:
            memory.add(text, user_id="ana")
        hits = memory.recall("joking", user_id="ana")
        plan = memory.forget(user_id="ana", about="the accident", dry_run=True)
        judged = {
            "ends": said[0] not in current(memory),
            "claims": said[2] not in current(memory, filters={"kind": "fact"}),
            "answers": [hit.text for hit in hits] == [said[1], said[3], said[2]],
            "means": (said[3], Reason.READER) in [(match.text, match.why) for match in plan.matches],
            "doubts": (said[2], Reason.DOUBTFUL) in [(match.text, match.why) for match in plan.review],
        }
    assert judged == dict.fromkeys(judged, isinstance(reader, Physiotherapist))


@pytest.mark.parametrize("reader", [RuleReader, print, "rules"])
def test_what_is_no_reader_is_refused_before_a_store_is_made(store, reader):
    with pytest.raises(InputError, match="RuleReader"):
        Memory(store, reader=reader)
    assert not store.exists()
