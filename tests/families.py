"""One model of each family, for the tests and the benchmark."""

from dataclasses import dataclass

import torch
from torch import nn


@dataclass(frozen=True)
class Family:
    name: str
    tapped: type
    special_tokens: int = 0


PRETRAINED = {
    "ResNet-18": Family("resnet18.tv_in1k", nn.BatchNorm2d),
    "VGG-16": Family("vgg16.tv_in1k", nn.ReLU),
    "DenseNet-121": Family("densenet121.tv_in1k", nn.BatchNorm2d),
    "MobileNetV3": Family("mobilenetv3_large_100.ra_in1k", nn.BatchNorm2d),
    "ConvNeXt-T": Family("convnext_tiny.fb_in1k", nn.LayerNorm),
    "ViT-B/16": Family("vit_base_patch16_224.augreg2_in21k_ft_in1k", nn.LayerNorm, 1),
    "Swin-T": Family("swin_tiny_patch4_window7_224.ms_in1k", nn.LayerNorm),
}


def with_random_norms(model):
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            for tensor in (module.weight, module.running_var):
                nn.init.uniform_(tensor, 0.5, 1.5)
            for tensor in (module.bias, module.running_mean):
                nn.init.normal_(tensor, std=0.2)
    return model.eval()


def stage(inputs, outputs, dimensions=2):
    conv, norm, pool = (
        getattr(nn, f"{kind}{dimensions}d") for kind in ("Conv", "BatchNorm", "MaxPool")
    )
    return nn.Sequential(conv(inputs, outputs, 3, padding=1), norm(outputs), nn.ReLU(), pool(2))


def cnn(dimensions):
    """For one-channel signals, pictures or volumes."""
    widths = [(1, 16), (16, 32), (32, 64)]
    return with_random_norms(nn.Sequential(*(stage(*pair, dimensions) for pair in widths)))


class Routed(nn.Module):
    """Bright pictures go through one more stage than dark ones."""

    def __init__(self):
        super().__init__()
        self.stem, self.extra = nn.Sequential(stage(3, 32), stage(32, 64)), stage(64, 64)
        self.head = stage(64, 128)
        with_random_norms(self)

    def forward(self, pictures):
        x = self.stem(pictures)
        if pictures.mean() > 0:
            x = self.extra(x)
        return torch.flatten(self.head(x), 1)
