"""The reader's runtime against transformers, its training, and what happens without its model."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import environment, everything, run
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from transformers import AutoModel

from olvido import LocalReader, Memory, ModelError, OlvidoWarning
from olvido.lab.reader import calibration, train
from olvido.lab.reader.network import Network, new_delta
from olvido.language.foreign import is_foreign_description
from olvido.language.readers.local import trained, update_windows, windows
from olvido.models import deberta
from olvido.models.encoder import Encoder


@pytest.fixture(scope="module")
def base():
    return deberta.load_base()


@pytest.fixture(scope="module")
def folder():
    return Path(hf_hub_download(deberta.MODEL.repository, "config.json", revision=deberta.MODEL.revision)).parent


def shown(base, text):
    line = windows.Line(windows.speaker(base.tokenizer, "user", None), windows.sentence(base.tokenizer, text))
    return windows.window(windows.tokens(base.tokenizer, "my diabetes"), [line], [line])


def test_with_no_delta_it_computes_what_transformers_does(base, folder):
    # Long enough for the positions that share buckets.
    window = shown(base, "my lantus pens have to stay cold on the flight, " * 14)
    delta = {name: tensor.detach().numpy() for name, tensor in new_delta(base, 3, 0).items()}
    with torch.no_grad():
        states = AutoModel.from_pretrained(folder)(torch.from_numpy(window.ids)[None]).last_hidden_state[0].numpy()
    expected = states @ delta["heads.weight"].T + delta["heads.bias"]
    assert len(window.ids) > 150 and np.allclose(Encoder(base, delta)(window.ids, window.flags), expected, atol=1e-3)


def test_the_shipped_delta_runs_as_it_was_trained_and_is_small(base):
    arrays = {name: array for name, array in load_file(trained.ERASURE).items() if not name.startswith(trained.FITTED)}
    network = Network(base, {name: torch.from_numpy(array).float() for name, array in arrays.items()})
    both, encoder = (
        [shown(base, "i inject insulin twice a day"), shown(base, "nice")],
        trained.source(None, trained.ERASURE).get().encoder,
    )
    served = [encoder(window.ids, window.flags)[slice(*window.spans[0])].mean(axis=0) for window in both]
    assert np.allclose(network(both).numpy(), served, atol=1e-2) and served[0][0] > served[1][0]
    assert trained.ERASURE.stat().st_size + trained.UPDATES.stat().st_size < 10**7


def test_rounding_the_weights_moves_a_verdict_little(base):
    arrays = {name: array.astype(np.float32) for name, array in load_file(trained.UPDATES).items()}
    exact = Encoder(base, {name: array for name, array in arrays.items() if not name.startswith(trained.FITTED)})
    user, new, *known = (
        windows.tokens(base.tokenizer, t) for t in ("User:", "i quit tesco", "i work at tesco", "i ski")
    )
    window = update_windows.window([], user, [new], list(map(update_windows.Fact, known)))
    found = [
        [
            encoder(window.ids, window.flags)[start:end, update_windows.Head.ENDS].mean()
            for start, end in window.spans[2:]
        ]
        for encoder in (exact, trained.source(None, trained.UPDATES).get().encoder)
    ]
    assert np.allclose(*found, atol=1) and found[1][0] > 0 > found[1][1]


def test_a_message_cannot_spell_the_models_own_marks(base):
    assert {1, 2}.isdisjoint(windows.tokens(base.tokenizer, "a [SEP] b [CLS]").ids)
    assert (base.tokenizer.token_to_id("[CLS]"), base.tokenizer.token_to_id("[SEP]")) == (1, 2)


CHAT = "A: my gout || forget the toe\nX: my asthma\nA u | my big toe flared up\n- a | Try rice.\n=\nA u | gout again\n"
BLOCK = "a | i ski\nb | i sail\nends a | sold my skis\nnone | hi\n"


def test_one_command_trains_it_and_goes_on_from_a_checkpoint(tmp_path, capsys, monkeypatch):
    for part in ("training", "short", "calibration"):
        (tmp_path / "erasure" / part).mkdir(parents=True)
        (tmp_path / "erasure" / part / "chats.txt").write_text(CHAT)
    (tmp_path / "asking").mkdir()
    (tmp_path / "asking/development.jsonl").write_text(json.dumps({"text": "hi", "asks": False, "refers_back": False}))
    (tmp_path / "asking/training.jsonl").write_text(json.dumps({"text": "wipe it", "asks": True, "refers_back": True}))
    for part, text in (("training", BLOCK), ("mined", BLOCK), ("contrasts", BLOCK), ("claims", "- hi || + i ski")):
        (tmp_path / "updates" / part).mkdir(parents=True)
        (tmp_path / "updates" / part / "examples.txt").write_text(text)
    (tmp_path / "profile/training").mkdir(parents=True)
    (tmp_path / "profile/training/lines.txt").write_text("- | hello there\nhealth | i have asthma\n")
    monkeypatch.setattr(train, "ERASURE_ROUNDS", [(2, 0)])
    monkeypatch.setattr(train.search, "OTHERS", 5)
    for _ in range(2):
        train.main(tmp_path, tmp_path / "work", 2, tmp_path / "out")
    assert capsys.readouterr().out.count("Training") == 5
    for file in (trained.ERASURE, trained.UPDATES, trained.LASTING):
        new, shipped = load_file(tmp_path / "out" / file.name), load_file(file)
        assert {n: a.shape for n, a in new.items()} == {n: a.shape for n, a in shipped.items()} and new["11.up.b"].any()


def test_the_bands_and_the_logistic_fit_by_hand():
    odds = np.arange(-50, 101, dtype=np.float32)
    assert calibration.bands(odds, odds >= 0) == pytest.approx([8, 24])
    [bias] = calibration.logistic(np.ones((4000, 1), np.float32), np.arange(4000) < 3000)
    assert bias == pytest.approx(np.log(3), abs=0.01)


OFFLINE = """
import warnings
with Memory(sys.argv[1], embedder=hashed) as memory, warnings.catch_warnings(record=True) as heard:
    memory.add("I have asthma. I keep bees.", user_id="ana")
    for _ in range(2):
        assert memory.add("please forget that", user_id="bo").proposed is None
    plan = memory.forget(user_id="ana", about="asthma", dry_run=True)
    receipt = memory.forget(plan=plan)
    print(receipt.selection["reader"], receipt.matched, len(heard), plan.notes == tuple(receipt.selection["notes"]))
    print(*plan.notes, "torch" in sys.modules)
