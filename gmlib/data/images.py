"""Finding image files, and decoding them to RGB."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError, features

from gmlib.errors import GmlibError

FORMATS = (
    "JPEG",
    "PNG",
    "TIFF",
    "WEBP",
    "BMP",
    "GIF",
    "JPEG2000",
    "PPM",
    *["AVIF"] * bool(features.check("avif")),
)
# A file with one of these is meant as an image: if it cannot be read, that is reported.
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".avif"}
SUFFIXES |= {".jp2", ".ppm", ".pgm", ".heic", ".heif", ".jxl"}
# Resizing the short side to 256 would blow a thinner strip up to gigabytes.
LONGEST_ASPECT = 100


def find_images(paths: Iterable[str | os.PathLike]) -> list[str]:
    """The given files and, in sorted order, the images under the given folders: each one once."""
    found: list[Path] = []
    for path in (Path(given).expanduser() for given in paths):
        if path.is_dir():
            if not (inside := list(_images_under(path, frozenset()))):
                raise GmlibError(f"{path} holds no images. gmlib reads {', '.join(FORMATS)}.")
            found += inside
        elif path.exists():
            found.append(path)
        else:
            raise GmlibError(f"{path} does not exist. Give an image file or a folder of images.")
    return list(dict.fromkeys(map(str, found)))


def _images_under(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in ancestors:  # a link back up the tree
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _images_under(path, ancestors | {real})
        elif path.suffix.lower() in SUFFIXES or _has_image_content(path):
            yield path


def _has_image_content(path: Path) -> bool:
    if path.is_file():
        with suppress(OSError, ValueError), Image.open(path, formats=FORMATS):
            return True
    return False


def read_image(path: str | os.PathLike) -> Image.Image:
    """Decode by content, upright, to 8-bit RGB. Alpha is dropped; of frames, the first is taken."""
    with _naming_failures(path), Image.open(path, formats=FORMATS) as image:
        return upright_rgb(image, path)


def upright_rgb(image: Image.Image, label: object) -> Image.Image:
    """The same for an open image, which is not changed."""
    with _naming_failures(label):
        if max(image.size) > LONGEST_ASPECT * min(image.size):
            raise ValueError(f"it is over {LONGEST_ASPECT} times as long as it is wide")
        image.load()
        rgb = _to_rgb(image)
        with suppress(Exception):  # Damaged metadata fails in many ways; the pixels are fine.
            rgb.getexif()[ExifTags.Base.Orientation] = image.getexif()[ExifTags.Base.Orientation]
            ImageOps.exif_transpose(rgb, in_place=True)
        return rgb


@contextmanager
def _naming_failures(label: object) -> Iterator[None]:
    try:
        yield
        return
    except GmlibError:
        raise
    except UnidentifiedImageError as error:
        reason, cause = f"it is empty, damaged, or not one of {', '.join(FORMATS)}", error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason, cause = str(error).rstrip("."), error  # type: ignore[assignment]
    raise GmlibError(f"Cannot read {label}: {reason}. Replace, convert or remove it.") from cause


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise ValueError("its floating-point pixels have no set range")
    if image.mode.startswith("I"):  # Pillow's own conversion clips these at 255.
        values = np.asarray(image)
        if values.min() < 0 or values.max() > 65535:
            raise ValueError("its pixels do not fit 16 unsigned bits")
        image = Image.fromarray(np.rint(values / np.float32(257)).astype(np.uint8))
    elif image.mode == "P":
        image = image.convert("RGBA")
    return image.convert("RGB")
