"""What the parts of the benchmark share."""

import os
import pickle
import subprocess
import sys
import time

import pandas as pd

from gmlib.data.manifests import ImageSet, data_set

ROUNDS = 5


def photographs(count):
    files = ImageSet("imagenette", count, seed=7).files
    return [str(data_set("imagenette").checked_path(path)) for path in files.index]


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def run_command(*arguments, processes=1):
    """Seconds and peak megabytes of one gmlib command."""
    # A child inherits its parent's peak memory, so a small process stands in between.
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={processes}"]
    python = [sys.executable, *torchrun * (processes > 1)]
    command = [sys.executable, "-c", launcher, *python, "-m", "gmlib", *map(str, arguments)]
    start = time.perf_counter()
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode:
        sys.exit(run.stderr)
    peak_bytes = int(run.stdout) * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, peak_bytes / 1e6


class Apart:
    """A contender in a process of its own, as a user would run it.

    Together they would disturb each other: torchlens rewraps torch, and a plain script's speed
    depends on what memory its process has freed before. ``make()`` gives ``run(inputs, ...)``.
    """

    def __init__(self, make, **environment):
        command = [sys.executable, "-c", "from benchmarks.timing import serve; serve()"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=os.environ | environment, **pipes)
        self.options = {}
        pickle.dump(make, self.process.stdin)

    def __call__(self, inputs):
        pickle.dump((inputs, self.options), self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def at_best_batch(self, inputs, sizes=(1, 2, 4, 8)):
        trials = {size: [] for size in sizes}
        for size in sizes * 3:
            self.options = {"batch_size": size}
            trials[size].append(seconds(self, inputs))
        self.options = {"batch_size": min(trials, key=lambda size: min(trials[size]))}
        return self.options["batch_size"]


def serve():
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    run = pickle.load(sys.stdin.buffer)()
    while sys.stdin.buffer.peek():
        inputs, options = pickle.load(sys.stdin.buffer)
        pickle.dump(run(inputs, **options), answers)
        answers.flush()


def race(contenders, rounds=ROUNDS):
    """``{title: (run, inputs)}``, against the first. Rounds alternate, so a slow spell hits all."""
    times = 1000 * pd.DataFrame(
        {title: seconds(run, inputs) / len(inputs) for title, (run, inputs) in contenders.items()}
        for _ in range(rounds)
    )
    for run, _ in contenders.values():
        if isinstance(run, Apart):
            run.process.communicate()
    ratios = times.div(times.iloc[:, 0], axis=0)
    table = {"ms an image": times.median(), "× gmlib's": ratios.median()}
    return pd.DataFrame(table | {"lowest": ratios.min(), "highest": ratios.max()})
