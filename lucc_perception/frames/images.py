"""Reading and writing image files."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lucc_perception.arrays import Array
from lucc_perception.errors import FrameError, LuccError, first_line
from lucc_perception.files import atomic_path, make_private_folder
from lucc_perception.frames import jpeg
from lucc_perception.frames.frame import check_size

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".dib", ".heic", ".heif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"}
    | {".pbm", ".pcx", ".pgm", ".png", ".pnm", ".ppm", ".qoi", ".sgi", ".tga", ".tif", ".tiff"}
    | {".webp"}
)
_NOT_IN_OPENCV = ("PCX", "QOI", "SGI", "TGA")


def decode_image(data: bytes, flags: int = cv2.IMREAD_COLOR) -> Array:
    """Decode a compressed picture; by default to upright 8-bit BGR."""
    try:
        with Image.open(io.BytesIO(data)) as header:
            check_size(*header.size)
            if header.format in _NOT_IN_OPENCV:
                header.convert("RGB").save(plain := io.BytesIO(), "BMP")
                data = plain.getvalue()
        if data.startswith(jpeg.START):
            return jpeg.decode_jpeg(data, flags)
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except Image.DecompressionBombError as error:
        raise FrameError(first_line(error)) from error
    except (OSError, ValueError, IndexError, RuntimeError, cv2.error) as error:
        raise FrameError("not an image, or a damaged one") from error
    if image is None:
        raise FrameError("the image is damaged or cut off")
    return image


def count_pages(path: Path) -> int:
    """Count the pictures in an image file, less the previews that cameras put in a JPEG."""
    try:
        with Image.open(path) as image:
            return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    except Exception:  # Pillow's readers each fail in their own way
        return 1


def read_image(path: Path, flags: int = cv2.IMREAD_COLOR) -> Array:
    """Read an image file; the error names it."""
    try:
        return decode_image(path.read_bytes(), flags)
    except OSError as error:
        raise FrameError(f"{path}: {error.strerror}") from error
    except FrameError as error:
        raise FrameError(f"{path}: {error}") from error


def write_image(path: Path, image: Array) -> None:
    """Write an image in the format that its suffix names."""
    make_private_folder(path.parent)
    with atomic_path(path) as scratch:
        scratch.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())


def list_images(folder: Path) -> list[Path]:
    """Return a folder's image files by name, without hidden or stray files."""
    if not folder.is_dir():
        raise LuccError(f"{folder}: no such folder")
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and not path.is_dir()
    )
