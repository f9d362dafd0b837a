from collections import Counter

import pytest
import timm
import torch
from families import stage
from torch import nn
from torchvision.models import get_model

from gmlib.probe.taps import choose_modules


def kinds(name, taps):
    with torch.device("meta"):
        model = timm.create_model(name[5:]) if name.startswith("timm/") else get_model(name)
    return Counter(type(model.get_submodule(n)).__name__ for n in choose_modules(model, taps))


@pytest.mark.parametrize(
    ("name", "taps", "expected"),
    [
        ("resnet50", ["blocks"], {"Bottleneck": 16}),
        ("vgg16", ["blocks"], {"MaxPool2d": 5}),
        ("mobilenet_v3_large", ["blocks"], {"InvertedResidual": 15}),
        ("convnext_tiny", ["blocks"], {"CNBlock": 18}),
        ("timm/vit_base_patch16_224", ["blocks"], {"Block": 12}),
        ("timm/mixer_s32_224", ["blocks"], {"MixerBlock": 8}),
        ("timm/convnext_tiny", ["activations"], {"GELU": 18}),
        ("timm/convnext_tiny", None, {"LayerNorm": 18, "LayerNorm2d": 5}),
        ("vgg16", None, {"ReLU": 15}),
        (
            "resnet18",
            [nn.MaxPool2d, "Linear", "layer4.?"],
            {"MaxPool2d": 1, "Linear": 1, "BasicBlock": 2},
        ),
    ],
)
def test_what_is_chosen(name, taps, expected):
    assert kinds(name, taps) == expected


def test_blocks_that_are_plain_sequences():
    model = nn.Sequential(
        *(nn.Sequential(*stage(4, 4), *stage(4, 4)) for _ in range(3)), nn.Flatten()
    )
    assert choose_modules(model, ["blocks"]) == ["0", "1", "2"]
