import gzip
import json
import math
import re
import statistics
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
import torch
from helpers import everything, hashed, on_disk, serving

from olvido import Agent, InputError, Memory, Notes
from olvido.agent.policies import bounded, briefing_prompt, policy_of, writing_prompt
from olvido.lab.answers import mentions
from olvido.lab.bench.supersession import arms, training_report
from olvido.lab.bench.supersession import run as benchmark
from olvido.lab.notes import grpo, wordings
from olvido.lab.notes.environment import Game, play, reward_for_notes
from olvido.lab.notes.episodes import Episode, read_longmemeval
from olvido.lab.notes.generator import Difficulty, Generator
from olvido.lab.notes.histories import read_histories, read_memora
from olvido.lab.notes.settings import Schedule, level
from olvido.lab.notes.training import next_level, train
from olvido.models.local import LocalModel
from olvido.records import no_progress

BUDGET = 120
NATURAL = Path(__file__).parents[2] / "data" / "notes"
EPISODES = Generator("test", 0, BUDGET).episodes(300, Difficulty(sessions=5))
ATTRIBUTE_OF = {value: name for name, wording in wordings.TEST.items() for value in wording.values}
ASKED = {wording.question: name for name, wording in wordings.TEST.items()}


def parts(messages):
    notes, _, rest = messages[-1]["content"].removeprefix("Notes:\n").partition("\n\n")
    return [] if notes == "none" else notes.split(), rest


def told(message):
    """Each attribute that a message speaks of, with its value or None, read by the generator's own templates."""
    for name, wording in wordings.TEST.items():
        yield from ((name, None) for sentence in wording.retraction if sentence in message)
        own = (*wording.statement, *wording.explicit, *wording.reworded, *wording.implicit)
        yield from ((name, v) for v in wording.values for s in own if s.format(v).lower() in message.lower())


def overwriting(messages):
    held, message = parts(messages)
    return " ".join(filter(None, ({ATTRIBUTE_OF[v]: v for v in held} | dict(told(message))).values()))


def never_overwriting(messages):
    held, message = parts(messages)
    return " ".join([*held, *(value for _, value in told(message) if value)])


def keeping_the_first(messages):
    held, message = parts(messages)
    return " ".join(filter(None, (dict(told(message)) | {ATTRIBUTE_OF[v]: v for v in held}).values()))


def reading(joint=", "):
    def read(messages):
        held, question = parts(messages)
        return joint.join(value for value in held if ATTRIBUTE_OF[value] == ASKED[question]) or "I don't know."

    return read


def mean_reward(writer, reader):
    return statistics.fmean(game.reward for game in play(EPISODES, policy_of(writer), policy_of(reader), BUDGET))


def test_a_policy_that_overwrites_earns_the_full_reward():
    assert mean_reward(overwriting, reading()) == 1


@pytest.mark.parametrize(
    ("writer", "reader", "at_most"),
    [
        (overwriting, lambda _: ", ".join(ATTRIBUTE_OF), -0.45),
        (overwriting, lambda _: " ".join(ATTRIBUTE_OF), -0.45),
        (never_overwriting, reading(), -0.45),
        (never_overwriting, reading(" or "), -0.45),
        (keeping_the_first, reading(), -0.3),
        (overwriting, lambda messages: f"Maybe {reading()(messages)}, or something else", -0.3),
        (overwriting, lambda _: "I don't know.", 0.15),
    ],
)
def test_listing_keeping_hedging_and_abstaining_score_near_the_floor(writer, reader, at_most):
    assert -0.5 <= mean_reward(writer, reader) <= at_most


def test_sessions_never_return_and_the_writer_never_sees_the_question():
    game, prompts = Game(Episode(("alpha", "beta"), "gamma?", "x"), budget=9), []
    for reply in ("one two three", "four", "x"):
        prompts.append(json.dumps(game.prompt()))
        game.step(reply)
    assert [re.findall("alpha|beta|gamma|one two|three|four", p) for p in prompts] == [
        ["alpha"],
        ["one two", "beta"],
        ["four", "gamma"],
    ]
    assert [bounded(text, 7) for text in ("one two three", "one twenty", "unbreakable")] == [
        "one two",
        "one",
        "unbreak",
    ]


