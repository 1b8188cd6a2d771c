"""`olvido bench speed --preset chat`: the default path on real histories, beside the peers and the first release."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from olvido.lab.bench.parts import Part, data_file, run_parts
from olvido.lab.bench.report import Report, Results, make_report
from olvido.lab.bench.speed import growth
from olvido.lab.bench.speed.arms import quiet_environment
from olvido.lab.bench.speed.children import figures_of, of_either
from olvido.lab.bench.speed.run import installed_peers
from olvido.memory.files import formats
from olvido.records import Progress

HISTORIES = "longmemeval/longmemeval_s_5.json"
QUESTIONS, ROUNDS = 200, 3
LARGE_MB, NEIGHBOUR_MB = (20, 200), 5


class _Scratch:
    """A folder with the first history as one file, and all of them as another."""

    def __init__(self, data: Path, folder: str, python: str) -> None:
        self._folder, self._python, self._environment = Path(folder), python, quiet_environment(Path(folder))
        found = formats.read(data / HISTORIES, formats.ImportOptions())
        rows = [row for row in found if isinstance(row, formats.Row) and row.text]
        self.one, self.all = str(self._folder / "one.jsonl"), str(self._folder / "all.jsonl")
        for file, chosen in ((self.one, [row for row in rows if row.user_id == rows[0].user_id]), (self.all, rows)):
            fields = (
                {"role": r.role, "content": r.text, "session_id": r.session_id, "at": (r.at or 0) // 10**6}
                for r in chosen
            )
            Path(file).write_text("".join(json.dumps(each) + "\n" for each in fields), encoding="utf-8")
        asked = json.loads(data_file(data, "longmemeval/evidence_turns.json").read_bytes())
        self.questions = [case["question"] for case in asked[:QUESTIONS]]

    def fresh(self) -> str:
        return tempfile.mkdtemp(dir=self._folder)

    def phase(self, *call: Any) -> dict[str, float]:
        return figures_of([self._python, "-m", "olvido.lab.bench.speed.chat_phases"], list(call), self._environment)

    def importing(self, release: Path | None) -> Results:
        return {
            f"{name}{'' if infer else ', infer=False'}": of_either(
                code, ["importing", self.fresh(), self.one, infer], self._environment
            )
            for name, code in {"olvido": None, **({"release": release} if release else {})}.items()
            for infer in (True, False)
        } | {"the embedder, on whole messages": {"cpu_s": self.phase("embedder", self.one, self.questions)["cpu_s"]}}

    def peers(self, arms: list[str], which: str) -> Results:
        file, folders = getattr(self, which), {arm: self.fresh() for arm in arms}
        found = {arm: self.phase("adding", arm, folders[arm], file) for arm in arms}
        rounds = [
            {arm: self.phase("recalling", arm, folders[arm], self.questions) for arm in arms} for _ in range(ROUNDS)
        ]
        for arm in arms:
            found[arm] |= {name: median(each[arm][name] for each in rounds) for name in rounds[0][arm]}
        return found | {"the embedder alone": self.phase("embedder", file, self.questions)}

    def default_path(self) -> Results:
        return {"olvido": self.phase("default_path", self.fresh(), self.one, self.questions)}

    def large(self) -> Results:
        return {f"{size} MB": self.phase("large_import", self.fresh(), self.all, size) for size in LARGE_MB}

    def neighbour(self) -> Results:
        found: Results = {}
        for name, value in self.phase("neighbour", self.fresh(), self.all, self.questions, NEIGHBOUR_MB).items():
            found.setdefault(name.split()[0], {})[name.split()[1]] = value
        return found

    def growth(self) -> Results:
        found = {}
        for name, (_, size) in growth.CASES.items():
            small, large = (self.phase("grown", self.fresh(), self.one, name, n) for n in (size, 10 * size))
            found[name] = {"size": size, **small} | {f"{key}_at_ten_times": value for key, value in large.items()}
        return found


def _measure(data: Path, out: Path | None, python: str, method: str, *arguments: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="olvido-speed-", dir=out) as folder:
        return {"table": getattr(_Scratch(data, folder, python), method)(*arguments)}


def run(data: Path | None, release: Path | None, out: Path | None, progress: Progress) -> Report:
    folder, (python, peers, notes) = data_file(data, HISTORIES).parents[1], installed_peers()
    part = partial(Part, _measure, alone=True)
    arms, own = ["olvido", *peers], (folder, out, sys.executable)
    parts = {
        "default": part((*own, "default_path")),
        "Importing one history": part((*own, "importing", release)),
        "One history, with infer=False": part((folder, out, python, "peers", arms, "one")),
        "Five histories of one user, with infer=False": part((folder, out, python, "peers", arms, "all")),
        "Another user, during a job": part((*own, "neighbour")),
        "At ten times the size": part((*own, "growth")),
        "Large imports": part((*own, "large")),
    }
    tables = {name: found["table"] for name, found in run_parts(parts, out, 1, progress).items()}
    notes += ["The release was left out. Give --release, a checkout of it."] * (not release)
    return make_report("speed", {"preset": "chat", "peers": peers}, tables.pop("default"), tables=tables, notes=notes)
