"""Losses over answer tokens. Each row of `logits` is the prediction of the target in the same row."""

import torch
from torch.nn import functional

SBU_WEIGHT = 1.5
SBU_TEMPERATURE = 2.0


def token_nll(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """-log softmax(logits)[target], per token."""
    return functional.cross_entropy(logits.float(), targets, reduction="none")


def sbu_forget(logits: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """1.5 T^2 KL(softmax(reference / T) || softmax(logits / T)) with T = 2, per token (arXiv 2602.17692).

    In this direction the gradient stays large on a token that the student is sure of.
    """
    student = functional.log_softmax(logits.float() / SBU_TEMPERATURE, dim=-1)
    target = functional.log_softmax(reference.float() / SBU_TEMPERATURE, dim=-1)
    return SBU_WEIGHT * SBU_TEMPERATURE**2 * (target.exp() * (target - student)).sum(-1)
