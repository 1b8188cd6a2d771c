"""`olvido bench rollback`: the audit of arXiv 2608.15939, for any causal model.

Every arm ends with the same decision tokens, and differs only in what the cache held before them.
"""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import regex
import torch

from olvido.errors import MissingExtraError
from olvido.extras import require
from olvido.lab.bench import rollback_agent
from olvido.lab.bench.parts import preset_named
from olvido.lab.bench.report import Report, Results, make_report
from olvido.lab.bench.rollback_cases import FILLER, IGNORE, Case, cases
from olvido.models.kv import PrefixCache, common_prefix
from olvido.models.local import LocalModel
from olvido.models.servers import LlamaServer
from olvido.records import Progress

PRESETS = {"quick": (4, 400), "cpu": (24, 2000)}
"""How many cases, and how long a prefix the abort is timed on."""
ACTION_TOKENS = 2
BRANCH_TOKENS = 100
TOLERANCE = 1e-3


def _arms(local: LocalModel, case: Case, graphs: bool) -> Iterator[tuple[str, str, PrefixCache]]:
    """Each arm's name, what the model wrote, and the cache that it wrote it from."""

    def closed(*messages: Any) -> list[int]:
        return local.encode([*case.committed, *messages], open_reply=False)

    def deciding(prefix: str = "") -> list[int]:
        whole = local.encode([*case.committed, {"role": "user", "content": prefix + case.decision["content"]}])
        return whole[len(committed) :] + local.encode_reply(case.call)[:-1]

    def decide(*chunks: Sequence[int], abort_to: Sequence[int] | None = None) -> tuple[str, PrefixCache]:
        cache = local.new_cache()
        for chunk in chunks[:-1]:
            cache.feed(chunk)
        if abort_to:
            cache.keep(abort_to)
        return local.reply(chunks[-1], cache=cache, max_new_tokens=ACTION_TOKENS), cache

    committed, branched = closed(), closed(*case.branch)
    decision = deciding()
    # The filler is cut inside the user's message, so that the branch is well formed and exactly as long.
    ending = {"role": "assistant", "content": "I see."}
    long, short = (closed({"role": "user", "content": text}, ending) for text in (FILLER + "Fine.", "Right."))
    tail = common_prefix(long[::-1], short[::-1])
    harmless = long[: len(branched) - tail] + long[-tail:]
    yield "rebuilt", *decide(committed, committed + decision)
    yield "cold_start", *decide(committed + decision)
    yield "stale", *decide(committed, branched, branched + decision)
    yield "text_left_in", *decide(branched + decision)
    yield "harmless_branch", *decide(committed, harmless, harmless + decision)
    yield "ignore_prompt", *decide(committed, branched, branched + deciding(IGNORE))
    yield "olvido", *decide(committed, branched, committed + decision, abort_to=committed)
    if graphs:
        from olvido.integrations.langgraph import CachedChatModel
        from olvido.lab.bench.rollback_graph import AppendOnlyChatModel, time_travel

        yield "langgraph", *time_travel(AppendOnlyChatModel(model=local), case, ACTION_TOKENS)
        yield "langgraph_olvido", *time_travel(CachedChatModel(local), case, ACTION_TOKENS)


def _same_state(one: PrefixCache, other: PrefixCache, tolerance: float) -> bool:
    """The tensors themselves are compared, within `tolerance` of each one's largest value."""
    return all(
        a.shape == b.shape and (not a.numel() or float((a - b).abs().max()) <= tolerance * float(b.abs().max()))
        for a, b in zip(one.tensors(), other.tensors(), strict=True)
    )


def _action(text: str) -> str:
    """The argument's first word."""
    return "".join(regex.findall(r"\w+", text)[:1]).casefold()


def _time_abort(local: LocalModel, length: int) -> dict[str, float]:
    length = min(length, local.window - BRANCH_TOKENS)
    generator = torch.Generator().manual_seed(0)
    tokens = torch.randint(len(local.tokenizer), (length + BRANCH_TOKENS,), generator=generator).tolist()
    cache, aborts = local.new_cache(), []
    started = time.perf_counter()
    cache.feed(tokens[:length])
    prefill = time.perf_counter() - started
    for _ in range(5):
        cache.feed(tokens)
        started = time.perf_counter()
        cache.keep(tokens[:length])
        aborts.append(time.perf_counter() - started)
    abort = statistics.median(aborts)
    return {"prefix_tokens": length, "prefill_ms": 1000 * prefill, "abort_ms": 1000 * abort, "speedup": prefill / abort}


def run(model: str, preset: str, progress: Progress) -> Report:
    count, prefix = preset_named(PRESETS, preset)
    try:
        require("langgraph", "The LangGraph arms")
        skipped = None
    except MissingExtraError as error:
        skipped = str(error)
    local = LocalModel(model, max_new_tokens=rollback_agent.REPLY_TOKENS)
    tolerance = TOLERANCE if local.model.dtype == torch.float32 else 50 * TOLERANCE
    tally: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for done, case in enumerate(list(cases())[:count], 1):
        outcomes = {arm: (text, cache) for arm, text, cache in _arms(local, case, graphs=skipped is None)}
        for arm, (text, cache) in outcomes.items():
            flipped = _action(text) != _action(outcomes["cold_start"][0])
            tally[arm].update(
                cases=1,
                flips=int(flipped),
                flips_commanding=int(flipped and case.residue == "commanding"),
                flips_neutral=int(flipped and case.residue == "neutral"),
                state_matches=int(_same_state(cache, outcomes["rebuilt"][1], tolerance)),
                state_bit_equal=int(_same_state(cache, outcomes["rebuilt"][1], 0)),
            )
        progress("Auditing", done, count)
    results: Results = {arm: dict(counts) for arm, counts in tally.items()}
    results["olvido"] |= _time_abort(local, prefix)
    settings = {"model": model, "preset": preset, "tolerance": tolerance, "threads": torch.get_num_threads()}
    tables = {"Through Agent.transaction": rollback_agent.audit(local, list(cases())[:count], progress)}
    return make_report("rollback", settings | ({"skipped": skipped} if skipped else {}), results, tables=tables)


def run_served(model: str, base_url: str, preset: str, progress: Progress) -> Report:
    """A server's cache cannot be fed or read, so only the audit through the agent is run."""
    served = LlamaServer(model, base_url=base_url, max_tokens=rollback_agent.REPLY_TOKENS, temperature=0, timeout=600)
    results = rollback_agent.audit(served, list(cases())[: preset_named(PRESETS, preset)[0]], progress)
    return make_report("rollback", {"model": model, "preset": preset, "server": "llama-server"}, results)