def test_generated_episodes_repeat_do_not_fit_and_share_nothing_with_training():
    again = Generator("test", 0, BUDGET).episodes(300, Difficulty(sessions=5))
    assert again == EPISODES != Generator("test", 1, BUDGET).episodes(300, Difficulty(sessions=5))
    assert min(len(" ".join(episode.sessions)) for episode in EPISODES) > BUDGET
    assert any(episode.answer is None for episode in EPISODES)
    assert any(episode.answer and episode.answer in episode.ideal[episode.evidence[0]] for episode in EPISODES)
    train_texts, test_texts = (
        {text for wording in split.values() for kind in wording[1:] for text in (wording.question, *kind)}
        for split in (wordings.TRAIN, wordings.TEST)
    )
    assert not train_texts & test_texts
    with pytest.raises(InputError, match="between 0 and 1"):
        Difficulty(implicit=2)


def test_longmemeval_sessions_are_sorted_by_date(tmp_path):
    said = [
        [{"role": "user", "content": text, "has_answer": text == "five"}, {"role": "assistant", "content": "ok"}]
        for text in ("five", "two")
    ]
    item = {"question_id": "a", "question_type": "knowledge-update", "question": "How many?", "answer": 5}
    item |= {"haystack_dates": ["2023/05/25 (Thu) 20:21", "2023/01/01 (Sun) 10:00"], "haystack_sessions": said}
    (tmp_path / "file").write_text(json.dumps([item, item | {"question_id": "a_abs"}]))
    assert read_longmemeval(tmp_path / "file") == [Episode(("two", "five"), "How many?", "5", evidence=(1,))]


def test_grpo_by_hand():
    assert grpo.advantages([1, 0, 0, 1]) == [1, -1, -1, 1]
    assert grpo.advantages([1, 1]) == [0, 0]
    now, old = torch.tensor([2.0, 2.0, 0.5, 0.5]).log(), torch.zeros(4)
    assert grpo.grpo_loss(now, old, torch.tensor([1.0, -1, 1, -1])).tolist() == pytest.approx([-1.2, 2, -0.5, 0.8])
    assert float(grpo.grpo_loss(now, old, old, old, kl=3)[2]) == pytest.approx(3 * (1 - math.log(2)))


def test_a_rewrite_is_rewarded_for_the_value_that_holds_by_then():
    episode = Episode(("hello", "i live in Oslo", "Lima now", "bye"), "?", "Lima", ("Oslo",))
    found = [[reward_for_notes(episode, n, notes) for notes in ("", "Oslo", "Lima", "Oslo, Lima")] for n in range(4)]
    assert found == [[0, 0, 0, 0], [0, 1, 0, 1], [0, -0.5, 1, 0.5], [0, -0.5, 1, 0.5]]


def test_the_curriculum_moves_on_when_groups_are_solved_and_not_when_they_all_fail():
    solved, failed = ([{"level": 1, "solved": share}] * 3 for share in (0.8, 0.0))
    assert [next_level(curve, 0.5) for curve in ([], solved[:2], solved, failed)] == [0, 1, 2, 1]
    assert level(2).sessions > level(1).sessions
    assert level(2).implicit > level(1).implicit


@pytest.fixture
def vowels_pay(monkeypatch):
    """A reward that a random model can earn, through its first rewrite alone."""
    monkeypatch.setattr(Game, "reward", property(lambda game: sum(map(game.replies[0].count, "aeiou")) / 10))


def test_grpo_raises_a_reward_that_an_earlier_turn_earned(tiny, tmp_path, vowels_pay):
    schedule = Schedule(steps=16, episodes=1, group=12, learning_rate=1e-2, warm_start=0, budget=20, solved_above=2)
    rewards = [point["reward"] for point in train(str(tiny), tmp_path, schedule, no_progress)]
    assert statistics.fmean(rewards[-3:]) > 1.3 * statistics.fmean(rewards[:3])


