"""Locate and edit: ROME (arXiv 2202.05262), MEMIT (2210.07229) and AlphaEdit (2410.02355).

Each finds a vector which, added at the subject's last token, makes the model give the answer, and then changes
output matrices so that the subject's key produces it. K holds keys and R residuals, one edit a column.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import torch

from olvido.errors import ModelError
from olvido.lab.editors.finetune import LEARNT_BELOW
from olvido.weights.editing.editor import Editor
from olvido.weights.editing.edits import Edit
from olvido.weights.editing.workbench import Workbench
from olvido.weights.forward import by_row
from olvido.weights.trainer import nll


def rome_update(key: torch.Tensor, residual: torch.Tensor, inverse: torch.Tensor) -> torch.Tensor:
    """dW = r u^T / (u^T k), with u = C^-1 k."""
    u = inverse @ key
    return residual @ u.T / (u.T @ key)


def memit_update(keys: torch.Tensor, residuals: torch.Tensor, weighted: torch.Tensor) -> torch.Tensor:
    """dW = R K^T (lambda C + K K^T)^-1, given lambda C."""
    solved: torch.Tensor = torch.linalg.solve(weighted + keys @ keys.T, keys)
    return residuals @ solved.T


def alpha_update(
    keys: torch.Tensor, residuals: torch.Tensor, earlier: torch.Tensor, projection: torch.Tensor, l2: float
) -> torch.Tensor:
    """dW = R K^T P ((K K^T + Kp Kp^T) P + L2 I)^-1.

    With Q = P [K Kp] that is R times the first rows of (Q^T Q + L2 I)^-1 Q^T, a far smaller system.
    """
    q = projection @ torch.cat([keys, earlier], 1)
    solved: torch.Tensor = torch.linalg.solve(q.T @ q + l2 * torch.eye(q.shape[1], device=q.device), q.T)
    return residuals @ solved[: keys.shape[1]]


class _Locating(Editor):
    """`stride` and `reach` are the length of a step and of the whole vector, in lengths of the hidden state."""

    def __init__(self, bench: Workbench, depth: float, span: int, steps: int, stride: float, reach: float) -> None:
        super().__init__(bench)
        last = bench.layer_at(depth)
        self.layers = list(range(max(0, last - span + 1), last + 1))
        self._steps, self._stride, self._reach = steps, stride, reach

    def _at_subjects(self, edits: Sequence[Edit], layer: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The keys of this layer, and the output of the last one edited."""
        prefixes = [self.bench.encode(edit.prompt).tokens[: self.bench.subject_end(edit) + 1] for edit in edits]
        states = self.bench.states(prefixes, [self.bench.matrix(layer), self.bench.layers[self.layers[-1] + 1]])
        keys, outputs = (torch.stack([state[i][-1] for state in states]).double().T for i in range(2))
        return keys, outputs

    def _targets(self, edits: Sequence[Edit]) -> torch.Tensor:
        """What the last edited layer should put out at each subject. Edits that are learnt leave the batch."""
        logits, rows = self.bench.logits(self.layers[-1] + 1), [self.bench.row(edit) for edit in edits]
        logits.prepare(rows)
        hidden = [row.hidden for row in rows if row.hidden is not None]
        if not hidden:
            raise ModelError("This editor needs a model whose layers can be run apart.")
        ends = [self.bench.subject_end(edit) for edit in edits]
        start = torch.stack([states[end] for states, end in zip(hidden, ends, strict=True)]).float()
        scale = start.norm(dim=1, keepdim=True)
        shifts = [torch.zeros_like(vector, requires_grad=True) for vector in start]
        optimiser = torch.optim.Adam(shifts, lr=self._stride / start.shape[1] ** 0.5, betas=(0.8, 0.99))
        going = list(range(len(rows)))
        for _ in range(self._steps):
            with torch.enable_grad():
                at = {i: torch.tensor([ends[i]], device=start.device) for i in going}
                moved = [hidden[i].index_add(0, at[i], (scale[i] * shifts[i])[None].to(hidden[i].dtype)) for i in going]
                some = [replace(rows[i], hidden=states) for i, states in zip(going, moved, strict=True)]
                losses = dict(zip(going, by_row(nll(logits(some), some), some), strict=True))
                if not (going := [i for i in going if losses[i].max() >= LEARNT_BELOW]):
                    break
                torch.stack([losses[i].mean() for i in going]).sum().backward()
            for i in set(losses) - set(going):
                shifts[i].grad = None
            optimiser.step()
            optimiser.zero_grad()
            for shift in shifts:
                shift.data.mul_((self._reach / shift.detach().norm().clamp_min(1e-9)).clamp_max(1.0))
        return torch.addcmul(start, scale, torch.stack(shifts).detach()).double().T

    def edit(self, edits: Sequence[Edit]) -> None:
        """Each layer in turn takes an even share of what is still missing."""
        edits = list({edit.prompt: edit for edit in edits}.values())
        targets = self._targets(edits)
        for done, layer in enumerate(self.layers):
            keys, outputs = self._at_subjects(edits, layer)
            update = self._update(done, keys, (targets - outputs) / (len(self.layers) - done))
            self.bench.weight(layer).add_(update.nan_to_num(0, 0, 0).to(self.bench.model.dtype))

    @abstractmethod
    def _update(self, number: int, keys: torch.Tensor, residuals: torch.Tensor) -> torch.Tensor:
        """The change to the matrix of the edited layer with this number."""


