"""Both entropies of a layer, from its sums.

With S(d) the sum of channel d, Z the sum of the layer, and A the sum of a log2 a:

    GM = (sum of S log2 S - A) / Z          joint = log2 Z - A / Z

S and A are taken where the activation is made: here on any device, or by `kernels` on the CPU.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

# For tensors and arrays alike. `kernels` numbers them in this order.
RECTIFIERS: dict[str, Callable[[Any], Any]] = {
    "clamp": lambda a: a.clip(min=0),
    "magnitude": abs,
    "square": lambda a: a * a,
}


def sums_on_device(maps: Tensor, rectify: str) -> Tensor:
    """For (batch, channels, *positions), S and then A, as (batch, channels + 1). It never waits."""
    a = RECTIFIERS[rectify](maps.float().unsqueeze(-1))
    positions = tuple(range(2, a.ndim))
    a_log_a = torch.special.xlogy(a, a).sum(positions).sum(1, keepdim=True) / np.log(2)
    return torch.cat([a.sum(positions), a_log_a], dim=1)


def entropies(sums: np.ndarray, channels: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """GM, joint and Z, each (batch, taps), from all taps' sums side by side."""
    ends = np.cumsum(np.add(channels, 1))
    a_log_a, s = sums[:, ends - 1], sums.copy()
    s[:, ends - 1] = 0
    starts = np.concatenate([[0], ends[:-1]]).astype(int)
    with np.errstate(divide="ignore", invalid="ignore"):  # An all-zero layer is NaN.
        s_log_s = np.add.reduceat(s * np.log2(np.where(s > 0, s, 1)), starts, axis=1)
        total = np.add.reduceat(s, starts, axis=1)
        gm, joint = (s_log_s - a_log_a) / total, np.log2(total) - a_log_a / total
    return gm.clip(min=0), joint.clip(min=0), np.where(np.isfinite(a_log_a), total, np.inf)
