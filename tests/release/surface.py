"""The public surface, as promises that can be compared.

Each entry says what something `has`, which may only grow, and what it `needs` of a caller, which may only shrink.

    python -m release.surface             prints the surface of the code at hand, as far as `surface.json` names it
    python -m release.surface --record    writes `surface.json`, and only on a checkout of commit 14b217f

Both need `tests` on the path. Olvido is imported inside functions, so that the warnings of its first import are seen.
"""

import ast
import asyncio
import dataclasses
import gc
import hashlib
import importlib.util
import inspect
import json
import os
import re
import sys
import tempfile
import textwrap
import warnings
from contextlib import redirect_stdout, suppress
from pathlib import Path
from unittest import mock

from helpers import hashed

RECORDED = Path(__file__).with_name("surface.json")
RELEASE_DIGEST = "35540b18bc92dee015b291e0818f70b1633085d764ab3e0317037171eb4f21ae"
"""Of the release's Python files. Unlike a commit's hash, it also tells a checkout that has been edited."""

NEVER_CONSTRUCTED = frozenset(
    "AgentBranch Backup Branch Check ImportReport Lesson Links Match Migrated Plan Restored Savepoint Scan "
    "Verification Workbench".split()
)
"""Olvido hands these out, so only what can be read from them is promised."""
INTERNAL = {"olvido.Plan.request"}
PROTOCOL_METHODS = {"__enter__", "__exit__", "__aenter__", "__aexit__", "__call__", "__iter__", "__len__"}
OF_A_WORKBENCH = ("model", "row", "weight", "states", "covariances")


def entry(has=(), needs=()):
    return {"has": sorted(set(has)), "needs": sorted(set(needs))}


def breaks(recorded, present):
    """Each way in which a caller of the recorded surface would fail on the present one."""
    found = []
    for name, was in recorded.items():
        if (now := present.get(name)) is None:
            found.append(f"{name}: is gone")
        else:
            found += [f"{name}: lost `{promise}`" for promise in was["has"] if promise not in now["has"]]
            if was["needs"] is not None:
                found += [f"{name}: now needs `{need}`" for need in now["needs"] if need not in was["needs"]]
    return found


def imports(modules):
    found = {}
    for module in modules:
        with warnings.catch_warnings(record=True) as caught, suppress(ImportError):
            warnings.simplefilter("always")
            importlib.import_module(module)
            found[module] = entry([f"warns: {warning.message}" for warning in caught] or ["no warning"])
    return found


def _is_plain(value):
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)


def _shown(value):
    """The `repr` of anything but plain data has addresses, or names that are free to change."""
    return repr(value) if _is_plain(value) else "<object>"


def _call(function, *, bound=False):
    parameters = list(inspect.signature(function).parameters.values())[bound:]
    has, needs = ["awaited" if inspect.iscoroutinefunction(function) else "called"], []
    rest = {inspect.Parameter.VAR_POSITIONAL: "*args", inspect.Parameter.VAR_KEYWORD: "**kwargs"}
    if parameters and all(parameter.kind in rest for parameter in parameters):
        return entry([*has, "passes its arguments on"])
    for position, parameter in enumerate(parameters):
        if parameter.kind in rest:
            has.append(rest[parameter.kind])
            continue
        if parameter.kind is not parameter.KEYWORD_ONLY:
            has.append(f"{parameter.name} at {position}")
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            has.append(f"{parameter.name} by name")
        if parameter.default is parameter.empty:
            needs.append(parameter.name)
        else:
            has.append(f"{parameter.name} = {_shown(parameter.default)}")
    return entry(has, needs)


def _is_ours(kind):
    return kind.__module__.partition(".")[0] == "olvido"


def _attributes(kind):
    """Those that only an instance has: annotated fields, and whatever a method assigns to `self`."""
    yield from inspect.get_annotations(kind)
    with suppress(OSError, TypeError):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind)))):
            if (
                isinstance(node, ast.Attribute)
                and isinstance(node.ctx, ast.Store)
                and ast.unparse(node.value) == "self"
            ):
                yield node.attr


