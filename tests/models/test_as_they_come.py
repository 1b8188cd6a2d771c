"""Templates, thinking, downloads and disks that are not as the usual ones are."""

import fcntl
import hashlib
import json
import sys

import huggingface_hub
import pytest
from helpers import run
from typer.testing import CliRunner

from olvido import InputError, ModelError
from olvido.cli import app
from olvido.language.readers.llm import _listed
from olvido.models.chat import ask
from olvido.models.downloads import Download
from olvido.store.files import write_private

TURNS = "{% for m in messages %}CHECK[{{ m.role }}]{{ m.content }}{% endfor %}"


@pytest.mark.parametrize(
    "template",
    [
        TURNS.replace("CHECK", "{% if m.role == 'system' %}{{ raise_exception('no') }}{% endif %}"),
        TURNS.replace("CHECK", "").replace("in messages", "in messages if m.role != 'system'"),
    ],
)
def test_a_template_with_no_system_role_gets_the_instructions_all_the_same(tiny, template):
    from olvido.models.local import LocalModel

    (model := LocalModel(tiny, max_new_tokens=2)).tokenizer.chat_template = template
    said = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "my secret"}]
    assert model.render(said) == "[user]Be brief.\n\nmy secret" and isinstance(model(said), str)
    model.tokenizer.chat_template = "{{ raise_exception(messages[-1].content) }}"
    with pytest.raises(ModelError, match="chat template") as raised:
        model(said)
    assert "secret" not in str(raised.value) and raised.value.__context__ is None


@pytest.mark.parametrize(
    "reply",
    ["<think>Maybe DRAFT? No.</think>FINAL", "so DRAFT</think>\n```json\nFINAL\n```", "First {x} DRAFT. Then FINAL"],
)
def test_a_draft_is_not_taken_for_the_answer(reply):
    reply = reply.replace("DRAFT", '{"lines": [1]}').replace("FINAL", '{"lines": [{"n": 2}]}')
    assert _listed(ask(lambda messages: reply, "", ""), "lines") == [{"n": 2}]


def test_a_local_model_takes_a_dtype_and_can_be_told_not_to_think(tiny):
    from olvido.models.local import LocalModel

    usual, brief = LocalModel(tiny), LocalModel(tiny, dtype="bfloat16", thinking=False)
    for model in (usual, brief):
        model.tokenizer.chat_template = "{{ 'at once' if enable_thinking is false else 'aloud' }}"
    found = [(str(m.model.dtype), m.render([{"role": "user", "content": "hi"}])) for m in (usual, brief)]
    assert found == [("torch.float32", "aloud"), ("torch.bfloat16", "at once")]
    with pytest.raises(InputError, match="float32, bfloat16"):
        LocalModel(tiny, dtype="int4")
    with pytest.raises(InputError, match="loaded by name"):
        LocalModel(usual.model, usual.tokenizer, dtype="bfloat16")


def test_thinking_that_was_cut_off_is_no_answer():
    with pytest.raises(ModelError, match="while it thought"):
        ask(lambda messages: '<think>Maybe {"lines": [1]}', "", "")


@pytest.mark.parametrize("sound", [True, False])
def test_a_download_is_checked(tmp_path, monkeypatch, sound):
    (file := tmp_path / "file").write_bytes(b"weights" if sound else b"other")
    asked = []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, revision: asked.append(revision) or file)
    model = Download("some/model", "0" * 40, {"file": hashlib.sha256(b"weights").hexdigest()})
    if sound:
        assert model.path("file") == file
    else:
        with pytest.raises(ModelError, match="wrong SHA-256"):
            model.path("file")
    assert (asked, file.exists()) == (["0" * 40], sound)


@pytest.mark.stacks
def test_what_fetch_fetches_is_all_that_an_offline_machine_needs(tmp_path, store, monkeypatch):
    done = CliRunner().invoke(app, ["fetch", str(tmp_path / "models"), "--json"])
    assert len(json.loads(done.stdout)["models"]) == 3
    code = """
    import warnings
    warnings.simplefilter("error", OlvidoWarning)
    memory = Memory(sys.argv[1])
    memory.add("I keep bees.", user_id="ana")
    assert memory.recall("honey", user_id="ana", rerank=True)
    assert memory.forget(user_id="ana", about="my bees").selection["reader"] == "LocalReader"
    """
    for name, value in (("HF_HUB_OFFLINE", "1"), ("HF_HOME", tmp_path), ("HF_HUB_CACHE", tmp_path)):
        monkeypatch.setenv(name, str(value))
    assert "olvido fetch" in run(code, store).stderr
    monkeypatch.setenv("OLVIDO_MODELS", str(tmp_path / "models"))
    assert (found := run(code, store)).returncode == 0, found.stderr


def test_on_macos_the_drive_is_told_to_flush(fast, tmp_path, monkeypatch):
    assert fast.engine.store.read("PRAGMA fullfsync") == [(1,)]
    calls = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: calls.append(command))
    write_private(tmp_path / "file", b"x")
    assert calls == [51, 51]
