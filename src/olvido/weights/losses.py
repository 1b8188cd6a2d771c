"""Losses over answer tokens. Each row of `logits` is the prediction of the target in the same row."""

import torch
from torch.nn import functional


def token_nll(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """-log softmax(logits)[target], per token."""
    return functional.cross_entropy(logits.float(), targets, reduction="none")


def reference_kl(logits: torch.Tensor, reference: torch.Tensor, temperature: float) -> torch.Tensor:
    """The mean over tokens of KL(softmax(reference / T) || softmax(logits / T)).

    In this direction the gradient stays large on a token that the student is sure of.
    """
    student = functional.log_softmax(logits.float() / temperature, dim=-1)
    target = functional.log_softmax(reference.float() / temperature, dim=-1)
    return functional.kl_div(student, target, log_target=True, reduction="batchmean")


def sbu_loss(
    retain_nll: torch.Tensor,
    forget_logits: torch.Tensor,
    reference_logits: torch.Tensor,
    weight: float = 1.5,
    temperature: float = 2.0,
) -> torch.Tensor:
    """L = CE(retain) + weight * T^2 * KL(forget), the loss of arXiv 2602.17692."""
    return retain_nll.mean() + weight * temperature**2 * reference_kl(forget_logits, reference_logits, temperature)
