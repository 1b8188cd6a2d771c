"""The proxy's routes. The three protocols share one turn, and the rest pass through."""

import json
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from olvido import inputs
from olvido.errors import InputError
from olvido.memory.chats.history import Chat, Conversation
from olvido.memory.chats.turn import Turn
from olvido.server.access import Calling
from olvido.server.problems import Refusal
from olvido.server.proxy.completions import Completions
from olvido.server.proxy.dialect import Dialect, Json
from olvido.server.proxy.messages import Messages
from olvido.server.proxy.relay import Passed, Relayed
from olvido.server.proxy.responses import Responses
from olvido.server.proxy.upstream import Upstream
from olvido.server.shapes import Name

router = APIRouter(prefix="/v1", tags=["Chat"])
MAX_MESSAGES = 10_000
History = Annotated[Chat, Field(min_length=1, max_length=MAX_MESSAGES)]
_WHOSE = (
    "Say whose memory this is: with `user`, `safety_identifier` or Anthropic's `metadata.user_id`, with the header "
    "X-Olvido-User, or with a token that was made for one user."
)


class Body(BaseModel):
    """Every other field goes to the upstream model, less anything that was erased."""

    model_config = ConfigDict(extra="allow")

    user: Name | None = Field(None, description="Whose memory. It is not sent upstream.")

    def as_sent(self) -> Json:
        given = self.model_dump(exclude_unset=True)
        inputs.text(json.dumps(given, ensure_ascii=False), "The request", 2**31)
        try:
            json.dumps(given, allow_nan=False)
        except ValueError:
            raise InputError("The request has NaN or an infinity, which JSON does not allow.") from None
        return given


class Completion(Body):
    model: Name
    messages: History
    stream: bool | None = None


class Asking(Body):
    model: Name
    input: str | History
    stream: bool | None = None


class Proxy:
    """One request to any of the routes."""

    def __init__(
        self,
        caller: Calling,
        request: Request,
        x_olvido_session: Annotated[str | None, Header(description="The conversation's id.")] = None,
        x_olvido_user: Annotated[str | None, Header(description="Whose memory, in place of the body's.")] = None,
    ) -> None:
        self._caller, self._request, self._named = caller, request, x_olvido_user
        self._session = inputs.optional_name(x_olvido_session, "X-Olvido-Session")

    def _upstream(self, anthropic: bool) -> Upstream:
        if not isinstance(upstream := self._request.app.state.upstreams.get(anthropic), Upstream):
            flag = "--anthropic-upstream" if anthropic else "--upstream"
            raise Refusal(404, f"This server has no model behind it. Start it with {flag} URL.")
        return upstream

    def _user(self, in_body: Any) -> str | None:
        return inputs.optional_name(self._named or in_body, "The user") or self._caller.own_user()

    def _turn(self, dialect: Dialect, user: str, *, trial: bool) -> Turn:
        memory = self._caller.listening(user, "read", *["write"] * (not trial))
        self._upstream(dialect.anthropic)
        given = dialect.messages(), dialect.settings()
        return Turn(memory, user, self._session, *given, part=dialect.text_part, trial=trial)

    async def answer(self, dialect: Dialect) -> Response:
        def begin() -> Turn:
            if not (user := self._user(dialect.user())):
                raise Refusal(422, _WHOSE)
            return self._turn(dialect, user, trial=False)

        turn = await run_in_threadpool(begin)
        return Relayed(self._request, self._upstream(dialect.anthropic), dialect, turn)

    async def count(self, dialect: Dialect, path: str) -> Response:
        """Of what would be sent, if the user is known. Nothing is stored."""

        def sent() -> Json:
            if not (user := self._user(dialect.user())):
                return dialect.body
            turn = self._turn(dialect, user, trial=True)
            whole = dialect.request(turn.settings, turn.messages, self._upstream(dialect.anthropic))
            return {name: value for name, value in whole.items() if name in dialect.body}

        return self.passed(path, await run_in_threadpool(sent), dialect.anthropic)

    async def cleaned(self, path: str, body: Json) -> Response:
        def sent() -> Json:
            rest = {name: value for name, value in body.items() if name != "user"}
            if not (user := self._user(body.get("user"))):
                return rest
            return dict(Conversation(self._caller.memory(user, "read").engine, user, None).cleaned(rest))

        return self.passed(path, await run_in_threadpool(sent), False)

    def passed(self, path: str, body: Json | None, anthropic: bool | None = None) -> Response:
        self._caller.needs("read")
        anthropic = "anthropic-version" in self._request.headers if anthropic is None else anthropic
        return Passed(self._request, self._upstream(anthropic), path, body)


Proxied = Annotated[Proxy, Depends()]


@router.post("/chat/completions")
async def chat_completions(body: Completion, proxy: Proxied) -> Response:
    """OpenAI's chat completions. What the user says is remembered, and what is relevant is put before the model."""
    return await proxy.answer(Completions(body.as_sent()))


@router.post("/responses")
async def responses(body: Asking, proxy: Proxied) -> Response:
    """OpenAI's responses, likewise."""
    return await proxy.answer(Responses(body.as_sent()))


@router.post("/messages")
async def messages(body: Completion, proxy: Proxied) -> Response:
    """Anthropic's messages, likewise."""
    return await proxy.answer(Messages(body.as_sent()))


@router.post("/responses/input_tokens")
async def input_tokens(body: Asking, proxy: Proxied) -> Response:
    """The upstream's count of the tokens that a response would be given."""
    return await proxy.count(Responses(body.as_sent()), "responses/input_tokens")


@router.post("/messages/count_tokens")
async def count_tokens(body: Completion, proxy: Proxied) -> Response:
    """The upstream's count of the tokens that a message would be given."""
    return await proxy.count(Messages(body.as_sent()), "messages/count_tokens")


@router.post("/embeddings")
async def embeddings(body: Body, proxy: Proxied) -> Response:
    """The upstream's embeddings. Nothing is stored."""
    return await proxy.cleaned("embeddings", body.as_sent())


@router.post("/moderations")
async def moderations(body: Body, proxy: Proxied) -> Response:
    """The upstream's moderation. Nothing is stored."""
    return await proxy.cleaned("moderations", body.as_sent())


@router.get("/models")
async def models(proxy: Proxied) -> Response:
    """The upstream's models, which many chat clients ask for first."""
    return proxy.passed("models", None)


@router.get("/models/{name:path}")
async def model(name: str, proxy: Proxied) -> Response:
    """One of them."""
    if not name.strip("."):
        raise InputError("Name a model.")
    return proxy.passed(f"models/{quote(name, safe=':')}", None)
