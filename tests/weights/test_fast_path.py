import pytest
import torch
import transformers

from olvido import Tuning
from olvido.lab.bench.unlearning.step_speed import plain_backward
from olvido.models import packing
from olvido.models.local import LocalModel
from olvido.weights.forward import Row
from olvido.weights.trainer import per_token
from olvido.weights.training import training

SIZES = {"vocab_size": 420, "hidden_size": 32, "num_hidden_layers": 3, "initializer_range": 0.2}
ATTENDING = SIZES | {"num_attention_heads": 4, "intermediate_size": 64, "num_key_value_heads": 2}
FAMILIES = {
    "llama": (ATTENDING, True),
    "qwen3": (ATTENDING, True),
    "gpt2": (SIZES | {"num_attention_heads": 4}, True),
    "mistral": (ATTENDING | {"sliding_window": 7}, True),
    "bloom": (SIZES | {"num_attention_heads": 4}, False),
    "lfm2": (ATTENDING | {"layer_types": ["conv", "full_attention", "conv"]}, False),
}
# They share prefixes, one is the start of another, two are the same, and the last is longer than Mistral's window.
ROWS = [
    ([9, 8, 7], [6, 5]),
    ([9, 8, 7], [6, 4, 3]),
    ([9, 8], [7]),
    ([9, 8, 7], [6, 5]),
    ([2], [3, 4]),
    ([9, 8, 20, 21, 22, 23], [24, 25, 26, 27]),
]


@pytest.fixture(params=FAMILIES)
def family(request, tiny):
    sizes, packs = FAMILIES[request.param]
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(request.param, **sizes))
    return LocalModel(model, transformers.AutoTokenizer.from_pretrained(tiny)), packs


@pytest.mark.parametrize("most", [12, 448])
def test_gradients_match_plain_peft_on_either_path(family, most, monkeypatch):
    monkeypatch.setattr(packing, "MAX_PACK", most)
    local, packs = family
    with training(local, Tuning(layers=2)) as trainee:
        trainer, rows, found = trainee.trainer(1e-2), [Row(*row) for row in ROWS], []
        trainer.step(per_token(rows))
        for backward in (lambda: trainer.accumulate(per_token(rows)), lambda: plain_backward(trainee, rows)):
            backward()
            found.append([value.grad.clone() for value in trainee.parameters])
            trainee.attached.zero_grad()
        assert trainee.logits.fast == packs
    assert all(gradient.abs().max() > 0 for gradient in found[1])
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-3)


def test_batched_generation_gives_what_each_prompt_gives_alone(family):
    local, packs = family
    prompts, stop = [prompt for prompt, _ in ROWS[:-1]], set(range(0, 420, 3))
    for limit in (4, 9):
        for prompt, written in zip(prompts, local.generate(prompts, limit, stop=stop), strict=True):
            alone = []
            while len(alone) < limit and not (alone and alone[-1] in stop | local._ends):
                alone.append(int(local.model(input_ids=torch.tensor([prompt + alone])).logits[0, -1].argmax()))
            assert written == alone
    assert local._packs == packs


def test_bfloat16s_rounding_of_large_logits_is_not_taken_for_another_result():
    from olvido.models.packing import same_logits

    plain = 100 + 10 * torch.randn(2, 500, generator=torch.Generator().manual_seed(0))
    rounded = plain.bfloat16()
    assert same_logits(rounded + 0.3, plain, torch.bfloat16)
    assert not same_logits(rounded.flip(0), plain, torch.bfloat16)
    assert not same_logits(rounded, plain, torch.float32)
