"""Specs for passing images through a pretrained network."""

from dataclasses import dataclass
from typing import Any

from gmlib.data.corruptions import CLEAN, Corruption
from gmlib.data.manifests import DEFAULT_MODEL, Credit, ImageSet, checkpoint
from gmlib.data.preprocessing import FRAMINGS, OWN_FRAMING
from gmlib.errors import require_between, require_choice
from gmlib.producers.specs.base import Spec

# ResNet-50's 53 BatchNorm outputs and its 16 block outputs.
NORMS_AND_BLOCKS = ("norms", "layer?.?")
CONTROLS = ("none", "untrained", "shuffled-weights", "plain-norms", "pooled", "additions")


@dataclass(frozen=True)
class Network:
    """Named weights, perhaps changed into one of the controls of `gmlib.probe.controls`."""

    name: str = DEFAULT_MODEL
    control: str = "none"
    seed: int = 0
    norms_from: ImageSet | None = None  # estimate the BatchNorm statistics anew on these

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", checkpoint(self.name).name)
        require_choice("control", self.control, CONTROLS)
        require_between("A network's seed", self.seed, 0, 10**6)


@dataclass(frozen=True)
class OnImages(Spec):
    unit_column = "image"

    images: ImageSet
    network: Network

    @property
    def units(self) -> list[Any]:
        return list(self.images.files.index)

    @property
    def inputs(self) -> list[dict[str, str]]:
        weights = checkpoint(self.network.name)
        return [{"name": weights.name, "sha256": weights.digest}] + [
            {"name": images.name, "sha256": images.digest} for images in self._image_sets
        ]

    @property
    def credits(self) -> list[Credit]:
        sets = [images.credit for images in self._image_sets]
        return [*sets, checkpoint(self.network.name).credit]

    def require_data(self) -> None:
        for images in self._image_sets:
            images.checked_path(images.files.index[0])

    @property
    def _image_sets(self) -> list[ImageSet]:
        parts = [*vars(self).values(), self.network.norms_from]
        return [part for part in parts if isinstance(part, ImageSet)]


@dataclass(frozen=True)
class Profile(OnImages):
    """One row for each image and tap: the table of `gmlib.measure`, with the channel count."""

    producer = "profile"
    version = 1

    taps: tuple[str, ...] | None = NORMS_AND_BLOCKS  # None: those of `gmlib.measure`
    stats: tuple[str, ...] = ("gm",)
    rectify: str = "clamp"
    framing: str = "crop-256"
    corruption: Corruption = CLEAN

    def __post_init__(self) -> None:
        own = [OWN_FRAMING] if self.corruption == CLEAN else []
        require_choice("framing", self.framing, [*FRAMINGS, *own])


@dataclass(frozen=True)
class Answers(OnImages):
    """One row for each image: the predicted class, confidence scores and the GM profile.

    With ``fitted_on``, labelled images to be used clean, it adds the scores that need fitting.
    """

    producer = "answers"
    version = 1

    framing: str = "validation"
    corruption: Corruption = CLEAN
    fitted_on: ImageSet | None = None

    def __post_init__(self) -> None:
        require_choice("framing", self.framing, FRAMINGS)


@dataclass(frozen=True)
class FeatureMaps(OnImages):
    """One module's whole clamped output, for an exhibit: a row for each image and activation."""

    producer = "feature_maps"
    version = 1

    module: str
