"""From a decoded image to a network's input."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from gmlib.data.corruptions import CLEAN, Corruption, through_jpeg

SIDE = 224
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_SD = np.array([0.229, 0.224, 0.225], np.float32)
# How the files of imagenet-val-227 were stored.
VALIDATION_SIDE, VALIDATION_QUALITY = 227, 95
# The median short side in imagenette. At this size, a level of corruption is the same dose.
PHOTOGRAPH_SIDE = 375


def resize_and_crop(image: Image.Image, short_side: int) -> Image.Image:
    """The same pixels as torchvision's Resize and CenterCrop."""
    width, height = (int(short_side * side / min(image.size)) for side in image.size)
    left, top = round((width - SIDE) / 2), round((height - SIDE) / 2)
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return resized.crop((left, top, left + SIDE, top + SIDE))


def squash(image: Image.Image, side: int = SIDE) -> Image.Image:
    return image.resize((side, side), Image.Resampling.BILINEAR)


def as_validation_image(image: Image.Image) -> Image.Image:
    """Give any image the format of imagenet-val-227, then enlarge it to a photograph's size."""
    if image.size != (VALIDATION_SIDE, VALIDATION_SIDE):
        image = through_jpeg(squash(image, VALIDATION_SIDE), VALIDATION_QUALITY)
    return squash(image, PHOTOGRAPH_SIDE)


FRAMINGS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "crop-256": partial(resize_and_crop, short_side=256),
    "crop-232": partial(resize_and_crop, short_side=232),
    "squash": squash,
    "validation": squash,
}
OWN_FRAMING = "own"  # in place of those: the whole preprocessing that a model was published with


def frame(
    image: Image.Image, framing: str = "crop-256", corruption: Corruption = CLEAN, seed: str = "0"
) -> Image.Image:
    """The 224 x 224 picture that the network sees. ``seed`` is the file's hash."""
    if framing == "validation":
        image = as_validation_image(image)
    if corruption.is_after_resizing:
        return corruption.apply(FRAMINGS[framing](image), seed)
    return FRAMINGS[framing](corruption.apply(image, seed))


def prepare(
    image: Image.Image, framing: str = "crop-256", corruption: Corruption = CLEAN, seed: str = "0"
) -> np.ndarray:
    """The framed picture as (3, 224, 224) float32, standardised with ImageNet's mean and SD."""
    pixels = np.asarray(frame(image, framing, corruption, seed)).transpose(2, 0, 1)
    scaled = pixels.astype(np.float32, order="C") / 255
    return (scaled - IMAGENET_MEAN[:, None, None]) / IMAGENET_SD[:, None, None]
