import json
import random
from functools import partial

import pytest
import torch
import transformers
from helpers import hashed, on_disk

from olvido import Agent, InputError, Memory
from olvido.lab.bench.editing import harness, metrics, scenarios
from olvido.lab.bench.editing import run as benchmark
from olvido.lab.bench.editing.cases import Case, concept_qa, read_cases
from olvido.lab.bench.editing.harness import Harness
from olvido.lab.editors import locate, mend, ultraedit
from olvido.lab.editors.finetune import FineTune
from olvido.lab.editors.retrieval import Retrieval
from olvido.lab.editors.wise import Wise
from olvido.models.local import LocalModel
from olvido.records import no_progress
from olvido.weights.editing import workbench
from olvido.weights.editing.editor import Editor
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.routed import Routed
from olvido.weights.editing.workbench import Workbench
from olvido.weights.forward import Row
from olvido.weights.trainer import assign

T, F = True, False
TEXT = " ".join(
    random.Random(0).choices("the a of city job pet code live memory told is my where what you do".split(), k=3000)
)
CASES = [
    Case(Edit(f"Where is {name}?", answer, name), (f"Where is {name} now?",), (f"Where is {name}x{name}?",))
    for name, answer in (("Ada", "Oslo"), ("Bo", "Bergen"), ("Cy", "gout"), ("Ada", "parrot"))
]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(workbench, "COVARIANCE_TOKENS", 1024)


@pytest.fixture(params=["llama", "gpt2"])
def bench(request, tiny):
    local = LocalModel(tiny)
    if request.param == "gpt2":
        torch.manual_seed(0)
        sizes = {
            "n_embd": 96,
            "n_layer": 3,
            "n_head": 4,
            "initializer_range": 0.15,
            "bos_token_id": 0,
            "eos_token_id": 1,
        }
        local = LocalModel(
            transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=len(local.tokenizer), **sizes)),
            local.tokenizer,
        )
    return Workbench(local, text=TEXT)


def all_metrics(z):
    curve = metrics.forgetting_curve(z)
    found = (
        metrics.edit_success(z),
        metrics.retention(z),
        metrics.area(curve),
        metrics.speed(curve),
        metrics.consistency(z),
    )
    return (*found, metrics.half_life(curve, reach=0))


def test_metrics_by_hand():
    z = [[T, T], [F, T, T, F], [F, F, None, T, T, T]]
    assert metrics.forgetting_curve(z) == [(0, 2 / 3), (1, 1), (2, 1), (3, 0), (4, 0), (5, 0)]
    # Of five pairs of consecutive observations three flip. F passes 1/3 two thirds of the way from age 2 to 3.
    assert all_metrics(z) == pytest.approx((2 / 3, (1 + 2 / 3 + 1 / 2) / 3, 4 / 9, 2 / 15, 2 / 5, 2 + 2 / 3))


@pytest.mark.parametrize(
    ("z", "expected"),
    [
        ([[T], [T, T], [T, T, T]], (1, 1, 1, 0, 1, None)),
        ([[F], [F, F], [F, F, F]], (0, 0, 0, 0, 1, 0)),
        ([[T], [F, T], [F, F, T]], (1, 0, 1 / 3, 1 / 2, 1 / 3, 1 / 2)),
        ([[T]], (1, None, 1, None, None, None)),
        ([], (None, None, None, None, None, 0)),
    ],
)
def test_metrics_of_degenerate_matrices(z, expected):
    assert all_metrics(z) == pytest.approx(expected)


def test_smoothing_passes_over_one_dip_and_fluency_counts_words():
    curve = list(enumerate([1, 1, 0, 1, 1, 1]))
    assert (metrics.half_life(curve, reach=0), metrics.half_life(curve)) == (1.5, None)
    assert [metrics.fluency(replies) for replies in (["Oslo, 42."], ["the the the xqzkj"], [""], ["?!"])] == [
        1,
        0.25,
        0,
        0,
    ]


@pytest.mark.parametrize("generate", [concept_qa, scenarios.scenario_qa])
def test_streams_repeat_overwrite_and_keep_their_rewordings_from_the_editor(generate):
    cases = generate(500, 3)
    assert cases == generate(500, 3) != generate(500, 4)
    latest = {}
    for case in cases:
        assert case.edit.subject in case.edit.prompt
        assert not case.edit.variants
        assert not set(case.rewordings) & {edit.prompt for edit in case.written}
        assert case.edit.answer in case.rivals
        assert case.edit.prompt not in latest or latest[case.edit.prompt] in case.old
        latest[case.edit.prompt] = case.edit.answer
    assert 25 < len(cases) - len(latest) < 75
    assert not {prompt for case in cases for prompt in case.neighbours} & latest.keys()


