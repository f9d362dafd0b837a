"""The entropies of every tap, for each image."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from gmlib.producers.running import probe_for, read
from gmlib.producers.specs import Profile


def produce(spec: Profile, units: Sequence[str]) -> Iterator[pa.Table]:
    probe = probe_for(spec.network, spec.taps, spec.rectify)
    for path, reading in read(probe, spec.images, units, spec.framing, spec.corruption):
        yield pa.table(
            {
                "image": [path] * len(reading.names),
                "layer": np.arange(len(reading.names)),
                "name": reading.names,
                "positions": reading.positions,
                "channels": reading.channels,
                **{stat: getattr(reading, stat).astype(np.float32) for stat in spec.stats},
            }
        )
