"""Exports of ChatGPT and Claude. Both keep a tree of messages, of which one path is the conversation."""

from collections.abc import Iterator, Mapping
from typing import Any

import regex

from olvido import inputs
from olvido.errors import InputError
from olvido.memory.files.formats.dates import parse_date
from olvido.memory.files.formats.rows import Item, Notice, Row, Skipped, located
from olvido.memory.files.formats.tables import role_named
from olvido.reasons import Skip

_SETTINGS = ("user_editable_context", "model_editable_context")
_REASONING = ("thoughts", "reasoning_recap")
_OTHER_BRANCH = "on another branch"
_PIECE = 20_000
"""A longer attachment becomes several records, cut at the end of a line."""


def _path(leaf: Any, parents: Mapping[str, Any]) -> list[str]:
    """From the root to a leaf. A damaged export can hold a cycle."""
    path: dict[str, None] = {}
    while isinstance(leaf, str) and leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = parents[leaf]
    return list(path)[::-1]


def _newest_leaf(parents: Mapping[str, Any], times: Mapping[str, int]) -> str | None:
    """Of leaves with one time, or none, the last in the file."""
    inner = {parent for parent in parents.values() if isinstance(parent, str)}
    leaves = [id for id in parents if id not in inner] or list(parents)
    return max(reversed(leaves), key=lambda id: times.get(id, 0), default=None)


def _session(conversation: Mapping[str, Any], *keys: str) -> str | None:
    return next((str(conversation[key]) for key in keys if conversation.get(key)), None)


def _mapping(value: Any, what: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{what} must be an object.")
    return value or {}


def read_chatgpt(where: str, conversation: Mapping[str, Any]) -> Iterator[Item]:
    with located(where):
        nodes = {id: _mapping(node, "a node") for id, node in _mapping(conversation["mapping"], "mapping").items()}
        messages = {id: _mapping(node["message"], "a message") for id, node in nodes.items() if node.get("message")}
        times = {
            id: time for id, message in messages.items() if (time := parse_date(message.get("create_time") or None))
        }
        at = parse_date(conversation.get("create_time") or None)
    if conversation.get("is_do_not_remember"):
        yield Skipped("marked not to be remembered", len(messages))
        return
    parents = {id: node.get("parent") for id, node in nodes.items()}
    path = _path(conversation.get("current_node"), parents) or _path(_newest_leaf(parents, times), parents)
    shown = [id for id in path if id in messages]
    yield Skipped(_OTHER_BRANCH, len(messages) - len(shown))
    for number, id in enumerate(shown, 1):
        at, place = times.get(id, at), f"{where}, message {number}"
        with located(place):
            found = _chatgpt_message(messages[id])
        yield (
            found
            if isinstance(found, Skipped)
            else Row(place, *found, None, _session(conversation, "conversation_id", "id"), at)
        )


def _chatgpt_message(message: Mapping[str, Any]) -> Skipped | tuple[str, str]:
    content = _mapping(message.get("content"), "content")
    if content.get("content_type") in _SETTINGS:
        return Skipped("custom instructions or saved context")
    if _mapping(message.get("metadata"), "metadata").get("is_visually_hidden_from_conversation"):
        return Skipped("hidden from the conversation")
    if message.get("recipient") not in (None, "all"):
        return Skipped("addressed to a tool")
    if content.get("content_type") in _REASONING:
        return Skipped("the model's reasoning")
    parts = content.get("parts")
    text = [part for part in parts if part] if isinstance(parts, list) else parts or content.get("text")
    role = _mapping(message.get("author"), "author").get("role")
    return inputs.message({"role": role and role_named(str(role)), "content": text}, "it")


def read_claude(where: str, conversation: Mapping[str, Any]) -> Iterator[Item]:
    with located(where):
        if not isinstance(listed := conversation["chat_messages"] or [], list):
            raise InputError("chat_messages must be a list.")
        messages = {str(_mapping(m, "a message").get("uuid") or n): m for n, m in enumerate(listed) if m}
        times = {id: time for id, message in messages.items() if (time := parse_date(message.get("created_at")))}
        at = parse_date(conversation.get("created_at"))
    parents = {id: message.get("parent_message_uuid") for id, message in messages.items()}
    # Older exports name no parents, and are one line of messages.
    path = _path(_newest_leaf(parents, times), parents) if any(parents.values()) else list(messages)
    yield Skipped(Skip.EMPTY, empty := sum(not message for message in listed))
    if others := len(listed) - empty - len(path):
        yield Skipped(_OTHER_BRANCH, others)
        yield Notice("A Claude export does not say which branch of a conversation was kept. The newest was taken.")
    for number, id in enumerate(path, 1):
        at, place, message = times.get(id, at), f"{where}, message {number}", messages[id]
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        # `text` repeats the blocks, with placeholders for those that are not text.
        content = [block for block in blocks if isinstance(block, Mapping) and block.get("type") == "text"]
        role = message.get("sender") and role_named(str(message["sender"]))
        with located(place):
            role, text = inputs.message({"role": role, "content": content if blocks else message.get("text")}, "it")
            attached = list(_attached(message))
        yield (row := Row(place, role, text, None, _session(conversation, "uuid"), at))
        yield from (each if isinstance(each, Skipped) else row._replace(role="tool", text=each) for each in attached)


def _attached(message: Mapping[str, Any]) -> Iterator[str | Skipped]:
    """A file's text is stored as a tool's output is: it is nobody's claim."""
    for attachment in listed if isinstance(listed := message.get("attachments"), list) else ():
        text = _mapping(attachment, "an attachment").get("extracted_content")
        if not (isinstance(text, str) and text.strip()):
            yield Skipped("an attachment with no text")
            continue
        pieces = regex.findall(rf"(?s).{{1,{_PIECE}}}(?:\n|$)|.{{1,{_PIECE}}}", text)
        yield from (inputs.text(piece, "an attachment") for piece in pieces if piece.strip())
