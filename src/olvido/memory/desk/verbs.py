"""The calls of a `Memory` that answer a privacy officer or an auditor."""

from collections.abc import Iterable, Sequence
from datetime import date

from olvido import inputs
from olvido.errors import InputError, StoreError
from olvido.memory.desk.access import AccessExport, gather
from olvido.memory.desk.requests import Requests
from olvido.memory.desk.retention import Retention
from olvido.memory.verbs import Verbs
from olvido.proof import log
from olvido.proof.checkpoint import Checkpoint
from olvido.proof.proofs import Proof
from olvido.proof.receipt import Receipt
from olvido.proof.signers import signers_of, write_signers
from olvido.reasons import Outcome
from olvido.store.protocol import Store


def wanted_receipts(
    store: Store,
    user_id: str | None,
    reference: str | None,
    since: date | str | None,
    until: date | str | None,
    outcome: str | None,
) -> log.Wanted:
    wanted = log.Wanted(
        tag=None if user_id is None else store.keys.user_tag(inputs.user(user_id)),
        reference=None if reference is None else inputs.name(reference, "reference"),
        outcome=None if outcome is None else inputs.choice(outcome, "outcome", list(Outcome)),
        since=None if since is None else inputs.day(since, "since"),
        until=None if until is None else inputs.day(until, "until"),
    )
    if wanted.since and wanted.until and wanted.until < wanted.since:
        raise InputError("until is before since.")
    return wanted


def _checkpoint(given: object, what: str) -> Checkpoint | None:
    if not isinstance(given, Checkpoint | None):
        raise InputError(f"{what} takes a checkpoint. Read one with Checkpoint.from_text.")
    return given


class Answers(Verbs):
    requests: Requests
    retention: Retention

    def access_export(
        self, *, user_id: str, reference: str | None = None, speakers: Iterable[str] | str = ()
    ) -> AccessExport:
        """Everything that is held on a person, for them to read. `export_file` makes a file to import again.

        Args:
            user_id: Whose.
            reference: The open request that it answers, which then has it among its steps.
            speakers: If the messages are under several names, the person's own. The others' are then left out, with
                the replies to them and what was made from them. The default is a name that is the user's id.
        """
        user, names = inputs.user(user_id), inputs.ids(speakers, "speakers") if speakers else ()
        with self.requests.step(reference, user, "exported"):
            return gather(self.engine, user, names, self.profile(user_id=user).profile)

    def receipts(
        self,
        *,
        user_id: str | None = None,
        reference: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
        outcome: str | None = None,
    ) -> list[Receipt]:
        """The receipts in the log, oldest first.

        Args:
            user_id: If given, only those of forgets that reached this user.
            reference: Only those with this ticket.
            since: Only those signed on or after this day, in UTC.
            until: Only those signed on or before this day.
            outcome: Only those with this outcome.
        """
        store = self.engine.store
        return list(wanted_receipts(store, user_id, reference, since, until, outcome).find(store))

    @property
    def public_key(self) -> str:
        """The key that verifies this store's receipts, as PEM. After a rotation it has the earlier keys too."""
        return write_signers(signers_of(self.engine.store))

    def rotate_key(self) -> str:
        """Sign with a new key from now on, and return the new `public_key`. What was signed before still verifies."""
        log.rotate(self.engine.store)
        if self.engine.jobs.write_journal():
            raise StoreError("The key is rotated, but the journal lacks the new one. Run `olvido doctor --fix`.")
        return self.public_key

    def verify(
        self,
        receipt: Receipt | Sequence[Receipt] = (),
        *,
        public_key: str | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> log.Verification:
        """Check that no entry of the audit log was changed, removed or moved, and that no erased id is back.

        Args:
            receipt: One or several that were kept elsewhere. They show whether the log was cut off before them.
            public_key: The PEM key to check against. The default is the store's own.
            checkpoint: One that was kept elsewhere. It shows whether the log has only grown since.
        """
        held = [receipt] if isinstance(receipt, Receipt) else list(receipt)
        if not all(isinstance(item, Receipt) for item in held):
            raise InputError("verify takes receipts. Read one with Receipt.from_json.")
        key = self.public_key if public_key is None else public_key
        return log.verify(self.engine.store, held, key, _checkpoint(checkpoint, "checkpoint"))

    def checkpoint(self) -> Checkpoint:
        """Sign the size and the Merkle root of the log as it is now. Give it to someone who will keep it."""
        return self.engine.prover.prove().checkpoint

    def prove(self, receipt: Receipt | None = None, *, since: Checkpoint | None = None) -> Proof:
        """Make a proof that someone can check with the public key alone. It raises `InputError` if there is none.

        Args:
            receipt: Show that the log has this receipt.
            since: Show that the log has only grown since this checkpoint.
        """
        if not isinstance(receipt, Receipt | None):
            raise InputError("prove takes a receipt. Read one with Receipt.from_json.")
        return self.engine.prover.prove(receipt, _checkpoint(since, "since"))
