"""Writes docs/reference.md from the docstrings. Run it with `make reference`.

A docstring explains arguments under `Args:` and fields under `Attributes:`. One that begins "As `Other`" need not
repeat what `Other` explains. `gaps` lists whatever is left unexplained, and a test holds that to nothing.
"""

import dataclasses
import enum
import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import olvido

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Reference

Every public class and function, with its arguments and fields. The [tutorial](tutorial.md) shows the main ones at work,
and the [glossary](glossary.md) explains their words. A name with no module before it is imported from `olvido`.

`make reference` makes this page from the docstrings, so edit those and not the page."""

SECTIONS = {
    "The memory": "Memory Record Clause Context Added Screened Links Update ReadReport ImportOptions ImportReport",
    "Plans and receipts": "Plan Match Reason Outcome Kept Receipt Finding Verification Scan",
    "Requests and retention": "Requests PrivacyRequest RequestStep AccessExport Retention RetentionRule RetentionPlan",
    "Proofs": "Checkpoint Proof Slip",
    "Transactions": "Branch AgentBranch Savepoint",
    "Agents": "Agent Lesson Tuning Notes",
    "Models": "OpenAIModel LlamaServer VLLM models.local.LocalModel models.kv.PrefixCache",
    "Running a store": "Backup restore_backup Restored doctor Check migrate Migrated Ray",
    "Your own place or reader": """Place Erasure Reader LocalReader RuleReader Statement Description Score Verdict
        Asking""",
    "Async": "AsyncMemory AsyncAgent",
    "Integrations": """integrations.langgraph.OlvidoStore integrations.langgraph.OlvidoSaver
        integrations.langgraph.CachedChatModel integrations.langchain.OlvidoMiddleware
        integrations.openai_agents.OlvidoSession compat.mem0.Memory compat.mem0.AsyncMemory""",
    "Research": """lab.notes.environment.play lab.notes.environment.Game lab.notes.episodes.Episode
        lab.notes.episodes.read_longmemeval lab.notes.generator.Generator lab.notes.generator.Difficulty
        lab.answers.judge agent.policies.policy_of weights.editing.editor.Editor""",
    "Errors": """OlvidoError InputError StoreError ForgottenError PlanChangedError NoMatchError ModelError
        MissingExtraError OlvidoWarning""",
}
NAMES = [name for names in SECTIONS.values() for name in names.split()]
HANDED_OUT = (olvido.Branch, olvido.AgentBranch, olvido.Savepoint, olvido.Requests, olvido.Retention)
"""Only Olvido makes these, so their constructors are not public."""
FOLLOWS = {olvido.RuleReader: olvido.Reader, olvido.LocalReader: olvido.Reader}
"""Protocols that a class implements without inheriting from them."""


@dataclasses.dataclass(frozen=True)
class Doc:
    prose: str
    arguments: dict[str, str]
    attributes: dict[str, str]


def parse(docstring: str | None) -> Doc:
    prose, *rest = re.split(r"\n\n(Args|Attributes):\n", inspect.cleandoc(docstring or ""))
    sections = {
        title: dict(re.findall(r"^    (\w+): (.*)", re.sub(r"\n {8}", " ", body), re.MULTILINE))
        for title, body in zip(rest[::2], rest[1::2], strict=True)
    }
    return Doc(prose, sections.get("Args", {}), sections.get("Attributes", {}))


def find(name: str) -> Any:
    module, _, last = f"olvido.{name}".rpartition(".")
    return getattr(importlib.import_module(module), last)


def title(name: str) -> str:
    return f"olvido.{name}" if "." in name else name


def link(name: str) -> str:
    return f"[`{title(name)}`](#{title(name).replace('.', '').lower()})"


def fields(subject: Any) -> list[str]:
    if dataclasses.is_dataclass(subject):
        return [field.name for field in dataclasses.fields(subject)]
    return list(getattr(subject, "_fields", ()))


def parameters(subject: Any) -> list[inspect.Parameter] | None:
    """None for what a caller does not call."""
    if inspect.isclass(subject):
        is_ours = getattr(subject.__init__, "__module__", "").startswith("olvido.")
        if subject in HANDED_OUT or not (is_ours or fields(subject)):
            return None
        subject = subject if fields(subject) else subject.__init__
    elif not callable(subject):
        return None
    return [found for found in inspect.signature(subject).parameters.values() if found.name != "self"]


def members(cls: type) -> Iterator[tuple[str, Any, type]]:
    """The public methods and properties that Olvido wrote, each with the class that has it. Its bases' come first."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("olvido.")]
    for name in dict.fromkeys(name for base in reversed(ours) for name in vars(base) if not name.startswith("_")):
        owner = next(base for base in ours if name in vars(base))
        value = inspect.unwrap(vars(owner)[name])
        # pydantic puts functions of its own in a subclass.
        if isinstance(value, property) or (inspect.isfunction(value) and value.__module__.startswith("olvido.")):
            yield name, getattr(cls, name), owner


