"""Private copies of a user's model, so that measuring never changes it."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from gmlib.errors import GmlibError


def unwrapped(model: nn.Module) -> nn.Module:
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    if isinstance(model, torch.jit.ScriptModule):
        raise GmlibError("A TorchScript module hides its layers. Pass the module it was made from.")
    compiled_from = getattr(model, "_orig_mod", None)
    return model if compiled_from is None else unwrapped(compiled_from)


def own_copy(model: nn.Module, weight: Callable[[Tensor], Tensor] = lambda w: w) -> nn.Module:
    """A copy with its own modes, hooks and buffers. By default it shares the weights."""
    derived = (v for m in model.modules() for v in vars(m).values() if isinstance(v, Tensor))
    stand_ins = {id(tensor): tensor for tensor in derived if not tensor.is_leaf}
    stand_ins |= {id(parameter): weight(parameter) for parameter in model.parameters()}
    try:
        return copy.deepcopy(model, stand_ins).eval()
    except (TypeError, RuntimeError) as error:
        raise GmlibError(
            f"gmlib measures a copy of the model, and it cannot be copied: {error}. Take that "
            "attribute off the model."
        ) from error


def copy_on(model: nn.Module, device: torch.device | None) -> nn.Module:
    """A copy whose weights can be replaced. Where they stay put, their values are shared."""
    return own_copy(model, lambda w: nn.Parameter(w.detach().to(device), False)).to(device)