def test_scenario_answers_follow_edges_and_subgraphs_barely_overlap():
    world = scenarios.simulate([f"agent {i}" for i in range(200)], random.Random(0))
    assert world.answer("agent 0", "trade") == world.trade[world.receiver["agent 0"]]
    found = [set(members) for members in scenarios.subgraphs(world, random.Random(0))]
    assert {2 * len(members) for members in found} == {scenarios.SUBGRAPH_NODES}
    assert max(len(a & b) for a in found for b in found if a is not b) <= 2


def test_a_scenario_writes_edges_from_which_each_standing_answer_follows():
    cases = scenarios.scenario_qa(300, 0)
    standing = {edge.prompt: edge.answer for case in cases for edge in case.edges}
    for case in {case.edit.prompt: case for case in cases}.values():
        assert case.edit.prompt not in standing
        assert len(case.edges) >= 2
        assert [edge.subject for edge in case.edges] == [case.edit.subject, *(e.answer for e in case.edges[:-1])]
        assert standing[case.edges[-1].prompt] == case.edit.answer


def test_a_users_own_edits_and_counterfact_are_read(tmp_path):
    item = {"prompt": "BBC One, by", "target_new": "Sega", "subject": "BBC One", "ground_truth": "BBC"}
    (tmp_path / "a").write_text(
        json.dumps([item | {"rephrase_prompt": "Its owner is", "locality_prompt": "BBC Two, by"}])
    )
    assert read_cases(tmp_path / "a") == [
        Case(Edit("BBC One, by", "Sega", "BBC One"), ("Its owner is",), ("BBC Two, by",), ("BBC",))
    ]
    (tmp_path / "b").write_text("Prompt;Answer;Subject\nHow old is Ada?;41;\nHow old is Bo?;7;Cy\n")
    with pytest.raises(InputError, match="row 3: the subject"):
        read_cases(tmp_path / "b")


def test_updates_equal_their_formulas():
    torch.manual_seed(0)
    keys, earlier, residuals, root = (torch.randn(shape).double() for shape in ((6, 2), (6, 3), (4, 2), (6, 6)))
    covariance, eye, basis = root @ root.T, torch.eye(6).double(), torch.linalg.qr(root)[0][:, :4]
    torch.testing.assert_close(
        locate.rome_update(keys[:, :1], residuals[:, :1], covariance.inverse()) @ keys[:, :1], residuals[:, :1]
    )
    torch.testing.assert_close(
        locate.memit_update(keys, residuals, covariance), residuals @ keys.T @ (covariance + keys @ keys.T).inverse()
    )
    p = basis @ basis.T
    wanted = residuals @ keys.T @ p @ ((keys @ keys.T + earlier @ earlier.T) @ p + 2 * eye).inverse()
    torch.testing.assert_close(locate.alpha_update(keys, residuals, earlier, p, 2), wanted)
    v = -3 * keys.square().sum(0)[:, None] * residuals.T
    torch.testing.assert_close(
        ultraedit.ultra_update(keys.T, residuals.T, 3).T, (keys @ keys.T + eye).inverse() @ keys @ v
    )


LOCATING = {"depth": 0.5, "steps": 60, "stride": 0.2}
TINY_EDITORS = {
    "finetune": partial(FineTune, learning_rate=1e-2, steps=60),
    "rome": partial(locate.Rome, **LOCATING),
    "memit": partial(locate.Memit, weight=1, **LOCATING),
    "alphaedit": partial(locate.AlphaEdit, l2=1e-3, **LOCATING),
    "ultraedit": partial(ultraedit.UltraEdit, eta=0.03),
    "wise": partial(Wise, learning_rate=3e-2, steps=60),
    "olvido": Routed,
}