def _class(path, kind, public):
    ours = [base for base in kind.__mro__ if base is kind or _is_ours(base)]
    # Of another library's classes only the nearest counts: what they derive from is that library's affair.
    bases = {b.__name__ for base in ours for b in base.__bases__ if not _is_ours(b) or b.__name__ in public}
    has = [f"derives from {name}" for name in bases - {"object", "ABC", "Generic", "Protocol"}]
    names = {name for base in ours for name in (*vars(base), *_attributes(base))}
    names = {name for name in names if not name.startswith("_") or name in PROTOCOL_METHODS}
    # Pydantic adds these to every model.
    names -= {"model_config", "model_post_init"}
    is_protocol = getattr(kind, "_is_protocol", False)
    to_implement = names if is_protocol else getattr(kind, "__abstractmethods__", ())
    found = {path: entry(["class", *has, *["dataclass"] * dataclasses.is_dataclass(kind)], to_implement)}
    if not is_protocol and kind.__name__ not in NEVER_CONSTRUCTED and inspect.isfunction(kind.__init__):
        found[f"{path}()"] = _call(kind.__init__, bound=True)
    for name in sorted(names):
        member = inspect.getattr_static(kind, name, None)
        if isinstance(member, classmethod | staticmethod):
            found[f"{path}.{name}"] = call = _call(getattr(kind, name))
            call["has"].append("on the class")
        else:
            found[f"{path}.{name}"] = _call(member, bound=True) if inspect.isfunction(member) else entry(["attribute"])
    return found


def describe(path, value, public=()):
    """The entries for one name. `public` has the names of Olvido's classes that count as bases."""
    if inspect.isclass(value):
        return _class(path, value, public)
    if inspect.isfunction(value):
        return {path: _call(value)}
    return {path: entry([f"= {value!r}"] if _is_plain(value) else [])}


def python(names):
    """`names` gives those of each module. They are looked up and not listed, so a module may re-export them."""
    import olvido

    found = {"olvido.__all__": entry(olvido.__all__)}
    for module, wanted in names.items():
        for name in wanted:
            with suppress(ImportError, AttributeError):
                found |= describe(f"{module}.{name}", getattr(importlib.import_module(module), name), names["olvido"])
    # The docs say what an editor is given, but give those two types no path.
    with suppress(ImportError, AttributeError, KeyError, IndexError):
        editor = importlib.import_module("olvido.weights.editing.editor").Editor
        bench = describe("Editor.bench", editor.__init__.__annotations__["bench"])
        found |= {path: bench[path] for name in OF_A_WORKBENCH if (path := f"Editor.bench.{name}") in bench}
        found |= describe("Editor.edit's edit", editor.edit.__annotations__["edits"].__args__[0])
    return {path: promises for path, promises in found.items() if path not in INTERNAL}


def commands(command, path="olvido"):
    import typer

    has, needs, position = [], [], 0
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            names, position = [f"argument {position}"], position + 1
        else:
            names = parameter.opts
            has += [f"{name} {'is a switch' if parameter.is_flag else 'takes a value'}" for name in names]
        has += [*names, *parameter.secondary_opts]
        has += [f"{names[0]} repeats"] * (parameter.multiple or parameter.nargs == -1)
        has += [f"{names[0]} reads {parameter.envvar}"] * bool(parameter.envvar)
        if parameter.required:
            needs.append(names[0])
        else:
            default = parameter.default
            has.append(f"{names[0]} = {_shown(str(default) if isinstance(default, Path) else default)}")
    found = {path: entry(has, needs)}
    if hasattr(command, "list_commands"):
        context = typer.Context(command)
        for name in command.list_commands(context):
            found |= commands(command.get_command(context, name), f"{path} {name}")
    return found


def _alternatives(schema, document):
    if "$ref" in schema:
        target = document
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return _alternatives(target, document)
    options = schema.get("anyOf") or schema.get("oneOf")
    return [found for option in options for found in _alternatives(option, document)] if options else [schema]


def _fields(path, schema, document, *, sent):
    """A field that is sent may come to take more types. One that is received may not come in more."""
    options = _alternatives(schema, document)
    types = sorted({option.get("type", "anything") for option in options})
    yield from (f"{path} is {kind}" for kind in (types if sent else [" or ".join(types)]))
    if sent and "default" in schema:
        yield f"{path} = {json.dumps(schema['default'])}"
    for option in options:
        yield from (f"{path} may be {json.dumps(value)}" for value in option.get("enum", ()))
        for name, inner in option.get("properties", {}).items():
            yield from _fields(f"{path}.{name}", inner, document, sent=sent)
        if "items" in option:
            yield from _fields(f"{path}[]", option["items"], document, sent=sent)


