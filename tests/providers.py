"""A loopback server that speaks OpenAI's two protocols and Anthropic's, and keeps every request."""

import json
import re
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Answer(NamedTuple):
    """`call` is a tool's name and arguments. `thinking` is signed."""

    text: str = ""
    thinking: str = ""
    call: tuple | None = None


def pieces(text):
    return re.findall(r"(?s).{1,5}", text)


def completions(answer):
    message, deltas = {"role": "assistant", "content": answer.text or None}, [{"role": "assistant"}]
    if answer.thinking:
        signed = {"type": "reasoning.text", "index": 0}
        message |= {
            "reasoning_content": answer.thinking,
            "reasoning_details": [signed | {"text": answer.thinking, "signature": "sig"}],
        }
        deltas += [
            {"reasoning_content": p, "reasoning_details": [signed | {"text": p}]} for p in pieces(answer.thinking)
        ]
        deltas.append({"reasoning_details": [signed | {"signature": "sig"}]})
    deltas += [{"content": piece} for piece in pieces(answer.text)]
    if answer.call:
        call, arguments = {"id": "call_1", "type": "function"}, json.dumps(answer.call[1])
        message["tool_calls"] = [call | {"function": {"name": answer.call[0], "arguments": arguments}}]
        deltas.append({"tool_calls": [call | {"index": 0, "function": {"name": answer.call[0], "arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in pieces(arguments)]
    head, end = {"id": "1", "created": 0, "model": "m"}, {"finish_reason": "tool_calls" if answer.call else "stop"}
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}} | end]
    chunks = [head | {"object": "chat.completion.chunk", "choices": [{"index": 0} | choice]} for choice in choices]
    return head | {"object": "chat.completion", "choices": [{"index": 0, "message": message} | end]}, chunks


def responses(answer):
    items, events = [], []

    def item(whole, empty, steps):
        at = {"output_index": len(items)}
        events.append({"type": "response.output_item.added", "item": whole | empty} | at)
        events.extend({"type": f"response.{kind}", "item_id": whole["id"]} | at | fields for kind, fields in steps)
        events.append({"type": "response.output_item.done", "item": whole} | at)
        items.append(whole)

    if answer.thinking:
        summary, at = {"type": "summary_text", "text": answer.thinking}, {"summary_index": 0}
        steps = [("reasoning_summary_text.delta", at | {"delta": piece}) for piece in pieces(answer.thinking)]
        steps.append(("reasoning_summary_text.done", at | {"text": answer.thinking}))
        whole = {"id": "rs_1", "type": "reasoning", "summary": [summary], "encrypted_content": "sig"}
        item(whole, {"summary": [], "encrypted_content": None}, steps)
    if answer.text:
        part, at = {"type": "output_text", "text": answer.text, "annotations": []}, {"content_index": 0}
        steps = [
            ("content_part.added", at | {"part": part | {"text": ""}}),
            *(("output_text.delta", at | {"delta": piece, "logprobs": []}) for piece in pieces(answer.text)),
            ("output_text.done", at | {"text": answer.text, "logprobs": []}),
            ("content_part.done", at | {"part": part}),
        ]
        whole = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": [part]}
        item(whole, {"content": []}, steps)
    if answer.call:
        arguments = json.dumps(answer.call[1])
        steps = [("function_call_arguments.delta", {"delta": piece}) for piece in pieces(arguments)]
        steps.append(("function_call_arguments.done", {"arguments": arguments}))
        whole = {"id": "fc_1", "type": "function_call", "call_id": "call_1", "name": answer.call[0]}
        item(whole | {"arguments": arguments}, {"arguments": ""}, steps)
    whole = {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": 0,
        "model": "m",
        "status": "completed",
    }
    whole |= {"output": items, "tools": [], "tool_choice": "auto", "parallel_tool_calls": False}
    events = [{"type": "response.created", "response": whole | {"output": []}}, *events]
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": n} for n, event in enumerate(events)]


def messages(answer):
    blocks, events = [], []

    def block(whole, empty, deltas):
        at = {"index": len(blocks)}
        events.append({"type": "content_block_start", "content_block": whole | empty} | at)
        events.extend({"type": "content_block_delta", "delta": delta} | at for delta in deltas)
        events.append({"type": "content_block_stop"} | at)
        blocks.append(whole)

    if answer.thinking:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(answer.thinking)]
        deltas.append({"type": "signature_delta", "signature": "sig"})
        whole = {"type": "thinking", "thinking": answer.thinking, "signature": "sig"}
        block(whole, {"thinking": "", "signature": ""}, deltas)
    if answer.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(answer.text)]
        block({"type": "text", "text": answer.text}, {"text": ""}, deltas)
    if answer.call:
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(json.dumps(answer.call[1]))]
        block(
            {"type": "tool_use", "id": "call_1", "name": answer.call[0], "input": answer.call[1]}, {"input": {}}, deltas
        )
    end, usage = {"stop_reason": "tool_use" if answer.call else "end_turn"}, {"input_tokens": 1, "output_tokens": 1}
    whole = {"id": "1", "type": "message", "role": "assistant", "model": "m", "content": blocks, "usage": usage} | end
    last = [{"type": "message_delta", "delta": end, "usage": usage}, {"type": "message_stop"}]
    return whole, [{"type": "message_start", "message": whole | {"content": []}}, *events, *last]


PROTOCOLS = {"/v1/chat/completions": completions, "/v1/responses": responses, "/v1/messages": messages}
OTHER = {"input_tokens": 7, "data": [{"id": "m", "embedding": [0.5], "index": 0}], "id": "m"}


class Provider:
    """It gives its `answers` in turn, and then "Noted.". One that is a function is handed the connection."""

    def __init__(self):
        self.requests, self.headers, self.answers = [], [], []

    @property
    def last(self):
        return json.dumps(self.requests[-1])

    def serve(self, handler):
        request = json.loads(handler.rfile.read(int(handler.headers.get("content-length", 0))) or "{}")
        self.requests.append(request)
        self.headers.append(handler.headers)
        answer = self.answers.pop(0) if self.answers else Answer("Noted.")
        if callable(answer):
            return answer(handler)
        if not (protocol := PROTOCOLS.get(handler.path.partition("?")[0])):
            return send(handler, OTHER)
        whole, events = protocol(answer)
        return stream(handler, events) if request.get("stream") else send(handler, whole)

    @contextmanager
    def running(self):
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(ConnectionError):
                    provider.serve(self)

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            self.url = f"http://127.0.0.1:{server.server_port}/v1"
            yield self
            server.shutdown()


def begin(handler, kind, status=200, headers=()):
    handler.send_response(status)
    for name, value in {"content-type": kind, "x-request-id": "req_7", "request-id": "req_7", **dict(headers)}.items():
        handler.send_header(name, value)
    handler.end_headers()


def send(handler, body, status=200, headers=()):
    begin(handler, "application/json", status, headers)
    handler.wfile.write(json.dumps(body).encode())


def write_events(handler, events):
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        handler.wfile.write(f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode())


def stream(handler, events):
    begin(handler, "text/event-stream")
    write_events(handler, events)
    if "type" not in events[0]:
        handler.wfile.write(b"data: [DONE]\n\n")
