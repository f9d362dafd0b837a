"""Where a model runs, and in what precision."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from gmlib.errors import GmlibError, require_choice

PRECISIONS = ("float32", "bf16")


def find_device(name: str | torch.device) -> torch.device:
    """Under torchrun, plain ``cuda`` is the process's own GPU."""
    kind, _, number = str(name).partition(":")
    require_choice("device", kind, ("cpu", "cuda"))
    if kind == "cpu":
        return torch.device("cpu")
    number, count = number or os.environ.get("LOCAL_RANK", "0"), torch.cuda.device_count()
    if not number.isdecimal() or int(number) >= count:
        raise GmlibError(
            f"There is no cuda:{number}: torch {torch.__version__} finds {count} CUDA devices. Use "
            "the device cpu, or install a CUDA build of torch (`make book CONDA=` does on Linux)."
        )
    return torch.device("cuda", int(number))


def warn_if_emulated(device: torch.device) -> None:
    abilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else None
    if (
        device.type == "cpu"
        and abilities
        and not any(abilities[a] for a in abilities if "bf16" in a)
    ):
        warnings.warn("This CPU has no bfloat16 instructions, so bf16 will be slow.", stacklevel=2)


@contextmanager
def full_float32() -> Iterator[None]:
    """Turn off TF32, which cuDNN uses by default, and whose 10 bits would spoil the entropies."""
    backends: Any = torch.backends
    switches = [backends.cudnn, backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul]
    switches.append(backends.mkldnn.matmul)
    before = [switch.fp32_precision for switch in switches]
    # torch has older switches too, and raises an error on reading one that disagrees with these.
    allowed, matmul_precision = True, "highest"
    with suppress(RuntimeError):
        allowed = backends.cudnn.allow_tf32
    with suppress(RuntimeError):
        matmul_precision = torch.get_float32_matmul_precision()

    def switch_to(allow_tf32: bool, for_matmul: str, precisions: list[str]) -> None:
        backends.cudnn.allow_tf32 = allow_tf32
        torch.set_float32_matmul_precision(for_matmul)
        for switch, precision in zip(switches, precisions, strict=True):
            switch.fp32_precision = precision

    switch_to(False, "highest", ["ieee"] * len(switches))
    try:
        yield
    finally:
        switch_to(allowed, matmul_precision, before)
