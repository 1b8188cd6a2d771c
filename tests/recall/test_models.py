"""The two BERTs that run without torch, beside transformers."""

import numpy as np
import pytest
import torch
import transformers
from helpers import run, talk, texts

from olvido import Memory, ModelError
from olvido.models.bert import Bert
from olvido.recall import rerank
from olvido.recall.embedders import MULTILINGUAL, Multilingual


@pytest.fixture(scope="module")
def multilingual():
    return Multilingual()


def loaded(kind, model):
    return kind.from_pretrained(model.repository, revision=model.revision)


def test_the_multilingual_embedder_gives_the_vectors_of_transformers(multilingual):
    model, said = loaded(transformers.AutoModel, MULTILINGUAL), ["Ich habe Asthma.", "私は東京に住んでいます", "a", "b"]
    found = multilingual(said)
    for text, vector in zip(said, found, strict=True):
        ids = torch.tensor([multilingual._model.tokenizer.encode(text).ids])
        assert vector == pytest.approx(model(ids).last_hidden_state[0].mean(0).detach().numpy(), abs=1e-4)
        assert np.array_equal(vector, multilingual([text])[0])


def test_the_reranker_gives_nearly_the_scores_of_transformers():
    model = loaded(transformers.AutoModelForSequenceClassification, rerank.MODEL)
    tokenizer, said = loaded(transformers.AutoTokenizer, rerank.MODEL), ["I live in Oslo.", "I keep bees."]
    wanted = [model(**tokenizer("where do I live?", text, return_tensors="pt")).logits.item() for text in said]
    assert wanted[0] > wanted[1] + 5
    ours = Bert(rerank.MODEL, None, 192)
    assert [ours("where do I live?", text)[0] for text in said] == pytest.approx(wanted, abs=0.6)


def test_other_languages_are_recalled_by_meaning_with_a_floor_and_a_profile(store, multilingual):
    with Memory(store, embedder=multilingual) as memory:
        talk(memory, "Ich fahre einen blauen Skoda.", "Soy alérgica a los cacahuetes.", "私は毎朝ピアノを弾きます")
        assert texts(memory.context("Welches Auto habe ich?", user_id="ana").records) == [
            "Ich fahre einen blauen Skoda."
        ]
        assert "ピアノ" in memory.recall("de quel instrument je joue ?", user_id="ana")[0].text
        context = memory.context("Wie viel ist 17 mal 23?", user_id="ana")
        assert (texts(context.profile), context.records) == (["Soy alérgica a los cacahuetes."], ())
    code = """
        import sys
        from olvido import Memory
        print(Memory(sys.argv[1]).recall("my car", user_id="ana", rerank=True)[0].text, "torch" in sys.modules)
    """
    assert run(code, store).stdout.strip() == "Ich fahre einen blauen Skoda. False"


def test_a_folder_without_the_reranker_is_named(memory, tmp_path, monkeypatch):
    talk(memory, "I keep bees.")
    monkeypatch.setenv("OLVIDO_RERANKER_MODEL", str(tmp_path))
    with pytest.raises(ModelError, match="from the folder"):
        memory.recall("bees", user_id="ana", rerank=True)
