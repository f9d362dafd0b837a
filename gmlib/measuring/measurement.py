"""`gmlib.measure`: from a model and inputs to a table."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn

from gmlib.data.images import read_image
from gmlib.errors import BadTransform, GmlibError, UnreadableImages
from gmlib.measuring.inputs import samples_of
from gmlib.measuring.options import Options
from gmlib.measuring.rows import FilterRows, ProfileRows
from gmlib.probe.copies import own_copy, unwrapped
from gmlib.probe.devices import full_float32, warn_if_emulated
from gmlib.probe.probe import Probe
from gmlib.probe.streams import Result, Sample, read_all
from gmlib.probe.transforms import Preprocessing, own_preprocessing

_SAMPLES_FOR_NORMS = 32


def measure(model: str | nn.Module, inputs: Any, **options: Any) -> pd.DataFrame:
    """Measure the entropy of every tapped layer, for every input.

    Parameters
    ----------
    model
        A module, or a name in timm, torchvision or transformers, such as ``"resnet50.tv_in1k"``.
        A module is measured in eval mode and is not changed.
    inputs
        Image files, folders or PIL images, which are preprocessed; tensors, which are not; or a
        Dataset, a DataLoader or any iterable of these.

    Other Parameters
    ----------------
    stats : default ("gm", "joint")
        Any of ``"gm"``, ``"joint"`` and ``"cent"``, which is pooled over each layer.
    taps : default the norms, or the activations if there are none
        Presets (``"norms"``, ``"activations"``, ``"blocks"``, ``"convolutions"``), patterns for
        module names, or types of module. Each call of a module is one layer.
    rectify : default "clamp"
        What makes activations non-negative: ``"clamp"``, ``"magnitude"`` or ``"square"``.
        CENT alone also takes ``"none"``.
    transform : default the model's own, or else ImageNet's
        From an RGB PIL image to one sample.
    channel_axis : default followed through the model
        1 or -1, for every tap.
    device : default where the model is
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    precision : default "float32"
        Or ``"bf16"``, which is faster and rougher.
    batch_size : default what suits the device
    progress : default False
        Show a progress bar on standard error.
    bins, range, mask
        For CENT, as in `gmlib.cent`. The mask is a picture, framed as the images are, or an array
        with the input's spatial shape. It is resized to each layer.
    per_filter : default False
        Return CENT's feature table instead: a row for each image, and a column for each filter.

    Returns
    -------
    One row for each image and layer: ``image`` (the path, or else the index), ``layer``, ``name``,
    ``positions``, and the statistics in bits. An all-zero layer is NaN, with a warning.
    ``attrs`` holds the settings, and each tap's layout.

    Raises
    ------
    UnreadableImages
        After all other images are measured. Its ``table`` holds their rows.
    """
    checked, (samples, count) = Options.of(options), samples_of(inputs)
    measurement = Measurement(model, checked)
    table, unreadable = measurement.table(measurement.results(samples, count))
    if unreadable:
        raise UnreadableImages(list(unreadable.values()), table)
    return table


def list_taps(model: str | nn.Module, inputs: Any = None, **options: Any) -> pd.DataFrame:
    """The layers that `measure` would give for the first input, or for a blank picture."""
    measurement = Measurement(model, Options.of(options))
    samples, _ = samples_of(Image.new("RGB", (256, 256), "grey") if inputs is None else inputs)
    label, source = next(iter(samples))
    probe = measurement.probe
    reading = probe.watch(torch.as_tensor(measurement.load(source)), label)
    modules = (probe.model.get_submodule(probe.tapped[n.partition("#")[0]]) for n in reading.names)
    columns = {"name": reading.names, "type": [type(module).__name__ for module in modules]}
    table = pd.DataFrame(columns | {"layout": list(map(str, reading.layouts))})
    table = table.assign(channels=reading.channels, positions=reading.positions)
    return table.rename_axis("layer").reset_index()


def untrained(
    model: str | nn.Module, inputs: Any = None, seed: int = 0, **options: Any
) -> nn.Module:
    """A copy of the model with random weights, as in the atlas.

    Its BatchNorms take their statistics from up to 32 of ``inputs``, evenly spaced. Without inputs
    they normalise nothing. Of the options of `measure`, ``transform`` applies.
    """
    from gmlib.probe import controls

    measurement = Measurement(model, Options.of(options))
    probe = measurement.probe
    twin = own_copy(probe.model, lambda weight: nn.Parameter(weight.detach().clone(), False))
    controls.reinitialise(twin, seed)
    if inputs is not None:
        samples, count = samples_of(inputs)
        step = max((count or 0) // _SAMPLES_FOR_NORMS, 1)
        chosen = islice(samples, 0, step * _SAMPLES_FOR_NORMS, step)
        loaded = [torch.as_tensor(measurement.load(source)) for _, source in chosen]
        batch = torch.stack([sample for sample in loaded if sample.shape == loaded[0].shape])
        with full_float32():
            controls.estimate_norms(twin, probe.as_input(batch))
    return twin


class Measurement:
    """A model with its preprocessing and its probe."""

    def __init__(self, model: str | nn.Module, options: Options) -> None:
        self.options, self.sha256 = options, None
        if isinstance(model, str):
            from gmlib.probe.zoo import find_model  # torchvision is slow to import

            self.name, self.model, self.sha256 = find_model(model)
        elif isinstance(model, nn.Module):
            self.model = unwrapped(model)
            self.name = type(self.model).__name__
        else:
            kind = type(model).__name__
            raise GmlibError(f"The model must be a name or an nn.Module, not {kind}.")
        self.probe = Probe(
            self.model,
            options.taps,
            options.rectify.replace("none", "clamp"),
            self._cent() if "cent" in options.stats else None,
            channel_axis=options.channel_axis,
            device=options.device,
            bfloat16=options.precision == "bf16",
        )
        if self.probe.bfloat16:
            warn_if_emulated(self.probe.device)

    @cached_property
    def preprocessing(self) -> Preprocessing:
        if self.options.transform:
            return Preprocessing("the transform given", _checked(self.options.transform))
        return own_preprocessing(self.model)

    @property
    def settings(self) -> dict[str, Any]:
        """What the table records of how it was made."""
        options, has_met_images = self.options, "preprocessing" in vars(self)
        settings = {"model": self.name, "sha256": self.sha256, "rectify": options.rectify}
        settings["precision"] = "bf16" if self.probe.bfloat16 else str(self.probe.dtype)[6:]
        settings["preprocessing"] = self.preprocessing.description if has_met_images else None
        if "cent" in options.stats:
            ends = options.range and list(map(float, options.range))
            return settings | {
                "bins": options.bins,
                "range": ends,
                "mask": options.mask is not None,
            }
        return settings

    def load(self, source: Any) -> np.ndarray | Tensor:
        if isinstance(source, GmlibError):
            raise source
        if isinstance(source, Tensor):
            return source.detach()
        image = source if isinstance(source, Image.Image) else read_image(source)
        return self.preprocessing.transform(image)

    def results(
        self, samples: Iterable[Sample], count: int | None, job: int | None = None
    ) -> Iterator[Result]:
        """If these are only part of a ``job`` of so many, they are measured as the rest is."""

        def ready() -> Iterator[Sample]:
            for sample in samples:
                if not isinstance(sample[1], Tensor):
                    self.preprocessing  # noqa: B018  Its failure is not that of one image.
                elif self.options.transform:
                    raise GmlibError("Tensors are taken as prepared. Leave the transform out.")
                yield sample

        results = read_all(self.probe, ready(), self.load, job or count, self.options.batch_size)
        if not self.options.progress:
            return results
        return iter(track(results, "Measuring", count, console=Console(stderr=True)))

    def table(self, results: Iterable[Result]) -> tuple[pd.DataFrame, dict[Any, str]]:
        """The rows of these results and, by label, why the others could not be read."""
        stats, unreadable = list(self.options.stats), {}
        layouts: dict[str, Any] = {}
        rows = FilterRows() if self.options.per_filter else ProfileRows(stats)
        for label, result in results:
            if isinstance(result, GmlibError):
                unreadable[label] = str(result)
            else:
                rows.add(label, result)
                layouts.update(zip(result.names, result.layouts, strict=True))
        table = rows.table()
        if not self.options.per_filter:
            _warn_of_silent_layers(table, stats)
        table.attrs = self.settings | {"layouts": {n: str(kind) for n, kind in layouts.items()}}
        return table, unreadable

    def _cent(self) -> Any:
        from gmlib.probe.histogram_taps import Cent  # numba is slow to import

        options = self.options
        return Cent(options.rectify, options.bins, options.range, self.mask, options.per_filter)

    @cached_property
    def mask(self) -> np.ndarray | None:
        mask = self.options.mask
        if not isinstance(mask, str | os.PathLike):
            return None if mask is None else np.asarray(mask)
        grey = read_image(mask).convert("L")
        half = Image.new("L", grey.size, int(np.asarray(grey).max()) // 2)
        framed, level = (self.preprocessing.transform(a.convert("RGB")) for a in (grey, half))
        return np.asarray(framed[0] > level[0])


def _checked(transform: Callable) -> Callable:
    def checked(image: Image.Image) -> np.ndarray | Tensor:
        if not isinstance(sample := transform(image), np.ndarray | Tensor):
            raise BadTransform(
                f"The transform must return a tensor, not {type(sample).__name__}. End it with "
                "ToTensor(), or pick the tensor out of its result."
            )
        return sample

    return checked


def _warn_of_silent_layers(table: pd.DataFrame, stats: list[str]) -> None:
    silent = table[table[stats].isna().any(axis=1)]
    if len(silent):
        warnings.warn(
            f"{len(silent)} of {len(table)} rows are NaN, because the layer is all zero after "
            f"rectifying, or has no value to count. The first is {silent['name'].iloc[0]} "
            f"for {silent['image'].iloc[0]}.",
            stacklevel=4,
        )
