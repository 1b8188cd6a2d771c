"""The sequential experiment: edit in rounds, and after each ask every question so far, by free generation."""

import json
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save

from olvido.lab.answers import Verdict, judge
from olvido.lab.bench.editing import metrics
from olvido.lab.bench.editing.cases import Case
from olvido.store.files import write_private
from olvido.weights.editing.editor import Editor
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.workbench import Workbench
from olvido.weights.forward import Row
from olvido.weights.trainer import assign, nll, snapshot

MakeEditor = Callable[[Workbench], Editor]
SPARE_TOKENS = 2
SAVE_EVERY = 30.0


class _Untouched(Editor):
    def edit(self, edits: Sequence[Any]) -> None:
        """Leaves the model as it is."""


class Harness:
    """One stream of edits. `passages` are for perplexity, and `probed` bounds the rewordings and neighbours asked."""

    def __init__(self, bench: Workbench, cases: Sequence[Case], passages: Sequence[list[int]], probed: int) -> None:
        self._bench, self._cases, self._passages = bench, cases, passages
        bench.model.requires_grad_(False)
        self._parameters = dict(bench.model.named_parameters())
        self._original = snapshot(list(self._parameters.values()))
        self._limit = max(len(bench.answer(e.answer)) for case in cases for e in (case.edit, *case.edges))
        self._limit += SPARE_TOKENS
        live = list({case.edit.prompt: case for case in cases}.values())
        self._probed = live[:: math.ceil(len(live) / probed)]
        edited = {prompt for case in cases for prompt in (case.edit.prompt, *case.edit.variants, *case.rewordings)}
        edited |= {edge.prompt for case in cases for edge in case.edges}
        self._neighbours = [(i, p) for case in self._probed for i, p in enumerate(case.neighbours) if p not in edited]
        self._before: tuple[list[str], float] | None = None

    def _replies(self, editor: Editor, prompts: Sequence[str]) -> list[str]:
        return [reply.split("\n")[0].strip() for reply in editor.complete(prompts, self._limit)] if prompts else []

    def _verdicts(self, editor: Editor, asked: Sequence[tuple[str, Case]]) -> tuple[list[Verdict], list[str]]:
        replies = self._replies(editor, [prompt for prompt, _ in asked])
        cases = (case for _, case in asked)
        return [judge(r, c.edit.answer, c.old, c.rivals) for r, c in zip(replies, cases, strict=True)], replies

    def _surroundings(self, editor: Editor) -> tuple[list[str], float]:
        """The neighbours' answers, and the mean loss on general text."""
        losses = []
        for passage in self._passages:
            rows, logits = [Row(passage[:1], passage[1:])], self._bench.logits(0)
            with editor.reading(passage), torch.no_grad():
                losses.append(float(nll(logits(rows), rows).mean().nan_to_num(torch.inf)))
        return self._replies(editor, [prompt for _, prompt in self._neighbours]), fmean(losses)

    @staticmethod
    def _edge(edge: Edit) -> tuple[str, Case]:
        return edge.prompt, Case(edge)

    def _written(self, start: int, end: int) -> list[Edit]:
        """What these cases write, less any edge that stands already."""
        standing = {edge.prompt: edge for case in self._cases[:start] for edge in case.edges}
        edits = []
        for case in self._cases[start:end]:
            edits += [edit for edit in case.written if standing.get(edit.prompt) != edit]
            standing |= {edge.prompt: edge for edge in case.edges}
        return edits

    def _edges(self, editor: Editor) -> dict[str, float]:
        """Whether what the questions need is there: each edge asked by itself, at the end."""
        if not (edges := {edge.prompt: edge for case in self._cases for edge in case.edges}):
            return {}
        verdicts = self._verdicts(editor, list(map(self._edge, edges.values())))[0]
        right = {prompt for prompt, verdict in zip(edges, verdicts, strict=True) if verdict == "correct"}
        paths = {case.edit.prompt: {edge.prompt for edge in case.edges} for case in self._cases}.values()
        whole = fmean(path <= right for path in paths)
        return {"edges": len(edges), "edge_accuracy": len(right) / len(edges), "all_edges_right": whole}

    def _restore(self) -> None:
        assign(list(self._parameters.values()), self._original)

    def single_edits(self, make: MakeEditor, count: int) -> float:
        """The share of edits that work when each is the only one made."""
        editor, hits = make(self._bench), []
        fresh = {name: value.clone() for name, value in editor.state.items()}
        for case in self._cases[:count]:
            editor.edit(case.written[:1])
            hits += self._verdicts(editor, [self._edge(case.edges[0]) if case.edges else (case.edit.prompt, case)])[0]
            self._restore()
            editor.state = {name: value.clone() for name, value in fresh.items()}
        return hits.count("correct") / len(hits)

    def run(self, make: MakeEditor, every: int, checkpoint: Path | None = None) -> dict[str, Any]:
        """Z and the metrics. The model is as it was afterwards. With `checkpoint`, an interrupted run resumes."""
        self._before = self._before or self._surroundings(_Untouched(self._bench))
        try:
            editor = make(self._bench)
            notes: dict[str, Any] = {"z": [], "seconds": 0}
            if checkpoint and checkpoint.is_file():
                notes = self._resume(editor, checkpoint)
            saved = time.monotonic()
            for start in range(len(notes["z"]) * every, len(self._cases), every):
                so_far, began = self._cases[: start + every], time.monotonic()
                editor.edit(self._written(start, start + every))
                notes["seconds"] += time.monotonic() - began
                live = sorted({case.edit.prompt: i for i, case in enumerate(so_far)}.values())
                verdicts, replies = self._verdicts(editor, [(so_far[i].edit.prompt, so_far[i]) for i in live])
                right = {i: verdict == "correct" for i, verdict in zip(live, verdicts, strict=True)}
                notes["z"].append([right.get(i) for i in range(len(so_far))])
                notes["last"] = {"flu": metrics.fluency(replies), "stale": verdicts.count("stale") / len(live)}
                if checkpoint and time.monotonic() - saved >= SAVE_EVERY:
                    self._save(editor, notes, checkpoint)
                    saved = time.monotonic()
            figures = self._figures(editor, notes, self._before)
        finally:
            self._restore()
        if checkpoint:
            checkpoint.unlink(missing_ok=True)
        return {"z": notes["z"], "figures": {name: value for name, value in figures.items() if value is not None}}

    def _figures(self, editor: Editor, notes: dict[str, Any], before: tuple[list[str], float]) -> dict[str, Any]:
        z, curve = notes["z"], metrics.forgetting_curve(notes["z"])
        final = {case.edit.prompt: right for case, right in zip(self._cases, z[-1], strict=True)}
        asked = [(prompt, case) for case in self._probed for prompt in case.rewordings]
        reworded = self._verdicts(editor, asked)[0].count("correct") / len(asked) if asked else None
        answers, loss = self._surroundings(editor)
        same = [(kind, now == then) for (kind, _), now, then in zip(self._neighbours, answers, before[0], strict=True)]
        half_life = metrics.half_life(curve)
        return {
            "edits": len(self._cases),
            "es": metrics.edit_success(z),
            "ret": metrics.retention(z),
            "final_accuracy": fmean(final.values()),
            **({"half_life_over": len(self._cases)} if half_life is None else {"half_life": half_life}),
            "auf": metrics.area(curve),
            "speed": metrics.speed(curve),
            "tc": metrics.consistency(z),
            "reworded_accuracy": reworded,
            "gen": None if reworded is None else reworded - fmean(final[case.edit.prompt] for _, case in asked),
            **self._edges(editor),
            **notes["last"],
            "locality": fmean(kept for _, kept in same) if same else None,
            **{
                f"locality_{name}": fmean(kept for kind, kept in same if kind == number)
                for number, name in enumerate(("same_subject", "similar_name"))
                if {kind for kind, _ in same} == {0, 1}
            },
            # Capped, since a wrecked model's has no finite value.
            "perplexity_ratio": math.exp(min(loss - before[1], 20)),
            "seconds_per_edit": notes["seconds"] / len(self._cases),
        }

    def _save(self, editor: Editor, notes: dict[str, Any], file: Path) -> None:
        pairs = zip(self._parameters.items(), self._original, strict=True)
        tensors = {f"model {name}": value for (name, value), original in pairs if not torch.equal(value, original)}
        tensors |= {f"editor {name}": value for name, value in editor.state.items()}
        file.parent.mkdir(parents=True, exist_ok=True)
        plain = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
        write_private(file, save(plain, {"notes": json.dumps(notes)}))

    def _resume(self, editor: Editor, file: Path) -> dict[str, Any]:
        for key, value in load_file(file).items():
            owner, _, name = key.partition(" ")
            if owner == "model":
                self._parameters[name].data.copy_(value)
            else:
                editor.state[name] = value.clone().to(self._bench.model.device)
        with safe_open(file, "pt") as opened:
            return dict(json.loads(opened.metadata()["notes"]))
