"""Gathering readings into the tables of `gmlib.measure`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gmlib.errors import GmlibError
from gmlib.probe.probe import Reading


class ProfileRows:
    """A row for each image and layer. Of each reading, only the statistics are kept."""

    def __init__(self, stats: Sequence[str]) -> None:
        self.images: list[object] = []
        self.values: dict[str, list[np.ndarray]] = {stat: [] for stat in stats}
        # Nearly all readings have the same layers, which are stored once.
        self.sequences: dict[tuple[tuple[str, int], ...], int] = {}
        self.sequence_of_image: list[int] = []

    def add(self, image: object, reading: Reading) -> None:
        sequence = tuple(zip(reading.names, reading.positions, strict=True))
        self.sequence_of_image.append(self.sequences.setdefault(sequence, len(self.sequences)))
        self.images.append(image)
        for stat, values in self.values.items():
            values.append(np.array(reading.reduced) if stat == "cent" else getattr(reading, stat))

    def table(self) -> pd.DataFrame:
        layers = pd.DataFrame(
            [
                (n, i, *tap)
                for sequence, n in self.sequences.items()
                for i, tap in enumerate(sequence)
            ],
            columns=["sequence", "layer", "name", "positions"],
        )
        images = pd.DataFrame(
            {"image": self.images, "sequence": np.array(self.sequence_of_image, int)}
        )
        table = images.merge(layers.astype({"sequence": int}), how="left").drop(columns="sequence")
        return table.assign(**{s: np.concatenate([[], *v]) for s, v in self.values.items()})


class FilterRows:
    """A row for each image, and a column ``NAME/FILTER`` for each filter."""

    def __init__(self) -> None:
        self.filters: list[tuple[str, int]] = []
        self.rows: dict[object, np.ndarray] = {}

    def add(self, image: object, reading: Reading) -> None:
        filters = list(zip(reading.names, map(len, reading.reduced), strict=True))
        if self.rows and filters != self.filters:
            raise other_layers(image)
        self.filters, self.rows[image] = filters, np.concatenate(reading.reduced, dtype=np.float32)

    def table(self) -> pd.DataFrame:
        columns = [f"{name}/{number}" for name, count in self.filters for number in range(count)]
        values = np.array(list(self.rows.values())).reshape(len(self.rows), len(columns))
        return pd.DataFrame(values, pd.Index(self.rows, name="image"), columns).reset_index()


def other_layers(image: object) -> GmlibError:
    """A model that branches may give two images different filters."""
    return GmlibError(f"Image {image} meets other layers than the first. Measure it apart.")
