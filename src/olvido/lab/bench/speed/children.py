"""Each measurement is a process of its own, so that none inherits another's caches or peak of memory."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from olvido.errors import InputError, OlvidoError


def figures_of(command: list[str], call: list[Any], environment: dict[str, str]) -> dict[str, float]:
    """The child reads `call` as JSON, and prints its figures as its last line."""
    if command[0] != sys.executable:
        standard = {sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED")}
        environment = environment | {"PYTHONPATH": ":".join(path for path in sys.path if path and path not in standard)}
    child = subprocess.run(command, input=json.dumps(call), env=environment, capture_output=True, text=True)
    if child.returncode:
        raise OlvidoError(f"The {call[0]} phase failed: {child.stderr.strip()[-1000:]}")
    return dict(json.loads(child.stdout.splitlines()[-1]))


def of_either(release: Path | None, call: list[Any], environment: dict[str, str]) -> dict[str, float]:
    """A function of `either.py`, on the checkout of an earlier release or else on this code."""
    if release and not (release / "src/olvido").is_dir():
        raise InputError("--release must be a checkout of Olvido, with src/olvido in it.")
    command = [sys.executable, "-P", str(Path(__file__).with_name("either.py"))]
    return figures_of(command, call, environment | ({"PYTHONPATH": str(release.resolve() / "src")} if release else {}))
