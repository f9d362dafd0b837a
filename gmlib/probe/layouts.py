"""Which axis of an activation holds its channels, and which of its tokens are not positions.

A shape cannot tell: ConvNeXt has maps of both (C, H, W) and (H, W, C). So one pass is watched.
Convolutions, linear layers and norms say where their channels are, and that axis is followed
through every later operation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from gmlib.errors import GmlibError

_CHANNELS_FIRST = {f"{conv}{n}d" for conv in ("conv", "conv_transpose") for n in (1, 2, 3)}
_CHANNELS_FIRST |= {"batch_norm", "group_norm", "instance_norm"}
_CHANNELS_LAST = {"linear", "embedding", "multi_head_attention_forward"}
_CHANNELS_LAST |= {"lstm", "gru", "rnn_tanh", "rnn_relu"}
_PRODUCTS = {"matmul", "__matmul__", "bmm", "einsum", "scaled_dot_product_attention"}
_RESHAPES = {"reshape", "reshape_as", "view", "view_as", "flatten", "unflatten"}
# These take only a type or a shape from their other tensors.
_LOOKALIKES = {"to", "type_as", "expand_as", "reshape_as", "view_as"}
_TO_PYTHON = {"__bool__", "__int__", "__float__", "__index__", "item", "tolist", "numpy"}


@dataclass(frozen=True)
class Layout:
    ndim: int
    channel_axis: int
    batch_axis: int | None = 0  # None where a model has cut its one sample into windows
    set_apart: tuple[int, ...] = ()  # class and register tokens

    def __str__(self) -> str:
        if self.batch_axis is None:
            return "windows"
        if self.ndim == 2:
            return "vector"
        if self.channel_axis != self.ndim - 1:
            return "channels-first" if self.channel_axis == 1 else f"axis {self.channel_axis}"
        apart = f", {len(self.set_apart)} set apart" * bool(self.set_apart)
        return f"tokens{apart}" if self.ndim == 3 else "channels-last"

    def fits(self, x: Tensor, batch_size: int) -> bool:
        if x.ndim != self.ndim:
            return False
        return batch_size == (1 if self.batch_axis is None else x.shape[self.batch_axis])

    def maps(self, x: Tensor) -> Tensor:
        """``x`` as (batch, channels, *positions)."""
        if self.batch_axis is None:
            return x.movedim(self.channel_axis, 0)[None]
        x = x.movedim((self.batch_axis, self.channel_axis), (0, 1))
        if not self.set_apart:
            return x
        if self.set_apart[-1] == len(self.set_apart) - 1:  # They lead, so a view will do.
            return x[..., len(self.set_apart) :]
        return x[..., np.delete(np.arange(x.shape[-1]), self.set_apart).tolist()]


class Watcher(TorchFunctionMode):
    """Follows the channel axis of everything that is computed from ``sample``, a batch of one."""

    def __init__(self, sample: Tensor, channel_axis: int | None, originals: list[Tensor]) -> None:
        super().__init__()
        self.originals = set(map(id, originals))  # the weights of the model that was copied
        self.given_axis = channel_axis
        self.axes = WeakTensorKeyDictionary({sample: 1})  # None where the axis was lost
        # By the length of a sequence: which of its tokens did not come from the input.
        self.added_tokens: dict[int, np.ndarray] = {}
        self.needs_single_samples = False  # One sample could change another's result.
        self.largest = sample.numel()

    def layout(self, x: Tensor, name: str) -> Layout:
        shape, axis = tuple(x.shape), self.axes.get(x)
        if self.given_axis is not None and -x.ndim < self.given_axis < x.ndim:
            axis = self.given_axis % x.ndim
        elif self.given_axis is not None:
            axis = None
        if (axis := 1 if shape[:-1] == (1,) else axis) is None:
            raise GmlibError(
                f"Cannot tell which axis of {name}'s output, of shape {shape}, holds the channels. "
                "Give channel_axis (1 or -1), or choose other taps."
            )
        are_tokens = x.ndim == 3 and axis == 2
        batch_axis = int(are_tokens and shape[0] != 1)  # as in nn.Transformer by default
        if shape[batch_axis] != 1:
            self.needs_single_samples = True
            return Layout(x.ndim, axis, None)
        added: Any = self.added_tokens.get(shape[1 - batch_axis], []) if are_tokens else []
        apart = () if all(added) else tuple(np.flatnonzero(added).tolist())
        return Layout(x.ndim, axis, batch_axis, apart)

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, func.__name__
        operands = list(_tensors([args, list(kwargs.values())]))
        if not self.originals.isdisjoint(map(id, operands)):
            raise GmlibError(
                "gmlib measures a copy of the model, and a lambda or closure in it still uses the "
                "original's layers. Make that function a method of the module."
            )
        is_blank = name.startswith("new_") or name.endswith("_like")
        used = [] if is_blank else operands[: 1 if name in _LOOKALIKES else None]
        sources = [x for x in used if x in self.axes]
        before = [(x.detach(), self.axes[x]) for x in sources]  # An operation may change a shape.
        result = func(*args, **kwargs)
        if not sources:
            return result
        if name in _TO_PYTHON or (name == "batch_norm" and kwargs.get("training")):
            self.needs_single_samples = True
        defined = _defined_axis(name, args, operands, sources)
        if defined is not None and name != "embedding":  # The input may not be as was assumed.
            self.axes[sources[0]] = defined % sources[0].ndim
        fills_blank = name == "__setitem__" and args[0] is not sources[0]
        for output in _tensors(args[0] if fills_blank else result):
            self.largest = max(self.largest, output.numel())
            if defined is not None:
                self.axes[output] = defined % output.ndim
                continue
            found = {_carried_axis(name, x, axis, output) for x, axis in before} - {None}
            self.axes[output] = found.pop() if len(found) == 1 else None
        if isinstance(result, Tensor) and result.ndim == 3 and self.axes[result] is not None:
            self._follow_tokens(name, args, operands, result)
        return result

    def _follow_tokens(self, name: str, args: tuple, parts: list[Tensor], result: Tensor) -> None:
        axis = self.axes[result]

        def added(x: Tensor) -> np.ndarray:
            shape = [1 if a == axis else size for a, size in enumerate(x.shape)]
            known = self.added_tokens.get(prod(shape), False) if x in self.axes else True
            return np.resize(known, shape)

        keep_channels = all(x.ndim == 3 and x.shape[axis] == result.shape[axis] for x in parts)
        if name in ("cat", "concat", "concatenate") and keep_channels:
            tokens = np.concatenate([added(part).ravel() for part in parts])
        elif name == "__getitem__" and parts[0].ndim == 3 and _is_slicing(args[1]):
            tokens = np.broadcast_to(added(parts[0]), parts[0].shape)[args[1]].any(axis).ravel()
        else:
            return
        # A class token that has attended to the input, and is joined on again, is still one.
        self.added_tokens[len(tokens)] = tokens | self.added_tokens.get(len(tokens), False)


def _is_slicing(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else [index]
    return all(part is ... or isinstance(part, slice) for part in parts)


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _tensors(item)


def _defined_axis(name: str, args: tuple, operands: list, sources: list) -> int | None:
    """The channel axis, for an operation that has one of its own."""
    if name in _CHANNELS_FIRST:
        return 1
    is_norm = name in ("layer_norm", "rms_norm") and np.size(args[1]) == 1
    times_weights = name.endswith(("matmul", "matmul__")) and operands[1] is not sources[-1]
    return -1 if is_norm or times_weights or name in _CHANNELS_LAST else None


def _carried_axis(name: str, source: Tensor, axis: int | None, output: Tensor) -> int | None:
    """Where an operation has put the source's channel axis."""
    if output.shape[:-1] == (1,):
        return 1
    if axis is None or axis >= source.ndim or name in _PRODUCTS or output.is_sparse:
        return None
    fits = [a for a in range(1, output.ndim) if output.shape[a] == source.shape[axis]]
    if name in _RESHAPES:
        fits = [a for a in fits if prod(output.shape[a:]) == prod(source.shape[axis:])]
    elif output.untyped_storage() is source.untyped_storage():  # permuted, or sliced
        if output.stride() == source.stride():
            return axis
        fits = [a for a in fits if output.stride(a) == source.stride(axis)]
    elif output.ndim == source.ndim:  # elementwise, pooled, padded or joined
        return axis
    return fits[0] if len(fits) == 1 else axis if axis in fits else None
