"""`olvido train-notes`: an optional warm start, then GRPO on a curriculum, with its adapter kept every few steps."""

import hashlib
import json
import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from olvido.agent.policies import writing_prompt
from olvido.errors import InputError
from olvido.lab.notes import grpo
from olvido.lab.notes.environment import reading_prompt
from olvido.lab.notes.episodes import Episode
from olvido.lab.notes.generator import Generator
from olvido.lab.notes.settings import MAX_LEVEL, PLAIN, Schedule, level
from olvido.lab.products import quick_products
from olvido.models.local import LocalModel
from olvido.records import Progress
from olvido.store.files import write_private
from olvido.weights.forward import Row
from olvido.weights.settings import Tuning
from olvido.weights.trainer import FileCheckpoint, assign, per_token, snapshot
from olvido.weights.training import Trainee, training

WARM_RATE = 1e-3
LOOK_BACK = 3


def step_folder(out: Path, step: int) -> Path:
    """Step 0 is where GRPO started: the warm start, or else the base model."""
    return out / f"step-{step:04}"


def _keep(trainee: Trainee, folder: Path, schedule: Schedule) -> None:
    folder.mkdir(exist_ok=True)
    for name, content in ({"notes.json": json.dumps({"budget": schedule.budget}).encode()} | trainee.files()).items():
        write_private(folder / name, content)


def _demonstration(local: LocalModel, episode: Episode, budget: int) -> list[Row]:
    before = zip(("", *episode.ideal), episode.sessions, strict=False)
    prompts = [writing_prompt(notes, session, budget) for notes, session in before]
    prompts.append(reading_prompt(episode.ideal[-1], episode.question))
    turns = zip(prompts, [*episode.ideal, episode.answer or "I don't know."], strict=True)
    return [Row(local.encode(prompt), local.encode_reply(reply)) for prompt, reply in turns]


def _shares(natural: Sequence[Episode], schedule: Schedule) -> tuple[list[Episode], list[Episode]]:
    """Natural episodes for the warm start, and the other histories' for GRPO, in the order of their use."""
    generator = random.Random(schedule.seed)
    noted = list(dict.fromkeys(episode.sessions for episode in natural if episode.ideal))
    if len(noted) < schedule.warm_start or len({episode.sessions for episode in natural}) == schedule.warm_start:
        raise InputError(f"--warm-start must leave some histories for GRPO, and {len(noted)} have notes to learn from.")
    shown = set(generator.sample(noted, schedule.warm_start))
    rest = [episode for episode in natural if episode.sessions not in shown]
    return [episode for episode in natural if episode.sessions in shown], generator.sample(rest, len(rest))


def _warm_start(trainee: Trainee, episodes: Sequence[Episode], schedule: Schedule) -> None:
    every = (row for episode in episodes for row in _demonstration(trainee.local, episode, schedule.budget))
    # A history with several questions has its notes once.
    rows = list({(tuple(row.prompt), tuple(row.answer)): row for row in every}.values())
    trainer = trainee.trainer(WARM_RATE)
    random.Random(schedule.seed).shuffle(rows)
    for start in range(0, len(rows), trainee.tuning.batch_size):
        trainer.step(per_token(rows[start : start + trainee.tuning.batch_size]))


def _reserve(out: Path, model: str, schedule: Schedule, natural: Sequence[Episode], dtype: str | None) -> None:
    """A run may be given more steps, or tested on more episodes. Any other change makes it another run."""
    settings = {"model": model, **asdict(schedule), "steps": None, "held_out": None}
    if not schedule.notes_reward:
        # Runs that an earlier release began have no such setting.
        del settings["notes_reward"]
    settings |= {"natural": hashlib.sha256(repr(natural).encode()).hexdigest()} if natural else {}
    settings |= {"dtype": dtype} if dtype else {}
    try:
        out.mkdir(parents=True, exist_ok=True)
        if not any(out.iterdir()):
            write_private(out / "settings.json", json.dumps(settings).encode())
        same = (out / "settings.json").is_file() and json.loads((out / "settings.json").read_bytes()) == settings
    except OSError as error:
        raise InputError(f"{out} cannot be used as a folder ({error.strerror}).") from None
    if not same:
        raise InputError(f"{out} holds other files, or a run with other settings. Choose a new folder.")


