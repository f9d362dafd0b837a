"""The parts that time `gmlib.measure` beside its rivals."""

import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from benchmarks import rivals
from benchmarks.timing import at_best_batch, photographs, race, run_command
from families import PRETRAINED, Routed, cnn, with_random_norms
from huggingface_hub import hf_hub_download
from reference import PREPROCESS, load, values
from torch import nn
from torchvision.models import resnet50

from gmlib import measure
from gmlib.data.manifests import DEFAULT_MODEL
from gmlib.probe.devices import full_float32
from gmlib.probe.models import load_model
from gmlib.probe.transforms import IMAGENET, own_preprocessing


def difference(ours, theirs):
    return np.abs(ours[["gm", "joint"]].to_numpy()[: len(theirs)] - theirs.to_numpy()).max()


def speed():
    """ResNet-50, 53 taps, both entropies, from files to the table. gmlib's set-up is included."""
    model, paths = load_model(DEFAULT_MODEL), photographs(400)
    ours = measure(model, paths[:16])
    contenders = {"gmlib.measure": (partial(measure, model), paths)}
    contenders["gmlib.measure in bf16"] = partial(measure, model, precision="bf16"), paths
    for title, rival, library, count in [
        ("hook script", rivals.hook_script, "torch", 200),
        ("eager forward pass", rivals.forward_only, "torch", 200),
        ("OpenVINO forward pass", rivals.openvino_forward, "openvino", 400),
        ("torchlens", rivals.torchlens_script, "torchlens", 32),
    ]:
        if not find_spec(library):
            print(f"{title}: skipped, as the extra `bench` is not installed")
            continue
        run, size = at_best_batch(partial(rival, model), paths[: max(count // 50, 2) * 8])
        contenders[f"{title}, batch {size}"] = run, paths[:count]
        if (theirs := run(paths[:16])) is not None:
            print(f"{title}: at most {difference(ours, theirs):.1e} bits from gmlib")
    return race(contenders)


def bf16():
    """What bfloat16 does to Table 1, on its 1,000 images."""
    paths, rows = photographs(1000), {}
    gm = {
        p: values(measure(DEFAULT_MODEL, paths, precision=p))[..., 0] for p in ("float32", "bf16")
    }
    errors = np.abs(gm["bf16"] - gm["float32"])
    print(f"Error in bits: mean {errors.mean():.4f}, largest {errors.max():.4f}")
    for precision, bits in gm.items():
        slopes, intercepts = np.polyfit(np.arange(49), bits[:, :49].T, 1)
        rows[precision] = {
            "slope": slopes.mean(),
            "SD of slopes": slopes.std(ddof=1),
            "intercept": intercepts.mean(),
            "r": np.corrcoef(np.arange(49), bits[:, :49].mean(axis=0))[0, 1],
            "layer 48": bits[:, 48].mean(),
        }
    return pd.DataFrame(rows).map("{:.6f}".format)


def _family_cases():
    """(title, model, inputs, the hook script's options)"""
    paths = photographs(200)
    for title, family in PRETRAINED.items():
        model = load_model(family.name)
        own = own_preprocessing(model)
        read = partial(load, transform=PREPROCESS if own is IMAGENET else own.transform)
        options = {"read": read, "tapped": family.tapped, "special_tokens": family.special_tokens}
        yield title, model, paths, options
    torch.manual_seed(0)
    volumes = torch.randn(100, 1, 64, 64, 64)
    yield "3-D CNN", cnn(3), volumes, {"read": torch.clone, "tapped": nn.BatchNorm3d}
    yield "branching", Routed(), paths, {}


def families():
    """Each family against the hook script. The last two have seeded random weights."""
    rows = {}
    for title, model, inputs, options in _family_cases():
        sizes = (1,) if title == "branching" else (1, 2, 4, 8)  # A batch would take one branch.
        rival = partial(rivals.hook_script, model, **options)
        run, size = at_best_batch(rival, inputs[:8], sizes)
        gap = difference(measure(model, inputs[:16]), run(inputs[:8]))
        times = race({"gmlib": (partial(measure, model), inputs), "hooks": (run, inputs[:40])})
        rows[title] = {"gmlib ms": times.iloc[0, 0], **times.iloc[1], "batch": size}
        rows[title]["bits apart"] = f"{gap:.0e}"
    table = pd.DataFrame(rows).T.infer_objects()
    print(f"Geometric mean: {np.exp(np.log(table.iloc[:, 2]).mean()):.2f} times as fast")
    return table.rename(columns={"ms an image": "hook script ms"})


def start():
    """One image from the command line, start-up included."""
    weights = hf_hub_download(f"timm/{DEFAULT_MODEL}", "model.safetensors")

    def python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return lambda paths: subprocess.run([*command, *paths], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        runs = {
            "minimal torch script": python("-c", rivals.MINIMAL_SCRIPT, weights),
            "gmlib measure": python("-m", "gmlib", "measure"),
            "with --out": python("-m", "gmlib", "measure", "--out", Path(folder, "a.parquet")),
        }
        times = race({title: (run, photographs(1)) for title, run in runs.items()}, rounds=7)
    return times.rename(columns={"× gmlib's": "× the script's"})


def scale():
    """`gmlib measure` on a folder, start-up included. Larger folders repeat the photographs."""
    paths, rows, tables = photographs(1000), {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for count, processes in [(1000, 1), (1000, 2), (10_000, 1)]:
            (images := Path(folder, str(count))).mkdir(exist_ok=True)
            for number in range(len(list(images.iterdir())), count):
                (images / f"{number}.jpg").symlink_to(paths[number % len(paths)])
            out = Path(folder, f"{count}-{processes}")
            elapsed, peak = run_command("measure", images, "--out", out, processes=processes)
            size = sum(file.stat().st_size for file in out.iterdir()) / 1e6
            row = {"seconds": elapsed, "peak MB a process": peak, "MB on disk": size}
            rows[f"{count:,} images, {processes} process(es)"] = row
            tables[count, processes] = pd.read_parquet(out)
    print(f"Two processes give the same table as one: {tables[1000, 1].equals(tables[1000, 2])}")
    return pd.DataFrame(rows).T


def cuda():
    """ResNet-50 with seeded random weights, on batches that are already on the GPU."""
    if not torch.cuda.is_available():
        return pd.Series({"CUDA devices": 0}).to_frame("skipped")
    torch.manual_seed(0)
    model = with_random_norms(resnet50()).cuda()
    images = torch.randn(1024, 3, 224, 224, device="cuda")

    def script(inputs, batch_size):
        with full_float32():
            return rivals.hook_script(model, inputs, batch_size, read=torch.clone)

    run, size = at_best_batch(script, images[:256], (16, 32, 64, 128))
    print(f"At most {difference(measure(model, images[:64]), run(images[:64])):.1e} bits apart")
    return race({"gmlib": (partial(measure, model), images), f"hooks, batch {size}": (run, images)})