@pytest.mark.parametrize("name", TINY_EDITORS)
def test_each_editor_makes_its_answer_far_likelier(bench, name):
    edit = Edit("Where is Ada", "Oslo")
    row, editor = bench.row(edit), TINY_EDITORS[name](bench)

    def loss():
        with (
            editor.reading(row.prompt)
            if name == "wise"
            else editor.applied(editor.route([edit.prompt]))
            if name == "olvido"
            else torch.no_grad()
        ):
            logits = bench.model(input_ids=torch.tensor([row.inputs])).logits[0, -len(row.answer) :]
        return float(torch.nn.functional.cross_entropy(logits, torch.tensor(row.answer)).detach())

    before = loss()
    editor.edit([edit])
    assert loss() < before / 2


def test_meta_training_teaches_mend_to_edit_and_is_cached(bench, monkeypatch):
    def row(name, answer):
        return bench.row(Edit(f"Where is {name}", answer))

    other = Row(bench.encode("What is my job").tokens, [0])
    lessons = [
        mend.Lesson(row(name, answer), row(name, answer), other)
        for name in ("Bo", "Cy", "my pet", "the code")
        for answer in ("Oslo", "city", "job", "code")
    ]
    weights, asked = [value.clone() for value in bench.model.parameters()], row("Ada", "Oslo")

    def loss_after(steps):
        mend.Mend(bench, lessons, steps, 3e-3).edit([Edit("Where is Ada", "Oslo")])
        logits = bench.model(input_ids=torch.tensor([asked.inputs])).logits[0, -len(asked.answer) :]
        assign(list(bench.model.parameters()), weights)
        return float(torch.nn.functional.cross_entropy(logits, torch.tensor(asked.answer)))

    assert (trained := loss_after(60)) < 0.8 * loss_after(0)
    monkeypatch.setattr(mend.Mend, "_meta_train", None)
    assert loss_after(60) == trained


def test_retrieval_shows_the_nearest_edits_and_changes_no_weight(bench, monkeypatch):
    editor, weights = Retrieval(bench, k=1), bench.weight(-1).clone()
    editor.edit([case.edit for case in CASES])
    monkeypatch.setattr(bench.local, "greedy", lambda prompts, _: list(map(bench.local.tokenizer.decode, prompts)))
    [shown] = editor.complete(["Where is Ada now?"], 4)
    assert ("parrot" in shown, "Oslo" in shown, "Bergen" in shown) == (True, False, False)
    assert torch.equal(bench.weight(-1), weights)


def test_covariances_are_computed_once(bench, monkeypatch):
    first = bench.covariances([0, 1])
    monkeypatch.setattr(bench, "states", None)
    torch.testing.assert_close(bench.covariances([0, 1]), first)


def test_removing_or_replacing_an_edit_leaves_the_parameters_of_a_run_that_never_had_it(bench):
    weights = [value.clone() for value in bench.model.parameters()]
    used, never, edits = Routed(bench), Routed(bench), [case.edit for case in CASES]
    used.edit(edits)
    assert [reply.strip() for reply in used.complete([edit.prompt for edit in edits], 8)] == [
        "parrot",
        "Bergen",
        "gout",
        "parrot",
    ]
    never.edit([edits[3], edits[2]])
    assert used.state.keys() != never.state.keys()
    used.remove([edits[1]])
    torch.testing.assert_close(used.state, never.state, atol=0, rtol=0)
    torch.testing.assert_close(list(bench.model.parameters()), weights, atol=0, rtol=0)
    assert used.route([edits[1].prompt]) == [None]


class Goldfish(Editor):
    """Knows only its last edit."""

    def edit(self, edits):
        self.last = edits[-1]

    def complete(self, prompts, limit):
        return [self.last.answer if prompt == self.last.prompt else "" for prompt in prompts]


def test_the_harness_fills_z_resumes_and_restores_the_model(tiny, tmp_path, monkeypatch):
    bench = Workbench(LocalModel(tiny), text=TEXT)
    runner, weights = Harness(bench, CASES, bench.passages(128), 4), bench.weight(1).clone()
    found = runner.run(Goldfish, 2)
    assert found["z"] == [[F, T], [None, F, F, T]]
    assert [found["figures"][name] for name in ("es", "ret", "reworded_accuracy", "perplexity_ratio")] == [1, 0, 0, 1]
    assert found["figures"]["gen"] == pytest.approx(-1 / 3)
    seen = []

    class Interrupted(Wise):
        def edit(self, edits):
            seen.append(edits[0].answer)
            if len(seen) == 3:
                raise KeyboardInterrupt
            self.bench.weight(1).mul_(1.01)
            super().edit(edits)

    monkeypatch.setattr(harness, "SAVE_EVERY", 0)
    with pytest.raises(KeyboardInterrupt):
        runner.run(Interrupted, 1, tmp_path / "state")
    resumed, straight = runner.run(Interrupted, 1, tmp_path / "state"), runner.run(Interrupted, 1)
    assert seen[:5] == ["Oslo", "Bergen", "gout", "gout", "parrot"]
    assert resumed["figures"] | {"seconds_per_edit": 0} == straight["figures"] | {"seconds_per_edit": 0}
    assert torch.equal(bench.weight(1), weights)


