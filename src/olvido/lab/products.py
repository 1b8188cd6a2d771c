"""Faster matrix products for long runs on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def quick_products() -> Iterator[None]:
    """Float32 products by oneDNN, which on AMD processors is over twice as fast as torch's default, MKL.

    Torch hands them over only if they may be rounded to bfloat16. So the setting is kept only where the processor
    does not in fact round them. The sums are still taken in another order, which can change a long training run.
    """
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    values = torch.randn(256, 256, generator=torch.Generator().manual_seed(0))
    usual, exact = matmul.fp32_precision, values @ values
    try:
        matmul.fp32_precision = "bf16"
        if not torch.allclose(values @ values, exact, atol=1e-3):
            matmul.fp32_precision = usual
        yield
    finally:
        matmul.fp32_precision = usual