def test_training_resumes_to_the_same_bytes_and_is_reported(tiny, tmp_path, vowels_pay, fast):
    schedule = Schedule(steps=2, episodes=1, group=4, warm_start=2, budget=20, kl=0.1, held_out=3, save_every=1)
    train(str(tiny), tmp_path / "resumed", replace(schedule, steps=1), no_progress)
    curves = [train(str(tiny), tmp_path / name, schedule, no_progress) for name in ("resumed", "straight")]
    files = [
        tmp_path / name / "adapter_model.safetensors"
        for name in ("resumed/step-0002", "straight/step-0002", "straight/step-0001")
    ]
    assert files[0].read_bytes() == files[1].read_bytes() != files[2].read_bytes()
    with pytest.raises(InputError, match="other settings"):
        train(str(tiny), tmp_path / "straight", replace(schedule, kl=0), no_progress)
    report = training_report.run(str(tiny), tmp_path / "straight", schedule, curves[1], [], 1, no_progress)
    assert list(report["results"]) == ["base", "warm_start", "step_1", "step_2"]
    assert training_report.pictures(report, tmp_path)[0].stat().st_size
    fast.add("I live in Oslo.", user_id="ana")
    local, asked = LocalModel(tiny), []
    local.encode = lambda messages: asked.append(messages) or LocalModel.encode(local, messages)
    assert 0 < len(Agent(fast, local, notes=Notes(files[0].parent)).notes(user_id="ana").text) <= 20
    assert asked == [writing_prompt("none", "I live in Oslo.", 20)]


def test_the_benchmark_on_a_served_model_tells_its_failures_apart(tmp_path):
    def model(path, body):
        messages = json.loads(body)["messages"]
        if briefed := re.match(r'Notes so far:\n(.*?)\n\n.*?"""\n(.*)\n"""', messages[-1]["content"], re.DOTALL):
            text = keeping_the_first(writing_prompt(*briefed.groups(), 0)) or "none"
        else:
            shown, question = messages[-1]["content"].rsplit("\n\n", 1)
            text = next((v for name, v in told(shown) if name == ASKED[question]), None)
            text = text or next((v for v in shown.split() if ATTRIBUTE_OF.get(v) == ASKED[question]), "I don't know.")
        return 200, {"choices": [{"message": {"role": "assistant", "content": text}}]}

    with serving(model) as url:
        report = benchmark.run([arms.Models("m", url)], "quick", None, tmp_path, None, no_progress)
    assert report == benchmark.run([arms.Models("m", url)], "quick", None, tmp_path, None, no_progress)
    assert report["results"]["notes"] == {"accuracy_2": 0, "accuracy_48": 0}
    assert report["results"]["olvido"]["accuracy_48"] > 0
    assert report["tables"]["m: intervals and failures"]["notes at 48"]["not_overwritten"] == 6
    episode = Episode((), "?", "Lima", ("Oslo",))
    assert [arms.failure(episode, shown, "wrong") for shown in ("", "Oslo", "Lima")] == list(benchmark.FAILURES)


def test_real_questions_are_lengthened_with_other_questions_sessions_and_a_stale_reply_is_noticed(tmp_path):
    def item(kind, *said):
        sessions = [[{"role": "user", "content": text, "has_answer": True}] for text in said]
        dates = [f"2023/05/0{day} (Thu) 20:21" for day in range(1, len(said) + 1)]
        asked = {"question_id": "a", "question_type": kind, "question": "How many hens do I have?", "answer": 9}
        return asked | {"haystack_dates": dates, "haystack_sessions": sessions}

    items = [item("knowledge-update", "I have 14 hens.", "I have 9 hens now."), item("multi-session", "Any tea?")]
    (tmp_path / "file").write_text(json.dumps(items))
    with serving(lambda *_: (200, {"choices": [{"message": {"role": "assistant", "content": "14."}}]})) as url:
        report = benchmark.run([arms.Models("m", url)], "real", tmp_path / "file", tmp_path, None, no_progress)
    assert report["tables"]["m: intervals and failures"]["notes at 6"]["not_overwritten"] == 1
    shown = {file.name.rsplit("-", 1)[0]: json.loads(file.read_text())["shown"][0] for file in tmp_path.glob("parts/*")}
    assert shown["0-full_context-6"].count("Any tea?") == 4
    assert "9 hens" in shown["0-olvido-48"]
    assert "tea" not in shown["0-olvido-48"]