def next_level(curve: list[dict[str, float]], solved_above: float) -> int:
    """Advantages also vanish when every try fails, but a harder level would not help with that."""
    now = int(curve[-1]["level"]) if curve else 0
    recent = [point["solved"] for point in curve[-LOOK_BACK:] if point["level"] == now]
    return min(MAX_LEVEL, now + (len(recent) == LOOK_BACK and statistics.fmean(recent) > solved_above))


@quick_products()
def train(
    model: str,
    out: Path,
    schedule: Schedule,
    progress: Progress,
    natural: Sequence[Episode] = (),
    dtype: str | None = None,
) -> list[dict[str, float]]:
    """Returns the learning curve. Calling it again resumes, to the same bytes on the same machine and threads.

    `natural` episodes take the place of the generated ones and their curriculum.
    """
    if natural:
        shown, played = _shares(natural, schedule)
    else:
        generator = Generator("train", f"warm {schedule.seed}", schedule.budget)
        shown, played = generator.episodes(schedule.warm_start, PLAIN), []
    local, tuning = LocalModel(model, dtype=dtype, thinking=False), Tuning(rank=schedule.rank, layers=schedule.layers)
    _reserve(out, model, schedule, natural, dtype)
    if not (step_folder(out, 0) / "adapter_model.safetensors").is_file():
        with training(local, tuning) as trainee:
            _warm_start(trainee, shown, schedule)
            _keep(trainee, step_folder(out, 0), schedule)
    with training(local, tuning, step_folder(out, 0)) as trainee:
        start = snapshot(trainee.parameters)
        trainer = trainee.trainer(schedule.learning_rate, FileCheckpoint(out / "checkpoint.safetensors"))
        curve: list[dict[str, Any]] = trainer.notes.setdefault("curve", [])
        for step in trainer.rounds(schedule.steps, "Training", progress):
            began, seed = time.monotonic(), f"{schedule.seed} {step}"
            number = 0 if played else next_level(curve, schedule.solved_above)
            if played:
                episodes = [played[(step * schedule.episodes + i) % len(played)] for i in range(schedule.episodes)]
            else:
                episodes = Generator("train", seed, schedule.budget).episodes(schedule.episodes, level(number))
            sampler = torch.Generator().manual_seed(random.Random(seed).getrandbits(63))
            rewards, turns = grpo.roll_out(
                trainee, episodes, schedule.group, schedule.budget, sampler, schedule.notes_reward
            )
            if schedule.kl:
                _note_references(trainee, turns, start)
            grpo.update(trainee, trainer, turns, schedule.updates, schedule.kl, random.Random(seed))
            figures = {
                "reward": statistics.fmean(map(statistics.fmean, rewards)),
                "solved": statistics.fmean(min(group) == 1 for group in rewards),
                "with_advantage": statistics.fmean(len(set(group)) > 1 for group in rewards),
            }
            curve.append({"step": step + 1, "level": number, **figures, "seconds": round(time.monotonic() - began, 1)})
            write_private(out / "curve.json", json.dumps(curve).encode())
            if (step + 1) % schedule.save_every == 0 or step + 1 == schedule.steps:
                _keep(trainee, step_folder(out, step + 1), schedule)
        trainer.save()
    return curve


def _note_references(trainee: Trainee, turns: list[grpo.Turn], start: list[torch.Tensor]) -> None:
    now = snapshot(trainee.parameters)
    assign(trainee.parameters, start)
    for turn, losses in zip(turns, trainee.row_nll(turns), strict=True):
        turn.reference = -losses
    assign(trainee.parameters, now)
