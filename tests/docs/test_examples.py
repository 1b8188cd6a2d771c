import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from served import Upstream, olvido_serve

EXAMPLES = Path(__file__).parents[2] / "examples"
NEED_A_SERVER = ("rest.py", "proxy.py")


def printed(name, folder, **environment):
    command = [sys.executable, EXAMPLES / name, "model"]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def promised(name):
    return re.findall(r"print\(.*  # (.*)", (EXAMPLES / name).read_text())


@pytest.mark.stacks
@pytest.mark.parametrize("name", sorted({path.name for path in EXAMPLES.glob("*.py")} - set(NEED_A_SERVER)))
def test_an_example_prints_what_its_comments_say(name, tmp_path):
    assert printed(name, tmp_path, OLVIDO_STORE=str(tmp_path / "store")) == promised(name) != []


@pytest.mark.stacks
def test_the_examples_that_need_a_server(tmp_path):
    upstream = Upstream()
    upstream.answer = lambda request: "Bees." if ") I keep bees." in request["messages"][0]["content"] else "Noted."
    with upstream.running() as url, olvido_serve(tmp_path, "--upstream", url) as server:
        found = [printed(name, tmp_path, OLVIDO_URL=server.url, OLVIDO_TOKEN=server.token) for name in NEED_A_SERVER]
    assert found == [promised("rest.py"), ["Noted.", "Bees."]]