def _required(path, schema, document):
    return [f"{path}.{name}" for option in _alternatives(schema, document) for name in option.get("required", ())]


def routes(document):
    """From an OpenAPI document."""
    found = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            has, needs = [], ["a token"] * bool(operation.get("security"))
            for parameter in operation.get("parameters", ()):
                name = f"{parameter['in']} {parameter['name']}"
                has += _fields(name, parameter["schema"], document, sent=True)
                needs += [name] * parameter.get("required", False)
            for content in operation.get("requestBody", {}).get("content", {}).values():
                has += _fields("body", content["schema"], document, sent=True)
                needs += _required("body", content["schema"], document)
            for status, reply in operation["responses"].items():
                has.append(status)
                for content in reply.get("content", {}).values():
                    has += _fields(status, content.get("schema", {}), document, sent=False)
            found[f"{method.upper()} {path}"] = entry(has, needs)
    return found


def tools(server):
    found = {}
    for tool in asyncio.run(server.list_tools()):
        schema, hints = tool.input_schema, tool.annotations
        has = [*_fields("arguments", schema, schema, sent=True)]
        has += [f"read only: {hints.read_only_hint}", f"destructive: {hints.destructive_hint}"]
        found[tool.name] = entry(has, _required("arguments", schema, schema))
    return found


def shape(value, path="$"):
    """The fields of a JSON value. A null says only that the field is there."""
    yield path
    if value is not None:
        yield f"{path} is {'number' if type(value) in (int, float) else type(value).__name__}"
    # These are keyed by the name of whichever file held the text.
    if isinstance(value, dict) and path != "$.hits":
        for name, inner in value.items():
            yield from shape(inner, f"{path}.{name}")
    elif isinstance(value, list):
        for inner in value:
            yield from shape(inner, f"{path}[]")


def _everyday(folder):
    """The label and the output of each everyday command, on a new store. One that fails is left out."""
    from typer.testing import CliRunner

    from olvido.cli import app

    outputs = {}

    def run(label, *arguments, store="store"):
        words = [*label.split(), *map(str, arguments), "--json", "--store", str(folder / store)]
        with suppress(json.JSONDecodeError):
            outputs[f"olvido {label}"] = json.loads(CliRunner().invoke(app, words).stdout)
        return outputs.get(f"olvido {label}")

    ana = ("--user", "ana")
    (folder / "rows.csv").write_text("text\nI am allergic to penicillin.\nI grow rhubarb.\n")
    (folder / "requests.csv").write_text("user,about\nana,rhubarb\n")
    [home] = run("add", "I live in Oslo.", *ana)
    run("import", folder / "rows.csv", *ana)
    run("import --dry-run", folder / "rows.csv", *ana)
    run("supersede", home["id"], "I live in Bergen.", *ana)
    run("history", home["id"], *ana)
    run("recall", "Bergen", *ana)
    run("export", *ana)
    run("export --out", folder / "export.jsonl", *ana)
    run("users")
    run("restore --user", "ana", home["id"])
    run("hold", home["id"], *ana)
    run("backup", folder / "backup")
    run("scan", "penicillin")
    run("forget --dry-run", "--about", "penicillin", *ana)
    run("forget --yes", "--about", "penicillin", *ana)
    run("forget --yes --file", folder / "requests.csv")
    run("consolidate", *ana)
    for label in ("receipts", "resume", "key", "verify", "doctor"):
        run(label)
    token = run("token create", "--scope", "read", *ana)
    run("token list")
    run("token revoke", token["id"])
    run("restore", folder / "backup", "--journal", folder / "store.journal", store="restored")
    run("migrate", folder / "migrated", "--keyring", folder / "keyring")
    return outputs


def json_outputs(folder):
    from olvido import Memory

    opening = Memory.__init__

    # The commands cannot be given an embedder, and the default one is a download.
    def with_hashed(self, *arguments, embedder=None, **options):
        opening(self, *arguments, embedder=embedder or hashed, **options)

    with mock.patch.object(Memory, "__init__", with_hashed):
        outputs = _everyday(folder)
    with Memory(folder / "library", embedder=hashed) as memory:
        [told] = memory.add("I am allergic to penicillin.", user_id="ana")
        [held] = memory.add("I was given penicillin in Oslo.", user_id="ana")
        memory.hold(held, user_id="ana")
        plan = memory.forget(user_id="ana", about="penicillin", dry_run=True)
        receipt = memory.forget(plan=plan, actor="dpo", reference="T-1")
    outputs |= {f"{type(value).__name__}.to_dict()": value.to_dict() for value in (told, plan, receipt)}
    return {label: entry(shape(json.loads(json.dumps(value)))) for label, value in outputs.items()}


