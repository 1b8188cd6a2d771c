"""`Agent`: recall, generate, remember."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from olvido import inputs
from olvido.agent import teaching
from olvido.agent.caches import Caches, Conversation
from olvido.agent.notes import NoteKeeper, Notes
from olvido.agent.routing import edited_reply, route
from olvido.agent.server_place import ServerPlace
from olvido.agent.teaching import Lesson, Pair
from olvido.agent.transactions import AgentBranch, Hooks
from olvido.agent.transcript import Turn, as_messages, recent_turns
from olvido.errors import ForgottenError, InputError, ModelError
from olvido.extras import require
from olvido.memory import Memory
from olvido.memory.branch import Branch
from olvido.memory.verbs import Verbs
from olvido.models.chat import SYSTEM_PROMPT, ChatModel, with_notes
from olvido.models.servers import CachingServer
from olvido.proof.receipt import Receipt
from olvido.recall.lines import inert
from olvido.records import Added, Context, Message, Record, Screened, id_of
from olvido.weights.settings import Tuning

if TYPE_CHECKING:
    from olvido.models.local import LocalModel

WITHHELD = "I can't say anything about that."
FORGOTTEN = "I have erased what I found about that."


class Agent:
    """A chat model with a memory.

    Args:
        memory: Where it keeps what it is told.
        model: A hub name or folder, a `LocalModel`, an `OpenAIModel`, or any callable from OpenAI-style messages to
            text.
        system: The system prompt.
        agent_id: The id that this agent's records carry.
        k: The most memories in a prompt.
        budget: The most characters that those memories may take.
        history: The most messages of the session in a prompt. The window moves by half, so most turns reuse the cache.
        cache_bytes: The most RAM for KV caches. The least recently used go first.
        notes: With a `Notes`, the model also keeps bounded notes on each user, which come first in every prompt.

    Attributes:
        memory: The `Memory` that it was given.
        model: The chat model, loaded.
    """

    def __init__(
        self,
        memory: Memory,
        model: str | Path | ChatModel,
        *,
        system: str = SYSTEM_PROMPT,
        agent_id: str | None = None,
        k: int = 5,
        budget: int = 2000,
        history: int = 24,
        cache_bytes: int = 2**30,
        notes: Notes | None = None,
    ) -> None:
        if not isinstance(memory, Memory):
            raise InputError("The first argument of Agent must be a Memory.")
        self.memory = memory
        self._system, self._agent_id = (inputs.text(system, "system"), inputs.optional_name(agent_id, "agent_id"))
        self._k, self._budget = inputs.count(k, "k"), inputs.count(budget, "budget")
        self._history = inputs.count(history, "history")
        self.model, self._local = _load(model)
        if not isinstance(notes, Notes | None):
            raise InputError("notes must be a Notes, such as Notes(policy=FOLDER).")
        self._notes = NoteKeeper(memory.engine, self.model, notes) if notes else None
        self._caches = self._local and Caches(memory, self._local, self._tokens, cache_bytes)
        if self._local:
            memory.engine.builds.models[self._local.weights] = self._local
        if isinstance(model, CachingServer):
            known = memory.engine.places.registered.get(ServerPlace.name)
            if not isinstance(place := known and known.place, ServerPlace):
                memory.register(place := ServerPlace())
            if model not in place.servers:
                place.servers.append(model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self.close()

    def close(self) -> None:
        """Wipe this agent's caches. The memory stays open."""
        if self._caches:
            self._caches.close()

    def chat(self, message: str, *, user_id: str, session_id: str | None = None) -> Screened:
        """Store the message, answer it, and store the answer. Returns the answer, marked where the guard cut it.

        If something that the model saw is forgotten while it writes, the answer is neither returned nor
        stored, and `ForgottenError` is raised. After any failure the same call can be repeated.
        If the message asks for something to be forgotten, the answer's `proposed` has a plan for it.

        Args:
            message: What the user says.
            user_id: Whose memory.
            session_id: The conversation. Messages with none form one session.
        """
        return self._chat(self.memory, message, (inputs.user(user_id), session_id))

    def teach(
        self,
        *,
        user_id: str,
        records: Iterable[str | Record] | None = None,
        pairs: Iterable[Pair] | None = None,
        mode: str | None = None,
        tuning: Tuning | None = None,
        shared: bool = False,
    ) -> Lesson:
        """Tune the user's adapter on these records and question-answer pairs, or with neither on all their facts.

        The adapter keeps what it was taught before. Only a local model can be taught.

        Args:
            user_id: Whose adapter.
            records: Stored records to teach, or their ids.
            pairs: Each is `(question, answer)`, `(question, answer, sources)`, or a mapping with those names.
            mode: How it will forget. `exact`, the default for a new adapter, trains it again without the data. `sbu`
                goes on from its present weights, and suppresses. `edit` trains nothing: it writes each fact as an edit
                of its own, beside any adapter, and deletes it exactly.
            tuning: The adapter's shape and schedule. The default is what it has, or else `Tuning()`.
            shared: Teach shards that answer every user. The data stays this user's to forget.
        """
        if self._local is None:
            raise InputError("Only a local model can be taught. Pass Agent a model's name or a LocalModel.")
        course = teaching.Course(inputs.user(user_id), mode, tuning, bool(shared))
        return teaching.teach(self.memory.engine, self._local, course, records, pairs)

    def notes(self, *, user_id: str) -> Record | None:
        """Bring the user's notes up to date with all that they have said. `chat` does so for earlier sessions.

        Args:
            user_id: Whose notes.
        """
        if self._notes is None:
            raise InputError("This agent keeps no notes. Make it with Agent(..., notes=Notes()).")
        return self._notes.update(inputs.user(user_id))

    def forget(self, /, **arguments: Any) -> Any:
        """As `Memory.forget`. It reaches this agent's caches, and uses its loaded model."""
        return self.memory.forget(**arguments)

    def transaction(self, *, user_id: str, session_id: str | None = None) -> AgentBranch:
        """A branch of one conversation. It commits when its `with` block ends, and aborts if the block raises.

        Args:
            user_id: Whose memory.
            session_id: The conversation. Messages with none form one session.
        """
        conversation = inputs.user(user_id), inputs.optional_name(session_id, "session_id")
        return AgentBranch(self.memory.engine, conversation, Hooks(self._chat, self._roll_back, self._settle))

    def rewind(self, to: str | Record, *, user_id: str) -> Receipt:
        """As `Memory.rewind`: go back to just before this message of `Memory.transcript`."""
        return self.memory.rewind(to, user_id=user_id)

    def edit(self, turn: str | Record, message: str, *, user_id: str) -> str:
        """Rewind to before one of the user's messages, and send this in its place. Returns the new answer.

        Args:
            turn: The message to replace, or its id.
            message: What the user says in its place.
            user_id: Whose memory.
        """
        inputs.text(message, "The message")
        old = self.memory.get(id_of(turn), user_id=user_id)
        if old is None or old.role != "user":
            raise InputError("edit needs one of this user's own messages. `Memory.transcript` lists them.")
        self.rewind(old, user_id=user_id)
        return self.chat(message, user_id=user_id, session_id=old.session_id)

    def regenerate(self, *, user_id: str, session_id: str | None = None) -> str:
        """Roll back whatever followed the user's last message, and answer it again.

        Args:
            user_id: Whose memory.
            session_id: The conversation. Messages with none form one session.
        """
        past = self.memory.transcript(user_id=user_id, session_id=session_id)
        last = max((i for i, record in enumerate(past) if record.role == "user"), default=None)
        if last is None:
            raise InputError("This session has no message of the user's to answer.")
        if past[last + 1 :]:
            self.rewind(past[last + 1], user_id=user_id)
        return self.chat(past[last].text, user_id=user_id, session_id=session_id)

    def _roll_back(self, memory: Verbs, conversation: Conversation) -> None:
        self._settle(memory, conversation)
        if isinstance(self.model, CachingServer):
            self.model.discard()

    def _chat(self, memory: Verbs, message: str, conversation: Conversation) -> Screened:
        user_id, session_id = conversation
        where: dict[str, Any] = {"user_id": user_id, "session_id": session_id, "agent_id": self._agent_id}
        past = memory.transcript(user_id=user_id, session_id=session_id)
        # An unanswered copy of the message means that this call is a retry.
        if past and past[-1].role == "user" and past[-1].text == message:
            asked, added = past.pop(), Added()
            if memory is self.memory and self.memory.forget_requests != "ignore":
                added.proposed, _ = self.memory.engine.notice(user_id, asked, "propose")
        else:
            if not (added := memory.add(inputs.text(message, "The message"), **where)):
                return _with_request(Screened(FORGOTTEN), added)
            # What a request to forget has left of it.
            asked, message = added[0], added[0].text if added.receipt else message
            past = [
                record for record in memory.transcript(user_id=user_id, session_id=session_id) if record.id != asked.id
            ]
        turns = self._fitting(recent_turns(past, self._history), message)
        shown = [asked.id, *(turn.record_id for turn in turns)]
        context = self._context(memory, message, conversation, shown)
        prompt = as_messages(self._system, turns, with_notes(message, context.text))
        saw = (*context.sources, *(id for turn in turns for id in turn.clause_ids), *(c.id for c in asked.clauses))
        reply, context = self._generate(message, prompt, conversation, replace(context, sources=saw))
        try:
            if not isinstance(reply, str) or not reply.strip():
                raise ModelError("The model gave an empty reply. The message is stored; ask again.")
            answer = memory.screen(reply, user_id=user_id)
            stored = memory.add([{"role": "assistant", "content": reply}], context=context, **where)
        except ForgottenError:
            # The request may have reached the server after the forget had purged it.
            if isinstance(self.model, CachingServer):
                self.model.discard()
            raise
        finally:
            self._settle(memory, conversation)
        if not stored:
            answer = Screened(WITHHELD)
            answer.withheld = stored.withheld
        if added.proposed:
            # The answer may repeat the matter.
            added.proposed = self.memory.forget(plan=added.proposed, dry_run=True)
        return _with_request(answer, added)

    def _context(self, memory: Verbs, message: str, conversation: Conversation, shown: list[str]) -> Context:
        user_id, session_id = conversation
        # Notes are made from committed messages alone, so a branch that aborts leaves nothing in them.
        notes = self._notes.update(user_id, open_session=[session_id]) if self._notes else None
        exclude = [*shown, notes.id] if notes else shown
        context = memory.context(message[:2000], user_id=user_id, budget=self._budget, k=self._k, exclude=exclude)
        # Notes that a later supersession has made stale are left out until they have read it.
        if not notes or notes.superseded_at:
            return context
        text, sources = f"- {inert(notes.text)}\n{context.text}".rstrip(), (notes.clauses[0].id, *context.sources)
        return replace(context, text=text, records=(notes, *context.records), sources=sources)

    def _fitting(self, turns: list[Turn], message: str) -> list[Turn]:
        """Old turns give way, half at a time, until the model has room for notes and a reply."""
        if local := self._local:
            room = local.window - min(local.max_new_tokens + self._budget // 3, local.window // 2)
            while turns and len(local.encode(as_messages(self._system, turns, message))) > room:
                turns = turns[(len(turns) + 1) // 2 :]
        return turns

    def _generate(
        self, message: str, prompt: Sequence[Message], conversation: Conversation, context: Context
    ) -> tuple[str, Context]:
        if not (self._local and self._caches):
            return self.model(prompt), context
        engine, user_id = self.memory.engine, conversation[0]
        # Another process may have superseded something that the adapter holds.
        engine.builds.refresh(user_id, self.memory.progress, load=False)
        with self._local.lock:
            if edited := edited_reply(engine, self._local, user_id, message):
                return edited[0], replace(context, sources=(*context.sources, edited[1]))
            found = route(engine, self._local.weights, user_id, message)
            node, folder = (found.node, found.folder) if found else (None, None)
            if node:
                context = replace(context, sources=(*context.sources, node))
            cache = self._caches.open(conversation, context.sources, node)
            try:
                return self._local.reply(self._local.encode(prompt), cache=cache, adapter=folder), context
            except BaseException:
                cache.wipe()
                raise

    def _settle(self, memory: Verbs, conversation: Conversation) -> None:
        """Between turns a cache holds a prefix of the transcript and nothing else: no notes, no refused reply."""
        if self._local and self._caches:
            with self._local.lock:
                self._caches.cut(conversation, memory)
                self._caches.trim()

    def _tokens(self, conversation: Conversation, memory: Verbs) -> tuple[list[int], list[str]]:
        if isinstance(memory, Branch) and memory.state != "open":
            memory = self.memory
        past = memory.transcript(user_id=conversation[0], session_id=conversation[1])
        turns = recent_turns(past, self._history)
        tokens = self._local.encode(as_messages(self._system, turns), open_reply=False) if self._local else []
        return tokens, [id for turn in turns for id in turn.clause_ids]


def _with_request(answer: Screened, added: Added) -> Screened:
    answer.proposed, answer.receipt = added.proposed, added.receipt
    return answer


def _load(model: str | Path | ChatModel) -> tuple[ChatModel, "LocalModel | None"]:
    if not isinstance(model, str | Path) and not hasattr(model, "new_cache"):
        if not callable(model) or hasattr(model, "parameters"):
            raise InputError("model must be a name, a LocalModel(model, tokenizer), an OpenAIModel or a callable.")
        return model, None
    require("models", "A local model")
    from olvido.models.local import LocalModel

    local = model if isinstance(model, LocalModel) else LocalModel(model)
    return local, local
