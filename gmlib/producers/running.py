"""What all producers do first: build a spec's network, and pass its images through."""

import gc
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import nn

from gmlib.data.corruptions import CLEAN, Corruption
from gmlib.data.images import read_image
from gmlib.data.manifests import ImageSet
from gmlib.data.preprocessing import OWN_FRAMING, prepare
from gmlib.errors import GmlibError
from gmlib.probe import controls
from gmlib.probe.models import load_model
from gmlib.probe.probe import Probe, Reading
from gmlib.probe.streams import WORTH_TUNING, read_all
from gmlib.probe.transforms import own_preprocessing
from gmlib.producers.specs import Network


def build(network: Network) -> nn.Module:
    model = load_model(network.name)
    match network.control:
        case "untrained":
            controls.reinitialise(model, network.seed)
        case "shuffled-weights":
            controls.shuffle_weights(model, network.seed)
        case "plain-norms":
            controls.reset_norms(model)
        case "pooled":
            controls.pool_beside_norms(model)
        case "additions":
            controls.expose_additions(model, network.seed)
    if images := network.norms_from:
        batch = torch.from_numpy(np.stack([load(images, path) for path in images.files.index]))
        controls.estimate_norms(model, batch.contiguous(memory_format=torch.channels_last))
    return model


@lru_cache(maxsize=1)  # A sweep asks for the same probe many times in a row.
def probe_for(network: Network, taps: tuple[str, ...] | None, rectify: str) -> Probe:
    return Probe(build(network), taps, rectify)


def load(
    images: ImageSet, path: str, framing: str = "crop-256", corruption: Corruption = CLEAN
) -> np.ndarray:
    image = read_image(images.checked_path(path))
    return prepare(image, framing, corruption, seed=images.files.at[path, "sha256"])


def read(
    probe: Probe, images: ImageSet, paths: Sequence[str], framing: str, corruption: Corruption
) -> Iterator[tuple[str, Reading]]:
    own = own_preprocessing(probe.model).transform if framing == OWN_FRAMING else None

    def loader(path: str) -> Any:
        if own:
            return own(read_image(images.checked_path(path)))
        return load(images, path, framing, corruption)

    if len(paths) >= WORTH_TUNING:  # A traced graph refers to itself, so the last would linger.
        gc.collect()
    for path, result in read_all(probe, zip(paths, paths, strict=True), loader, len(paths)):
        if isinstance(result, GmlibError):
            raise result
        yield path, result