def surface(modules, names):
    found = {"modules": imports(modules), "python": python(names)}

    import typer.main

    from olvido import Memory
    from olvido.cli import app
    from olvido.integrations.mcp import create_server
    from olvido.server.app import create_app

    found["cli"] = commands(typer.main.get_command(app))
    with tempfile.TemporaryDirectory() as folder:
        found["json"] = json_outputs(Path(folder))
        with Memory(Path(folder) / "served", embedder=hashed) as memory:
            found["rest"] = routes(create_app(memory).openapi())
            found["mcp"] = tools(create_server(memory, "ana"))
    return found


def release_checkout():
    """The checkout that Olvido would be imported from. Exits unless it is the release, unchanged."""
    package = Path(importlib.util.find_spec("olvido").origin).parent
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(package.rglob("*.py")))).hexdigest()
    if digest != RELEASE_DIGEST:
        sys.exit(f"{package} is not the release. Put the src of a checkout of commit 14b217f first on PYTHONPATH.")
    return package.parents[1]


def named_in(checkout):
    """The modules that the docs, examples and adapters name by dotted path, and those that they name in any form."""
    package = checkout / "src" / "olvido"

    def module_at(path):
        stem = path.removesuffix(".py").strip("/")
        if (package / f"{stem}.py").is_file() or (package / stem / "__init__.py").is_file():
            return ".".join(filter(None, ["olvido", *stem.split("/")]))
        return None

    dotted, paths = set(), set()
    patterns = ("README.md", "docs/*.md", "examples/*.py", "adapters/**/*.py", "adapters/**/*.md")
    for file in (file for pattern in patterns for file in checkout.glob(pattern)):
        for line in file.read_text().splitlines():
            for name in re.findall(r"\bolvido((?:\.\w+)+)", line):
                parts = name.split(".")[1:]
                dotted.add(next(filter(None, (module_at("/".join(parts[:n])) for n in range(len(parts), -1, -1)))))
            # A bare file name can stand for one in the folder of the path before it.
            folder = ""
            for path in re.findall(r"`(\w[\w/]*(?:\.py|/))`", line):
                paths.add(module_at(path) or module_at(f"{folder}/{path}"))
                folder = path.rpartition("/")[0] or folder
            if file.name == "architecture.md" and line.startswith("| `"):
                paths.update(map(module_at, re.findall(r"`(\w+)`", line.split("|")[1])))
    return sorted(dotted), sorted((dotted | paths) - {None})


def defined_in(name):
    module = importlib.import_module(name)
    if hasattr(module, "__all__"):
        return sorted(module.__all__)
    names = set()
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names |= {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return sorted(name for name in names if not name.startswith("_"))


def record():
    dotted, modules = named_in(release_checkout())
    imported = imports(modules)
    names = {module: defined_in(module) for module in dotted}
    found = surface(modules, names) | {"modules": imported}
    for promises in found["python"].values():
        # What takes anything today may spell its arguments out tomorrow, and then need some.
        if "passes its arguments on" in promises["has"]:
            promises["has"].remove("passes its arguments on")
            promises["needs"] = None
    sections = (
        f"{json.dumps(title)}: {{\n" + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in section.items())
        for title, section in ({"names": names} | found).items()
    )
    RECORDED.write_text("{\n" + "\n},\n".join(sections) + "\n}\n}\n")


def main():
    # Most of the time goes on importing large libraries, during which the collector finds nothing to free.
    gc.disable()
    for variable in [name for name in os.environ if name.startswith("OLVIDO_")]:
        del os.environ[variable]
    if sys.argv[1:] == ["--record"]:
        return record()
    recorded = json.loads(RECORDED.read_text())
    with redirect_stdout(sys.stderr):
        found = surface(recorded["modules"], recorded["names"])
    print(json.dumps(found))
    # Nor need it walk all their objects at exit.
    gc.freeze()


if __name__ == "__main__":
    main()
