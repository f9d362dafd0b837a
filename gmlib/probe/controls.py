"""Networks changed to serve as controls. Each function changes the model that it is given.

Random numbers come from NumPy's frozen RandomState, which is the same in every version.
"""

import re
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.nn import functional
from torchvision.models.resnet import Bottleneck

from gmlib.probe.taps import is_norm


@torch.no_grad()
def reinitialise(model: nn.Module, seed: int) -> None:
    """Forget all training, by one recipe for every architecture.

    Convolutions are He-normal, as in torchvision's ResNet. Other weights and embeddings are normal
    with SD 0.02, as in ViT. Biases are 0, and norms and other scales are the identity.
    """
    random = np.random.RandomState(seed)
    convolutions = {
        module.weight: module.out_channels * module.weight[0, 0].numel() / module.groups
        for module in model.modules()
        if isinstance(module, nn.modules.conv._ConvNd)
    }
    for weight, fan_out in convolutions.items():
        weight.copy_(torch.from_numpy(random.normal(0, np.sqrt(2 / fan_out), weight.shape)))
    for name, weight in sorted(model.named_parameters(), key=itemgetter(0)):
        owner, _, role = name.rpartition(".")
        module = model.get_submodule(owner)
        if isinstance(module, nn.PReLU):
            module.reset_parameters()
        elif weight.ndim < 2 or is_norm(module) or re.search("gamma|beta|scale", role):
            weight.fill_(0 if re.search("bias|beta|shift", role) else 1)
        elif weight not in convolutions:
            weight.copy_(torch.from_numpy(random.normal(0, 0.02, weight.shape)))
    reset_norms(model)


@torch.no_grad()
def reset_norms(model: nn.Module) -> None:
    """Forget the BatchNorms' learned scales and shifts, and their statistics."""
    for norm in _batch_norms(model):
        for name, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            if getattr(norm, name) is not None:
                getattr(norm, name).fill_(value)


def _batch_norms(model: nn.Module) -> list[nn.Module]:
    """Frozen ones too, which keep their weights as buffers."""
    return [
        m for m in model.modules() if is_norm(m) and getattr(m, "running_var", None) is not None
    ]


@torch.no_grad()
def shuffle_weights(model: nn.Module, seed: int) -> None:
    """Keep the values in each convolution, and lose their arrangement."""
    random = np.random.RandomState(seed)
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            shuffled = random.permutation(module.weight.numpy().ravel())
            module.weight.copy_(torch.from_numpy(shuffled).view_as(module.weight))


@torch.no_grad()
def estimate_norms(model: nn.Module, batch: Tensor) -> None:
    """Set each BatchNorm's mean and variance to those that it meets on ``batch``."""

    def estimate(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        # In float32, these long sums would depend on the number of threads.
        x = inputs[0].double()
        variance, mean = torch.var_mean(x, dim=(0, *range(2, x.ndim)), correction=0)
        norm.running_var, norm.running_mean = variance.to(inputs[0]), mean.to(inputs[0])

    handles = [norm.register_forward_pre_hook(estimate) for norm in _batch_norms(model)]
    if handles:
        model.eval()(batch)
    for handle in handles:
        handle.remove()


def pool_beside_norms(model: nn.Module, size: int = 7) -> None:
    """Add, to each BatchNorm, a module ``pooled``: its clamped output averaged to size x size."""
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.BatchNorm2d):
            model.set_submodule(name, _PooledBeside(module, size))


def expose_additions(model: nn.Module, seed: int) -> None:
    """Add, to each block, the modules ``branch``, ``shortcut``, ``sum`` and ``shuffled``."""
    blocks = [(name, m) for name, m in model.named_modules() if isinstance(m, Bottleneck)]
    for number, (name, block) in enumerate(blocks):
        model.set_submodule(name, _ExposedBlock(block, seed * len(blocks) + number))


class _PooledBeside(nn.Module):
    def __init__(self, norm: nn.Module, size: int) -> None:
        super().__init__()
        self.norm, self.pooled = norm, nn.AdaptiveAvgPool2d(size)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        self.pooled(x.clamp(min=0))
        return x


class _ExposedBlock(nn.Module):
    """A bottleneck block with the same output. Its shuffled sum is measured and then dropped."""

    def __init__(self, block: Bottleneck, seed: int) -> None:
        super().__init__()
        self.block, self.seed = block, seed
        self.branch, self.shortcut, self.sum, self.shuffled = (nn.Identity() for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        block = self.block
        inner = functional.relu(block.bn1(block.conv1(x)))
        inner = functional.relu(block.bn2(block.conv2(inner)))
        branch = self.branch(block.bn3(block.conv3(inner)))
        shortcut = self.shortcut(x if block.downsample is None else block.downsample(x))
        self.shuffled(branch + _shuffle_positions(shortcut, self.seed))
        return functional.relu(self.sum(branch + shortcut))


@fx.wrap
def _shuffle_positions(x: Tensor, seed: int) -> Tensor:
    """Move all channels of a position together, which keeps both entropies of ``x``."""
    rows = x.flatten(2).transpose(1, 2)  # (batch, positions, channels)
    order = torch.from_numpy(np.random.RandomState(seed).permutation(rows.shape[1]))
    return rows.index_select(1, order).transpose(1, 2).unflatten(2, x.shape[2:])