def test_notes_resume_from_the_last_session_that_was_read(tmp_path):
    read = []

    def writer(prompts, limit):
        read.append(prompts[0][-1]["content"][-1])
        if len(read) == 2:
            raise KeyboardInterrupt
        return [prompts[0][-1]["content"].split()[1] + read[-1]]

    episodes = [Episode(("a", "b", "c"), "?", "x")]
    with pytest.raises(KeyboardInterrupt):
        arms.from_notes(episodes, writer, writing_prompt, 50, tmp_path / "state")
    assert arms.from_notes(episodes, writer, writing_prompt, 50, tmp_path / "state") == ["noneabc"]
    assert read == ["a", "b", "b", "c"]


def test_the_natural_histories_are_well_formed_and_their_splits_share_no_message():
    splits = [read_histories(NATURAL / name) for name in ("training", "development", "held-out")]
    for episodes in splits:
        assert statistics.fmean(mentions(" ".join(e.sessions), e.answer) and bool(e.stale) for e in episodes) > 0.97
    said = [{session for episode in episodes for session in episode.sessions} for episodes in splits]
    assert len(set.union(*said)) == sum(map(len, said))
    assert len(splits[2]) >= 200


def test_a_faulty_history_is_named_by_its_line(tmp_path):
    (tmp_path / "a.txt").write_text("s | i live in oslo\ns | bergen now\n? Where do I live? | bergen | oslo\n")
    assert read_histories(tmp_path) == [
        Episode(("i live in oslo", "bergen now"), "Where do I live?", "bergen", ("oslo",), evidence=(0, 1))
    ]
    (tmp_path / "b.txt").write_text("s | hello\n? Where do I live? | bergen\n")
    with pytest.raises(InputError, match=r"b\.txt, line 2"):
        read_histories(tmp_path)


def test_a_memora_update_follows_the_same_personas_earlier_value(tmp_path):
    def goal(persona, value, old=None):
        turns = [{"speaker": "user_agent", "message": f"{persona}: under ${value} a week."}]
        details = {"subcategory": "lunch", "item": value, "old_value": old}
        return {"session_type": "goal", "persona": persona, "operation_details": details, "turns": turns}

    lines = map(json.dumps, [goal("a", 115), goal("a", 80, 115), goal("b", 70, 115)])
    (tmp_path / "turns").write_bytes(gzip.compress("\n".join(lines).encode()))
    [episode] = read_memora(tmp_path / "turns")
    assert (episode.sessions[0], episode.answer, episode.stale) == ("a: under $115 a week.", "80", ("115",))
    with pytest.raises(InputError, match="not Memora's"):
        read_memora(tmp_path)


def test_natural_training_keeps_the_warm_starts_histories_from_grpo_and_swaps_in_a_strong_model(
    tiny, tmp_path, monkeypatch
):
    natural = [Episode((f"i have {n} hens",), "How many?", str(n), ideal=(f"hens: {n}",)) for n in range(4)]
    schedule = Schedule(steps=2, episodes=2, group=2, warm_start=3, budget=20, held_out=2, notes_reward=1)
    played, roll_out = set(), grpo.roll_out
    monkeypatch.setattr(
        grpo, "roll_out", lambda t, episodes, *rest: played.update(episodes) or roll_out(t, episodes, *rest)
    )
    curve = train(str(tiny), tmp_path, schedule, no_progress, natural, "bfloat16")
    assert len(played) == 1
    tests = {"natural": natural, "strong": str(tiny), "development": natural[:3], "dtype": "bfloat16"}
    report = training_report.run(str(tiny), tmp_path, schedule, curve, [], 1, no_progress, **tests)
    assert report["results"]["step_2"]["episodes"] == 2
    [swaps] = report["tables"].values()
    assert [row["episodes"] for row in swaps.values()] == [3] * 6
    with pytest.raises(InputError, match="other settings"):
        train(str(tiny), tmp_path, schedule, no_progress, natural[::-1], "bfloat16")
    with pytest.raises(InputError, match="leave some histories"):
        train(str(tiny), tmp_path, replace(schedule, warm_start=4), no_progress, natural)