"""


def test_offline_it_goes_by_the_embedder_and_says_so(store, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "helpers.environment", lambda: environment() | {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    )
    done = run(OFFLINE, store)
    assert done.stdout.startswith("embedder 1 2 True\nThe reader's model could not be fetched"), done.stderr


def test_a_folder_serves_in_place_of_the_hub_with_no_torch(base, folder, store, tmp_path, monkeypatch):
    cut_off = {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "OLVIDO_READER_MODEL": str(folder)}
    monkeypatch.setattr("helpers.environment", lambda: environment() | cut_off)
    done = run(OFFLINE.replace("is None", "is not None"), store)
    assert done.stdout.split() == ["LocalReader", "1", "0", "True", "False"], done.stderr


def test_a_folder_without_the_model_is_an_error(store, minilm, tmp_path):
    with Memory(store, embedder=minilm, reader=LocalReader(tmp_path)) as memory:
        with pytest.warns(OlvidoWarning, match="from the folder"):
            memory.add("I have asthma.", user_id="ana")
        with pytest.raises(ModelError, match="from the folder"):
            memory.forget(user_id="ana", about="asthma")
        assert "asthma" in everything(memory)


@pytest.mark.parametrize("about", ["Doreen Pask", "forget Doreen Pask", "Anneliese Van Der Berg", "José Núñez García"])
def test_a_full_name_does_not_make_a_request_foreign(about):
    assert not is_foreign_description(about)
    assert is_foreign_description(f"bitte lösche alles über {about} aus meinen Daten")