def original(cls: type, name: str, member: Any, owner: type) -> str | None:
    """Where a method is explained, if that is under another class: it is inherited, overridden or an async twin."""
    listed = {find(known): known for known in NAMES}
    if getattr(member, "__qualname__", "").startswith("threaded."):
        method = inspect.getclosurevars(member).nonlocals["method"]
        return link(next(known for other, known in listed.items() if getattr(other, name, None) is method))
    first = next(other for other in listed if inspect.isclass(other) and owner in other.__mro__)
    if first is not cls and first in (olvido.Memory, olvido.Branch):
        return link(listed[first])
    if not vars(owner)[name].__doc__:
        if hasattr(FOLLOWS.get(cls), name):
            return link(listed[FOLLOWS[cls]])
        for base in cls.__mro__:
            if name in vars(base) and not base.__module__.startswith("olvido."):
                return f"`{base.__module__}.{base.__name__}`"
    return None


def entries() -> Iterator[tuple[str, Any, Doc]]:
    """Everything that the page explains in full."""
    for name in NAMES:
        yield name, (subject := find(name)), parse(subject.__doc__)
        for method, member, owner in members(subject) if inspect.isclass(subject) else ():
            if not original(subject, method, member, owner):
                yield f"{name}.{method}", member, parse(inspect.getdoc(member))


def unexplained(name: str, subject: Any, doc: Doc, known: dict[str, Doc]) -> Iterator[str]:
    # A dataclass with no docstring is given its signature as one.
    if not doc.prose or doc.prose.startswith(f"{name.rpartition('.')[2]}("):
        yield f"{name} has no docstring"
    taken = {parameter.name: parameter for parameter in parameters(subject) or ()}
    own = doc.attributes if fields(subject) else doc.arguments
    yield from (f"{name} explains `{extra}`, which it does not take" for extra in own if extra not in taken)
    explained = set(own)
    if pointer := re.match(r"As `([\w.]+)`", doc.prose):
        beside = (other for other in known if other.endswith(f".{pointer[1]}") and name.startswith(other.split(".")[0]))
        if (target := next(beside, pointer[1])) not in known:
            yield f"{name} points to `{target}`, which is not on the page"
            return
        explained |= {*known[target].arguments, *(p.name for p in taken.values() if p.kind is p.VAR_KEYWORD)}
    yield from (f"{name} does not explain `{argument}`" for argument in taken if argument not in explained)


def gaps() -> list[str]:
    found = list(entries())
    known = {name: doc for name, _, doc in found}
    missing = [f"{name} is in no section" for name in olvido.__all__ if name not in NAMES]
    return missing + [gap for entry in found for gap in unexplained(*entry, known)]


def call(name: str, subject: Any) -> list[str]:
    """How it is called, without annotations: their text differs between versions of Python."""
    if not (taken := parameters(subject)):
        return []
    bare = [parameter.replace(annotation=parameter.empty) for parameter in taken]
    listed = re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(bare))).replace("<factory>", "...")
    prefix = "await " if inspect.iscoroutinefunction(subject) else ""
    return [f"`{prefix}{name.rpartition('.')[2]}{listed}`"]


def explanation(name: str, subject: Any, doc: Doc) -> Iterator[str]:
    yield from () if fields(subject) else call(name, subject)
    yield doc.prose
    defaults = {p.name: p.default for p in parameters(subject) or ()} if fields(subject) else {}
    for heading, items in (("", doc.arguments), ("" if fields(subject) else "Attributes:\n\n", doc.attributes)):
        if items:
            yield heading + "\n".join(f"- `{item}{default(defaults.get(item))}`: {items[item]}" for item in items)
    if isinstance(subject, enum.EnumType):
        yield "\n".join(["| Member | Value |", "|---|---|", *(f"| `{m.name}` | {m.value} |" for m in subject)])


def default(value: object) -> str:
    return f"={value!r}" if isinstance(value, int | float) else ""


def blocks() -> Iterator[str]:
    yield INTRODUCTION
    yield "\n".join(f"- **{section}:** {', '.join(map(link, names.split()))}" for section, names in SECTIONS.items())
    for section, names in SECTIONS.items():
        yield f"## {section}"
        for name in names.split():
            yield f"### {title(name)}"
            yield from explanation(name, subject := find(name), parse(subject.__doc__))
            own, elsewhere = list[str](), dict[str, list[str]]()
            for method, member, owner in members(subject) if inspect.isclass(subject) else ():
                if where := original(subject, method, member, owner):
                    elsewhere.setdefault(where, []).append(f"`{method}`")
                else:
                    own.append(f"#### {name.rpartition('.')[2]}.{method}{'()' if callable(member) else ''}")
                    own += explanation(method, member, parse(inspect.getdoc(member)))
            yield from (f"As in {where}: {', '.join(methods)}." for where, methods in elsewhere.items())
            yield from own


def page() -> str:
    return "\n\n".join(blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    sys.exit("\n".join(gaps()) or None)
