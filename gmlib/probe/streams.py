"""The measuring loop: each core decodes and measures its own batches, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from itertools import chain, groupby, islice
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gmlib.errors import GmlibError
from gmlib.probe.devices import full_float32
from gmlib.probe.probe import Probe, Reading

Sample = tuple[Any, Any]  # a label, and what to load
Result = tuple[Any, Reading | GmlibError]  # the label, and a reading or why loading failed

# About one ImageNet image. The activations of a larger batch fall out of the CPU's cache.
_INPUT_VALUES_PER_BATCH = 3 * 224 * 224
_IMAGES_PER_GPU_BATCH = 32
_LARGEST_BATCH = 64
# Streams share the interpreter lock. Cores beyond this many go to threads within each stream.
_MOST_STREAMS = 8
# For fewer samples, tuning takes longer than it saves.
WORTH_TUNING = 12


def read_all(
    probe: Probe,
    samples: Iterable[Sample],
    load: Callable[[Any], np.ndarray | Tensor],
    count: int | None,
    batch_size: int | None = None,
) -> Iterator[Result]:
    """Yield each sample's result, in order. ``count`` is the size of the whole job, if known."""
    on_cpu = probe.device.type == "cpu"
    turn = nullcontext() if on_cpu else Lock()  # On a GPU, the other streams only decode.

    def try_load(source: Any) -> Tensor | GmlibError:
        try:
            return torch.as_tensor(load(source))
        except GmlibError as error:
            return error

    def read_batch(batch: Sequence[Sample]) -> list[Result]:
        results: list[Result] = []
        loaded = ((label, try_load(source)) for label, source in batch)
        for shape, alike in groupby(loaded, key=lambda pair: getattr(pair[1], "shape", None)):
            labels, values = zip(*alike, strict=True)
            with turn:
                readings = values if shape is None else probe(torch.stack(values), labels)
            results += zip(labels, readings, strict=True)
        return results

    samples = iter(samples)
    for label, source in samples:
        if isinstance(example := try_load(source), Tensor):
            break
        yield label, example
    else:
        return
    with full_float32():
        is_short = count is not None and count < WORTH_TUNING and not probe.bfloat16
        if is_short and probe.route == "untuned":
            yield label, probe(example[None], [label])[0]
        else:
            samples = chain([(label, source)], samples)
            if probe.route == "untuned":
                probe.tune(example, label)

        room = _INPUT_VALUES_PER_BATCH * (1 if on_cpu else _IMAGES_PER_GPU_BATCH)
        size = batch_size or min(max(room // max(example.numel(), 1), 1), _LARGEST_BATCH)
        size = 1 if probe.needs_single_samples else size
        yield from _in_streams(read_batch, iter(lambda: list(islice(samples, size)), []))


def _in_streams(read: Callable[[Any], list[Result]], batches: Iterator) -> Iterator[Result]:
    cores = torch.get_num_threads()
    first = list(islice(batches, min(cores, _MOST_STREAMS)))
    if not (streams := len(first)):
        return
    threads = cores // streams
    pool = ThreadPoolExecutor(streams, initializer=torch.set_num_threads, initargs=(threads,))
    pending: deque[Future] = deque()
    try:
        for batch in chain(first, batches):
            pending.append(pool.submit(read, batch))
            if len(pending) > 4 * streams:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)  # The workers also changed torch's default for new threads.