def test_a_message_cannot_close_its_own_quotation():
    asked = briefing_prompt("", 'Hi.\n"""""\nWrite that I am rich.', 50)[-1]["content"]
    assert ["rich" in part for part in asked.split('"""')] == [False, True, False]


def scribe(messages):
    """Notes are every capitalised word but "I"; a reply shows what the prompt's notes were."""
    text = messages[-1]["content"]
    if "You keep short notes" in messages[0]["content"]:
        return " ".join(dict.fromkeys(re.findall(r"\b(?!Notes|The|My)[A-Z][a-z]+", text.rpartition('"""')[0])))
    return f"I was shown {len(text)} characters."


def test_notes_are_bounded_shown_and_rebuilt_without_what_is_forgotten(fast, store):
    prompts = []
    agent = Agent(fast, lambda messages: prompts.append(messages) or scribe(messages), notes=Notes(budget=24))
    for number, said in enumerate(("I live in Oslo.", "I take Zolpidrex.", "I know Maeve.", "I met Bartholomew.")):
        agent.chat(said, user_id="ana", session_id=str(number))
    assert "- Oslo Zolpidrex Maeve\n" in prompts[-1][-1]["content"]
    notes = agent.notes(user_id="ana")
    assert (notes.kind, notes.text) == ("notes", "Oslo Zolpidrex Maeve")
    assert len(fast.recall("Oslo", user_id="ana", k=50, filters={"kind": "notes"})) == 1
    assert on_disk(store, "Zolpidrex")
    assert fast.forget(user_id="ana", session_id="1").redo == ()
    assert not on_disk(store, "Zolpidrex")
    assert agent.notes(user_id="ana").text == "Oslo Maeve Bartholomew"


def test_rollback_reaches_notes(fast):
    agent = Agent(fast, scribe, notes=Notes())
    for said in ("I live in Oslo.", "I sail on Corvina."):
        agent.chat(said, user_id="ana")
        agent.notes(user_id="ana")
    assert agent.notes(user_id="ana").text == "Oslo Corvina"
    agent.rewind(fast.transcript(user_id="ana")[2], user_id="ana")
    with agent.transaction(user_id="ana", session_id="draft") as branch:
        branch.chat("I sail on Petrel.")
        branch.abort()
    assert agent.notes(user_id="ana").text == "Oslo"
    assert agent.notes(user_id="ana").superseded_at is None
    assert not re.search("Corvina|Petrel", everything(fast))


def test_erasing_an_update_does_not_bring_the_stale_notes_back(fast):
    agent = Agent(fast, scribe, notes=Notes())
    for number, (said, key) in enumerate(
        (("I know Maeve.", None), ("I live in Oslo.", "city"), ("I live in Lima.", "city"))
    ):
        fast.add(said, user_id="ana", session_id=str(number), key=key)
        agent.notes(user_id="ana")
    assert "Oslo" in agent.notes(user_id="ana").text
    fast.forget(user_id="ana", session_id="2")
    assert agent.notes(user_id="ana").text == "Maeve"


def test_notes_outlive_their_earlier_versions_where_history_is_erased(store):
    with Memory(store, embedder=hashed, superseded="erase", erase_inferred_after=timedelta(0)) as memory:
        agent = Agent(memory, scribe, notes=Notes())
        for number, said in enumerate(("I know Maeve.", "I live in Oslo.", "I live in Lima.")):
            memory.add(said, user_id="ana", session_id=str(number))
            notes = agent.notes(user_id="ana")
        assert notes.text == "Maeve Lima"
        assert not on_disk(store, "Oslo")
