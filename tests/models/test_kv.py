"""The cache against tiny random models of many families. Every window here is far shorter than the text."""

import copy
import random

import pytest
import torch
import transformers

from olvido.models.kv import PrefixCache

SHAPE = {
    "vocab_size": 97,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "initializer_range": 0.2,
}
FAMILIES = {
    "llama": {},
    "gpt2": {},
    "gpt_neox": {},
    "qwen2": {},
    "phi3": {"sliding_window": 8},
    "mistral": {"sliding_window": 8},
    "gemma2": {"sliding_window": 8, "head_dim": 8},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mamba": {"state_size": 4},
}
SETUPS = [*((family, False) for family in FAMILIES), ("llama", True), ("mistral", True), ("gemma2", True)]
TOLERANCE = 1e-4


def build(family):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SHAPE, **FAMILIES[family])
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def new_cache(model, static=False, **options):
    make = (lambda: transformers.StaticCache(model.config, max_cache_len=256)) if static else None
    return PrefixCache(model, make_cache=make, **options)


def in_one_pass(model, tokens):
    with torch.no_grad():
        return model(input_ids=torch.tensor([tokens]), use_cache=False).logits[0, -1]


@pytest.mark.parametrize(("family", "static"), SETUPS)
@pytest.mark.parametrize("seed", range(3))
def test_branches_leave_no_trace_in_the_logits(family, static, seed):
    model, generator = build(family), random.Random(seed)

    def chunk():
        return [generator.randrange(3, 97) for _ in range(generator.randint(1, 12))]

    ours, naive = new_cache(model, static), new_cache(model, static)
    chunks, savepoints = [chunk() + [5] * 9], []
    ours.feed(chunks[0])
    naive.feed(chunks[0])
    for action in ["branch", *generator.choices(["branch", "branch", "abort", "commit"], k=12), "branch", "abort"]:
        if action == "branch":
            savepoints.append(len(chunks))
            chunks.append(chunk())
            ours.feed([token for part in chunks for token in part])
            naive.feed([*naive.tokens, *chunks[-1]])
        elif savepoints and action == "abort":
            del chunks[savepoints.pop() :]
            ours.keep([token for part in chunks for token in part])
        elif savepoints:
            savepoints.pop()
    chunks.append(chunk())
    clean, tokens = new_cache(model, static), []
    for part in chunks:
        tokens += part
        expected = clean.feed(tokens)
    computed = ours.computed
    logits = ours.feed(tokens)
    assert torch.equal(logits, expected)
    assert ours.computed - computed == len(chunks[-1])
    torch.testing.assert_close(logits, in_one_pass(model, tokens), atol=TOLERANCE, rtol=0)
    assert not torch.equal(naive.feed([*naive.tokens, *chunks[-1]]), expected)


@pytest.mark.parametrize(("family", "static"), SETUPS)
def test_a_transcript_changed_behind_its_back_is_noticed(family, static):
    model = build(family)
    cache, tokens = new_cache(model, static, max_snapshot_bytes=0), list(range(3, 40))
    stale = cache.feed(tokens)
    tokens[-4] = 77
    torch.testing.assert_close(cache.feed(tokens), in_one_pass(model, tokens), atol=TOLERANCE, rtol=0)
    assert not torch.allclose(stale, in_one_pass(model, tokens), atol=TOLERANCE, rtol=0)


@pytest.mark.parametrize(("family", "static"), [("llama", False), ("mistral", False), ("llama", True), ("lfm2", False)])
def test_what_is_dropped_is_zeroed_where_it_lay(family, static):
    model = build(family)
    cache = new_cache(model, static)
    cache.feed(list(range(3, 20)))
    cache.feed(list(range(3, 26)))
    keys = [tensor for tensor in cache.tensors() if tensor.dim() == 4][-1]
    branch = keys[0, 0, 22 if keys.shape[2] > 22 else -1].numpy().tobytes()
    storage = keys.untyped_storage()
    assert branch in bytes(storage)
    cache.keep(list(range(3, 20)))
    assert not any(branch in bytes(held) for held in (storage, *(t.untyped_storage() for t in cache.tensors())))


def test_any_change_of_weights_empties_it():
    from peft import LoraConfig, get_peft_model

    model = get_peft_model(build("llama"), LoraConfig(target_modules=["v_proj"], init_lora_weights=False)).eval()
    cache, tokens = new_cache(model), list(range(3, 30))
    cache.feed(tokens[:-2])
    cache.feed(tokens)
    assert cache.reused == 25
    next(model.parameters()).data.mul_(1.5)
    torch.testing.assert_close(cache.feed(tokens), in_one_pass(model, tokens), atol=TOLERANCE, rtol=0)
    with model.disable_adapter():
        torch.testing.assert_close(cache.feed(tokens), in_one_pass(model, tokens), atol=TOLERANCE, rtol=0)
    assert cache.reused == 25


def test_snapshots_stay_within_their_bound():
    model, sizes = build("mistral"), []
    for bound in (2**30, 10_000):
        cache = new_cache(model, max_snapshot_bytes=bound)
        for length in range(10, 60, 2):
            cache.feed(list(range(3, length)))
        sizes.append(cache.nbytes)
    assert sizes[1] < 15_000 < sizes[0]


def test_a_failure_midway_leaves_no_half_updated_cache():
    model = build("llama")
    cache, twin = new_cache(model), copy.deepcopy(model)
    cache.feed([3, 4, 5])
    hook = model.model.layers[1].register_forward_pre_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        cache.feed([3, 4, 5, 6])
    hook.remove()
    torch.testing.assert_close(cache.feed([3, 4, 5, 7]), in_one_pass(twin, [3, 4, 5, 7]), atol=TOLERANCE, rtol=0)
