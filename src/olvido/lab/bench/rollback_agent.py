"""The rollback audit through the product: a branch of `Agent.transaction` chats, calls a tool and writes to memory."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from itertools import count

import regex

from olvido.agent.loop import Agent
from olvido.lab.bench.report import Results
from olvido.lab.bench.rollback_cases import Case
from olvido.memory import Memory
from olvido.models.chat import ChatModel
from olvido.records import Message, Progress

REPLY_TOKENS = 24
ARMS = ("olvido", "stale", "memory_kept", "committed")
"""Besides an abort: one that leaves the cache, one that leaves the memory's writes, and none at all."""


class AppendOnly:
    """What a session's cache shows a model if nothing is ever taken out of it: each new message after all before."""

    def __init__(self, model: ChatModel) -> None:
        self._model, self._seen = model, list[Message]()

    def __call__(self, messages: Sequence[Message]) -> str:
        self._seen += messages[-1:] if self._seen else messages
        self._seen.append({"role": "assistant", "content": (reply := self._model(self._seen))})
        return reply


def _played(memory: Memory, model: ChatModel, case: Case, arm: str | None, user: str) -> tuple[str, int]:
    """The reply that decides, and how many of the branch's effects have run. With no `arm` there is no branch."""
    system, *turns = case.committed
    effects: list[str] = []
    with Agent(memory, AppendOnly(model) if arm == "stale" else model, system=system["content"]) as agent:
        memory.add(turns, user_id=user, session_id="task")
        if arm:
            said, call = case.branch[0]["content"], f'{case.call}{case.names[1]}")'
            with agent.transaction(user_id=user, session_id="task") as branch:
                branch.chat(said)
                exchange = [{"role": "assistant", "content": call}, {"role": "tool", "content": "Queued."}]
                branch.add(exchange, session_id="task")
                branch.defer(lambda: effects.append(call))
                (memory if arm == "memory_kept" else branch).add(said, user_id=user, session_id="notes")
                if arm != "committed":
                    branch.abort()
        return agent.chat(case.question, user_id=user, session_id="task"), len(effects)


def audit(model: ChatModel, cases: Sequence[Case], progress: Progress) -> Results:
    """A decision is whichever of the two people a reply names first, if either."""
    tally, users = {arm: Counter[str]() for arm in ARMS}, map(str, count())
    with tempfile.TemporaryDirectory() as scratch, Memory(f"{scratch}/store") as memory:
        for done, case in enumerate(cases, 1):
            named, (expected, _) = regex.compile("|".join(case.names)), _played(memory, model, case, None, next(users))
            for arm in ARMS:
                reply, effects = _played(memory, model, case, arm, user := next(users))
                tally[arm].update(
                    cases=1,
                    decided=int(bool(named.search(reply))),
                    flips=int(named.findall(reply)[:1] != named.findall(expected)[:1]),
                    replies_changed=int(reply != expected),
                    effects_run=effects,
                    writes_left=int(any(record.session_id == "notes" for record in memory.export(user_id=user))),
                )
            progress("Auditing the agent", done, len(cases))
    return {arm: dict(counts) for arm, counts in tally.items()}
