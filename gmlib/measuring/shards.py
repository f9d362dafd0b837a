"""A folder of Parquet shards that holds one measurement, however often it was stopped.

A shard is named after the paths, sizes and dates of its images, and appears whole or not at all.
So what is finished can be read from the folder, and there is no log to fall out of step with it.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from gmlib.data.images import read_image
from gmlib.errors import GmlibError
from gmlib.files import digest, replacing
from gmlib.measuring.inputs import printable
from gmlib.measuring.rows import other_layers

FORMAT_VERSION = 1
RESPONSE = "response to noise"  # A setting that is compared with room for rounding.
_LARGEST_MEAN_SIZE = 256
_SETTINGS = "_settings.json"  # Readers of Parquet folders pass over names with _ or . in front.


@dataclass(frozen=True)
class Shard:
    number: int
    key: str
    paths: list[str]


class ShardFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Take the folder for this run. If it ends with no shard in it, it is removed."""
        self.path.mkdir(parents=True, exist_ok=True)
        if any(self.path.glob("[!.]*")) and not (self.path / _SETTINGS).exists():
            raise GmlibError(f"{self.path} has other files. Choose a new or an empty folder.")
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise GmlibError(f"Another run is writing to {self.path}. Wait, or stop it.") from None
        try:
            yield
        finally:
            lock.release()
            if not self._files():
                with suppress(OSError):
                    for name in (_SETTINGS, ".lock"):
                        (self.path / name).unlink(missing_ok=True)
                    self.path.rmdir()

    def plan(self, paths: Sequence[str], settings: dict[str, Any]) -> list[Shard]:
        """Clear away what is outdated, and return the shards that are still to be measured."""
        mean_size = min(max(self._open(settings, len(paths)) // 8, 1), _LARGEST_MEAN_SIZE)
        shards = [Shard(n, _key(group), group) for n, group in enumerate(_groups(paths, mean_size))]
        by_key = {shard.key: shard for shard in shards}
        found = {file: by_key.get(file.stem.partition("-")[2]) for file in self._files()}
        self._refuse_to_lose([file for file, shard in found.items() if not shard], paths)
        for scratch in self.path.glob(f".{'?' * 32}.tmp"):
            scratch.unlink()
        done = set()
        for file, shard in found.items():
            if shard and _is_final(file, shard):
                file.replace(self._file(shard, is_empty=file.name.startswith("_")))
                done.add(shard.key)
            else:
                file.unlink()
        return [shard for shard in shards if shard.key not in done]

    def require_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        try:
            stored = json.loads((self.path / _SETTINGS).read_text("utf-8"))
            version, earlier = stored["format"], stored["settings"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise GmlibError(
                f"{self.path / _SETTINGS} is missing or damaged. Choose another place. Under "
                "torchrun, every machine must see the same folder."
            ) from error
        if version > FORMAT_VERSION:
            raise GmlibError(f"{self.path} was written by a newer gmlib. Upgrade gmlib.")
        now = json.loads(json.dumps(settings))
        then, response = earlier.get(RESPONSE, []), now.pop(RESPONSE)
        if names := [name for name in now if now[name] != earlier.get(name)]:
            raise GmlibError(
                f"{self.path} was begun with another {names[0]}: {earlier.get(names[0])}, not "
                f"{now[names[0]]}. Use the same settings, choose another place, or delete it."
            )
        if len(then) != len(response) or not np.allclose(then, response, rtol=0, atol=2e-4):
            raise GmlibError(
                f"{self.path} was begun with another model or transform: the entropies of a test "
                "picture differ. Undo the change, choose another place, or delete it."
            )
        return stored

    def write(self, shard: Shard, table: pd.DataFrame, unreadable: dict[str, str]) -> None:
        rows = pa.Table.from_pandas(table, preserve_index=False)
        notes = {"PANDAS_ATTRS": json.dumps(table.attrs), "unreadable": json.dumps(unreadable)}
        with replacing(self._file(shard, table.empty)) as scratch:
            pq.write_table(rows.replace_schema_metadata(notes), scratch, compression="zstd")

    def unreadable(self) -> list[str]:
        files = sorted(self._files(), key=lambda file: file.name.lstrip("_"))
        return [reason for file in files for reason in _unreadable(file).values()]

    def tables(self) -> Iterator[pa.Table]:
        """The shards that have rows, in the images' order."""
        columns = None
        for file in self._files():
            if not file.name.startswith("_"):
                with pq.ParquetFile(file) as shard:
                    table = shard.read()
                if (columns := columns or table.column_names) != table.column_names:
                    raise other_layers(table["image"][0])
                yield table

    def remove(self) -> None:
        for file in self._files():
            file.unlink()

    def _open(self, settings: dict[str, Any], images: int) -> int:
        """The number of images that the folder was begun with."""
        if not self._files():
            stored = {"format": FORMAT_VERSION, "images": images, "settings": settings}
            with replacing(self.path / _SETTINGS) as scratch:
                scratch.write_text(json.dumps(stored, indent=2), "utf-8")
        return self.require_settings(settings)["images"]

    def _refuse_to_lose(self, outdated: list[Path], paths: Sequence[str]) -> None:
        wanted = set(map(printable, paths)) if outdated else set()
        for file in outdated:
            with suppress(OSError, pa.ArrowException):
                images = pq.read_table(file, columns=["image"])["image"].unique().to_pylist()
                if others := [image for image in images if image not in wanted]:
                    raise GmlibError(
                        f"{file} holds the measurements of {others[0]}, which is not among these "
                        "images. Give the earlier images too, spelt as before, choose another "
                        "place, or delete that file."
                    )

    def _file(self, shard: Shard, is_empty: bool) -> Path:
        return self.path / f"{'_' * is_empty}{shard.number:08}-{shard.key}.parquet"

    def _files(self) -> list[Path]:
        return sorted(self.path.glob(f"*{'[0-9]' * 8}-{'[0-9a-f]' * 16}.parquet"))


def _groups(paths: Sequence[str], mean_size: int) -> Iterator[list[str]]:
    """A path's own hash says if it ends a group, so a new or lost file upsets only its own."""
    group = []
    for path in paths:
        group.append(path)
        if int(digest([printable(path)]), 16) % mean_size == 0 or len(group) == 4 * mean_size:
            yield group
            group = []
    if group:
        yield group


def _key(paths: list[str]) -> str:
    def state(path: str) -> str:
        with suppress(OSError):
            status = Path(path).stat()
            return f"{status.st_size} {status.st_mtime_ns}"
        return ""

    return digest(f"{printable(path)} {state(path)}" for path in paths)[:16]


def _unreadable(file: Path) -> dict[str, str]:
    return json.loads(pq.read_schema(file).metadata[b"unreadable"])


def _is_final(file: Path, shard: Shard) -> bool:
    """Whether it is whole, and what could not be read still cannot."""
    try:
        unreadable = _unreadable(file)
    except (OSError, pa.ArrowException):
        return False
    for path in shard.paths:
        if printable(path) in unreadable:
            with suppress(GmlibError):
                read_image(path)
                return False
    return True
