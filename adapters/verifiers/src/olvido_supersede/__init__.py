"""Olvido's bounded-notes environment as a verifiers taskset. The game, the data and the reward are Olvido's own."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import openai
import verifiers.v1 as vf
from verifiers.v1.runtimes import ProgramResult, SubprocessConfig

from olvido.agent.policies import DEFAULT_BUDGET
from olvido.lab.answers import VERDICTS
from olvido.lab.notes.environment import Game
from olvido.lab.notes.episodes import Episode, read_longmemeval
from olvido.lab.notes.generator import Difficulty, Generator

__all__ = ["OneCall", "SupersedeEnv", "SupersedeTaskset"]


class SupersedeConfig(vf.TasksetConfig):
    split: Literal["train", "test"] = "train"
    seed: int = 0
    count: int = 200
    budget: int = DEFAULT_BUDGET
    difficulty: Difficulty = Difficulty(sessions=6)
    longmemeval: Path | None = None
    """A LongMemEval file, whose knowledge-update questions take the place of generated episodes."""


class SupersedeData(vf.TaskData):
    episode: dict[str, Any]
    budget: int


class SupersedeTask(vf.Task[SupersedeData, vf.State, vf.TaskConfig]):
    pass


class SupersedeTaskset(vf.Taskset[SupersedeTask, SupersedeConfig]):
    def load(self) -> Iterator[SupersedeTask]:
        config = self.config
        episodes = (
            read_longmemeval(config.longmemeval)
            if config.longmemeval
            else Generator(config.split, config.seed, config.budget).episodes(config.count, config.difficulty)
        )
        for number, episode in enumerate(episodes):
            data = SupersedeData(name=f"episode-{number}", prompt=None, episode=asdict(episode), budget=config.budget)
            yield SupersedeTask(data, config.task)


class OneCall(vf.Harness[vf.HarnessConfig]):
    """One completion, asked from this process, so that no sandbox is needed and no program is installed."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, mcp_urls: Any, data: vf.TaskData
    ) -> ProgramResult:
        system, prompt = self.resolve_prompt(data)
        async with openai.AsyncOpenAI(base_url=endpoint, api_key=secret) as client:
            messages: Any = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
            await client.chat.completions.create(model=ctx.model, messages=messages)
        return ProgramResult(exit_code=0, stdout="", stderr="")


class SupersedeEnvConfig(vf.EnvConfig):
    # verifiers' own default is a hosted sandbox.
    policy: vf.AgentConfig = vf.AgentConfig(runtime=SubprocessConfig())


class SupersedeEnv(vf.Env[SupersedeEnvConfig]):
    """Each turn is a run of its own, so that no session is ever seen twice. All share the episode's reward."""

    async def run(self, task: SupersedeTask, agents: Any) -> None:
        game, traces = Game(Episode(**task.data.episode), task.data.budget), []
        while not game.over:
            system, user = (message["content"] for message in game.prompt())
            trace = await agents.policy.run(vf.Task(vf.TaskData(prompt=user, system_prompt=system)))
            if not trace.ok:
                raise RuntimeError("A turn failed, so the episode has no reward.")
            game.step(trace.last_reply)
            traces.append(trace)
        for trace in traces:
            trace.record_reward("current_value", game.reward)
            trace.record_metrics({verdict: game.verdict == verdict for verdict in VERDICTS})
