import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import serving

from olvido.lab.notes.generator import Difficulty, Generator

EPISODES = Generator("train", 0, 300).episodes(1, Difficulty(sessions=6))


@pytest.mark.parametrize(
    ("answer", "reward"), [(EPISODES[0].answer or "I don't know.", 1), (EPISODES[0].stale[0], -0.5)]
)
def test_vf_eval_plays_the_game_against_a_loopback_model(tmp_path, answer, reward):
    [episode], asked = EPISODES, []

    def model(path, body):
        asked.append(json.loads(body)["messages"][-1]["content"])
        text = answer if episode.question in asked[-1] else f"note {len(asked)}"
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        return 200, {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "model": "m",
            "choices": [choice],
            "usage": usage,
        }

    with serving(model) as url:
        command = [Path(sys.executable).with_name("vf-eval"), "olvido-supersede", "--no-push", "--no-rich", "-n", "1"]
        command += ["--model", "m", "--client.base-url", url, "--client.api-key-var", "LOCAL_KEY", "-o", tmp_path]
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LOCAL_KEY": "none", "HF_HUB_OFFLINE": "1"}
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    assert [[session in prompt for session in episode.sessions] for prompt in asked] == [
        [turn == number for number in range(6)] for turn in range(7)
    ]
    assert "note 6" in asked[-1]
    [saved] = tmp_path.glob("*/traces.jsonl")
    assert [trace["rewards"]["current_value"]["score"] for trace in json.loads(saved.read_text())["traces"]] == [
        reward
    ] * 7