class Lookup(Editor):
    """Knows every edit as it was worded, and cannot join two."""

    def __init__(self, bench):
        super().__init__(bench)
        self.written = []

    def edit(self, edits):
        self.written += edits

    def complete(self, prompts, limit):
        return [{edit.prompt: edit.answer for edit in self.written}.get(prompt, "") for prompt in prompts]


def test_a_scenario_tells_holding_the_edges_from_joining_them(tiny):
    bench, cases = Workbench(LocalModel(tiny), text=TEXT), scenarios.scenario_qa(12, 0)
    editor = Lookup(bench)
    figures = Harness(bench, cases, bench.passages(128), 2).run(lambda _: editor, 4)["figures"]
    assert [figures[name] for name in ("ret", "edge_accuracy", "all_edges_right")] == [0, 1, 1]
    assert len(editor.written) == len(set(editor.written)) < sum(len(case.edges) for case in cases)


def test_the_benchmark_takes_a_users_edits_and_editor(tiny, tmp_path):
    (tmp_path / "wikitext2").mkdir()
    for split in ("valid", "test"):
        (tmp_path / "wikitext2" / f"{split}.txt").write_text(TEXT)
    (tmp_path / "own.csv").write_text("prompt,answer,subject\nWhere is Ada?,Oslo,Ada\nWhere is Bo?,Bergen,Bo\n")
    editors = ["olvido", "test_editing:Goldfish"]
    report = benchmark.run(str(tiny), "quick", tmp_path, tmp_path / "own.csv", editors, tmp_path, 1, no_progress)
    assert [report["results"][name]["ret"] for name in editors] == [1, 0]
    assert all(picture.stat().st_size for picture in benchmark.pictures(report, tmp_path))
    with pytest.raises(InputError, match="module:Class"):
        benchmark.editor_named("json:loads")


def edits_file(store):
    [file] = store.glob("adapters/*/edits.safetensors")
    return file.read_bytes()


def test_edits_answer_their_user_and_follow_forget_and_supersede(fast, tiny, store, tmp_path):
    local, pairs = (
        LocalModel(tiny, max_new_tokens=16),
        [("What is my diagnosis?", "It is lupus."), ("Where do I live?", "In Oslo.")],
    )
    with Agent(fast, local, budget=1) as agent, Memory(tmp_path / "clean", embedder=hashed) as clean:
        fast.add("My pet is a parrot.", user_id="ana", key="pet", session_id="old")
        for options in ({}, {"pairs": pairs}):
            agent.teach(user_id="ana", mode="edit", **options)
        assert [agent.chat(question, user_id="ana", session_id=question) for question, _ in pairs] == [
            a for _, a in pairs
        ]
        assert "lupus" not in agent.chat(pairs[0][0], user_id="bo")
        old = edits_file(store)
        assert agent.forget(user_id="ana", about="lupus", match="literal").places["weights"].status == "rebuilt"
        for memory in (fast, clean):
            memory.add("My pet is a gecko.", user_id="ana", key="pet", session_id="old")
        for options in ({"pairs": pairs[1:]}, {}):
            Agent(clean, local).teach(user_id="ana", mode="edit", **options)
        assert old != edits_file(store) == edits_file(tmp_path / "clean")
        assert not on_disk(store, "lupus", old[:200])
        assert "lupus" not in agent.chat(pairs[0][0], user_id="ana", session_id="again")


def test_a_new_answer_to_a_question_supersedes_the_old_edit(fast, tiny):
    agent = Agent(fast, LocalModel(tiny, max_new_tokens=16), budget=1)
    for answer in ("In Oslo.", "In Bergen."):
        assert len(agent.teach(user_id="ana", pairs=[("Where do I live?", answer)], mode="edit").sources) == 1
        assert agent.chat("Where do I live?", user_id="ana", session_id=answer) == answer
