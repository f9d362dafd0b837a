"""Where gmlib's files are, and how they are hashed and written."""

import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from gmlib.errors import GmlibError

PACKAGE = Path(__file__).parent


def project_root() -> Path:
    """The folder that holds ``book``, ``notebooks`` and ``data_manifest``."""
    if chosen := os.environ.get("GMLIB_PROJECT"):
        return Path(chosen).resolve()
    in_wheel = PACKAGE / "project"
    return in_wheel if in_wheel.is_dir() else PACKAGE.parent


def cache_folder() -> Path:
    return Path(os.environ.get("GMLIB_CACHE") or user_cache_path("gmlib")).resolve()


def data_folder() -> Path:
    """The folder with one subfolder a data set."""
    return Path(os.environ.get("GMLIB_DATA") or cache_folder() / "data").resolve()


def find_in_data(*patterns: str) -> list[Path]:
    """What matches in the data folder, or in one of its subfolders."""
    globs = [glob for pattern in patterns for glob in (pattern, f"*/{pattern}")]
    return [path for glob in globs for path in sorted(data_folder().glob(glob))]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()


def source_digest() -> str:
    """A hash of gmlib's code. Files are read as text, so line ends do not count."""
    return digest(
        path.read_text("utf-8")
        for path in sorted([*PACKAGE.rglob("*.py"), *PACKAGE.glob("*/*.html")])
    )


def require_writable(path: Path) -> None:
    """Refuse, before any work, a place where its result could not be saved."""
    folder = path if path.is_dir() else next(p for p in path.absolute().parents if p.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise GmlibError(f"Cannot write in {folder}. Choose another place for {path.name}.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of ``path`` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
