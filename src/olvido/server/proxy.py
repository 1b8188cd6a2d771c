"""`/v1/chat/completions`: any upstream model, with the user's memory."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Annotated, Any

import openai
from fastapi import APIRouter, Header, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from olvido import inputs
from olvido.errors import ModelError, OlvidoError
from olvido.memory import Memory
from olvido.models.chat import with_notes
from olvido.records import Context
from olvido.server import problems
from olvido.server.access import Calling
from olvido.server.problems import Refusal
from olvido.server.resent import Chat, Conversation, Turn
from olvido.server.shapes import Name

router = APIRouter(prefix="/v1", tags=["Chat"])
MAX_MESSAGES = 10_000
MAX_QUERY = 2000
_ERASED = "(I asked for something to be forgotten. What was found of it has been erased.)"


class Completion(BaseModel):
    """Every other field goes to the upstream model as it is."""

    model_config = ConfigDict(extra="allow")

    model: Name
    messages: Annotated[Chat, Field(min_length=1, max_length=MAX_MESSAGES)]
    user: Name = Field(description="Whose memory. It is not sent upstream.")
    stream: bool | None = None


class _Relayed(Refusal):
    """The upstream's own refusal, which its caller may read."""

    def __init__(self, error: openai.APIStatusError) -> None:
        said = error.body.get("message") if isinstance(error.body, dict) else None
        wait = {"retry-after": after} if (after := error.response.headers.get("retry-after")) else None
        super().__init__(error.status_code, f"The upstream model refused: {said or error.status_code}", wait)


@contextmanager
def _upstream_failures() -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        if error.status_code in (401, 403) or error.status_code >= 500:
            raise ModelError(
                f"The upstream model answered HTTP {error.status_code}. Check its key and its log."
            ) from None
        raise _Relayed(error) from None
    except openai.APIError:
        raise ModelError("The upstream model could not be reached, or timed out. Check --upstream.") from None


def _client(request: Request) -> openai.AsyncOpenAI:
    if not isinstance(client := request.app.state.upstream, openai.AsyncOpenAI):
        raise Refusal(404, "This server has no model behind it. Start it with --upstream URL.")
    return client


def _taken(memory: Memory, conversation: Conversation, body: Completion) -> Turn:
    """The turn, once any request to forget in it has been proposed or carried out."""
    turn = conversation.take(body.messages)
    if turn.newest is None:
        return turn
    proposed, receipt = memory.engine.notice(body.user, turn.newest, memory.forget_requests)
    if proposed:
        conversation.noticed = {"x-olvido-forget-asked-in": turn.newest.id}
    if receipt:
        conversation.noticed = {"x-olvido-forget-job": receipt.job_id}
        rest, turn = memory.get(turn.newest.id, user_id=body.user), conversation.take(body.messages, again=True)
        turn.messages[-1] = turn.messages[-1] | {"content": f"{rest.text}\n\n{_ERASED}" if rest else _ERASED}
    return turn


def _prepare(memory: Memory, conversation: Conversation, body: Completion) -> tuple[Chat, Context]:
    """The messages to send, with memories in the newest user turn, so that those before stay a reusable prefix."""
    turn = _taken(memory, conversation, body)
    messages, context = turn.messages, Context(body.user, "", (), ())
    newest = max((i for i, message in enumerate(messages) if message["role"] == "user"), default=None)
    if newest is not None and (query := inputs.message(messages[newest], "a message")[1][:MAX_QUERY].strip()):
        context, content = memory.context(query, user_id=body.user, exclude=turn.records), messages[newest]["content"]
        if context.text:
            notes = [{"type": "text", "text": with_notes("", context.text)}]
            content = with_notes(content, context.text) if isinstance(content, str) else [*notes, *content]
            messages[newest] = messages[newest] | {"content": content}
    return messages, replace(context, sources=(*context.sources, *turn.clauses))


def _counts(conversation: Conversation) -> dict[str, str]:
    return {"x-olvido-erased-from-history": str(conversation.erased), **conversation.noticed}


async def _finished(raw: bytes, conversation: Conversation, context: Context) -> Response:
    try:
        completion = json.loads(raw)
        messages = [choice["message"] for choice in completion["choices"]]
        texts = [message.get("content") for message in messages]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ModelError(
            "The upstream did not answer with a chat completion. --upstream usually ends in /v1."
        ) from None
    await run_in_threadpool(conversation.check, context)
    for message, text in zip(messages, texts, strict=True):
        if isinstance(text, str):
            message["content"] = await run_in_threadpool(conversation.screened, text)
            await run_in_threadpool(conversation.reply, message["content"], context)
    headers = _counts(conversation) | {"x-olvido-withheld": str(conversation.withheld)}
    return Response(json.dumps(completion), media_type="application/json", headers=headers)


async def _relay(
    upstream: Any, closing: AsyncExitStack, conversation: Conversation, context: Context
) -> AsyncIterator[str]:
    """Events go out as they come. The reply is stored before the last, so a client's next turn finds it."""
    pieces: dict[int, list[str]] = {}
    async with closing:
        try:
            async for line in upstream.iter_lines():
                if (data := line.removeprefix("data:").strip()) == "[DONE]":
                    break
                with suppress(ValueError, KeyError, TypeError, AttributeError):
                    for choice in json.loads(data)["choices"]:
                        pieces.setdefault(choice.get("index", 0), []).append(str(choice["delta"].get("content") or ""))
                yield line + "\n"
            await run_in_threadpool(conversation.check, context)
            for parts in pieces.values():
                await run_in_threadpool(conversation.reply, "".join(parts), context)
            yield "data: [DONE]\n\n"
        except Exception as error:
            known = error if isinstance(error, OlvidoError) else ModelError("The upstream model's stream broke off.")
            yield f"\ndata: {bytes(problems.explain(None, known).body).decode()}\n\n"


@router.post("/chat/completions")
async def chat_completions(
    body: Completion,
    caller: Calling,
    request: Request,
    x_olvido_session: Annotated[str | None, Header(description="The conversation's id.")] = None,
) -> Response:
    """OpenAI's chat completions. What the user says is remembered, and what is relevant is put before the model."""
    memory, client = caller.listening(body.user, "read", "write"), _client(request)
    inputs.text(json.dumps(body.model_dump(), ensure_ascii=False), "The request", 2**31)
    conversation = Conversation(memory.engine, body.user, inputs.optional_name(x_olvido_session, "X-Olvido-Session"))
    messages, context = await run_in_threadpool(_prepare, memory, conversation, body)
    create: Any = client.chat.completions.with_streaming_response.create
    async with AsyncExitStack() as closing:
        with _upstream_failures():
            sent = create(model=body.model, messages=messages, stream=bool(body.stream), extra_body=body.model_extra)
            upstream = await closing.enter_async_context(sent)
            if not body.stream:
                return await _finished(await upstream.read(), conversation, context)
        return StreamingResponse(
            _relay(upstream, closing.pop_all(), conversation, context),
            media_type="text/event-stream",
            headers=_counts(conversation),
        )


@router.get("/models")
async def models(caller: Calling, request: Request) -> Response:
    """The upstream's models, which many chat clients ask for first."""
    caller.needs("read")
    with _upstream_failures():
        return Response((await _client(request).models.with_raw_response.list()).content, media_type="application/json")