class Rome(_Locating):
    """One edit at a time, in one layer."""

    def __init__(
        self, bench: Workbench, depth: float = 0.57, steps: int = 15, stride: float = 0.5, reach: float = 3.0
    ) -> None:
        super().__init__(bench, depth, 1, steps, stride, reach)
        self._inverse = torch.linalg.inv(bench.covariances(self.layers)[0])

    def edit(self, edits: Sequence[Edit]) -> None:
        for edit in edits:
            super().edit([edit])

    def _update(self, number: int, keys: torch.Tensor, residuals: torch.Tensor) -> torch.Tensor:
        return rome_update(keys, residuals, self._inverse)


class Memit(_Locating):
    """A round of edits at once, over three layers."""

    def __init__(
        self,
        bench: Workbench,
        depth: float = 0.57,
        weight: float = 2000.0,
        steps: int = 15,
        stride: float = 0.5,
        reach: float = 3.0,
    ) -> None:
        super().__init__(bench, depth, 3, steps, stride, reach)
        self._weighted = [weight * covariance for covariance in bench.covariances(self.layers)]

    def _update(self, number: int, keys: torch.Tensor, residuals: torch.Tensor) -> torch.Tensor:
        return memit_update(keys, residuals, self._weighted[number])


class AlphaEdit(_Locating):
    """As MEMIT, within the `free` share of directions that general text uses least, and sparing earlier keys.

    `l2` is in units of a typical key's squared length in those directions. With `null_below`, both are as
    published: the directions are those whose eigenvalue is below it, and `l2` is absolute.
    """

    def __init__(
        self,
        bench: Workbench,
        depth: float = 0.57,
        free: float = 0.7,
        l2: float = 0.05,
        steps: int = 15,
        stride: float = 0.5,
        reach: float = 3.0,
        null_below: float | None = None,
    ) -> None:
        super().__init__(bench, depth, 3, steps, stride, reach)
        self._projections, self._l2 = [], []
        for covariance in bench.covariances(self.layers):
            values, vectors = torch.linalg.eigh(covariance)
            count = int((values < null_below).sum() if null_below else free * len(values))
            self._projections.append(vectors[:, :count] @ vectors[:, :count].T)
            self._l2.append(l2 if null_below else l2 * float(values[:count].sum()))

    def _update(self, number: int, keys: torch.Tensor, residuals: torch.Tensor) -> torch.Tensor:
        earlier = self.state.get(f"keys.{number}", keys[:, :0])
        self.state[f"keys.{number}"] = torch.cat([earlier, keys], 1)
        return alpha_update(keys, residuals, earlier, self._projections[number], self._l2[number])
