"""The user's own segmenter: what its ONNX graph takes, or why it does not fit."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from lucc_perception.anomaly.settings import WINDOW, AnomalySettings
from lucc_perception.errors import LuccError, first_line
from lucc_perception.geometry.resizing import Size

_SIDES = (112, 4096)
_STRIDE = 32  # most segmenters need multiples of this


@dataclass(frozen=True)
class Segmenter:
    """A graph from one image to Cityscapes' logits."""

    path: Path
    graph: Any  # an `onnx.ModelProto`
    input_name: str
    size: Size
    channels_last: bool
    rgb: bool
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @property
    def working_size(self) -> Size:
        """Return the nearest size that the other networks take."""
        width, height = (round(side / WINDOW) * WINDOW for side in self.size)
        return width, height

    @property
    def digest(self) -> str:
        """Identify the graph and how it is fed."""
        feeding = repr((self.size, self.rgb, self.mean, self.std)).encode()
        return hashlib.sha256(self.graph.SerializeToString() + feeding).hexdigest()[:16]


def _three_numbers(name: str, texts: tuple[str, ...]) -> tuple[float, ...]:
    try:
        first, second, third = map(float, texts * 3 if len(texts) == 1 else texts)
    except ValueError:
        raise LuccError(f"{name} is {','.join(texts)!r}; give one number or three") from None
    return first, second, third


def _size(path: Path, stated: Size, asked: str, default: Size) -> Size:
    """A side of 0 is one that the graph leaves open."""
    try:
        width, height = (
            map(int, asked.lower().replace("\u00d7", "x").split("x")) if asked else stated
        )
    except ValueError:
        raise LuccError(f"segmenter_size is {asked!r}; write it as 1024x512") from None
    if any(fixed not in (0, side) for fixed, side in zip(stated, (width, height), strict=True)):
        raise LuccError(f"{path}: its input is {stated[0]}x{stated[1]}, not {asked}")
    width, height = (
        side or round(usual / _STRIDE) * _STRIDE
        for side, usual in zip((width, height), default, strict=True)
    )
    if not _SIDES[0] <= min(width, height) <= max(width, height) <= _SIDES[1]:
        raise LuccError(f"{path}: {width}x{height} has a side outside {_SIDES[0]} to {_SIDES[1]}")
    return width, height


@lru_cache(1)
def _parse(path: Path, _changed_ns: int) -> Any:
    import onnx  # noqa: PLC0415 (slow, and needed for nothing else at run time)

    return onnx.load(path, format="protobuf")


def read_segmenter(settings: AnomalySettings, default: Size) -> Segmenter:
    """Read the graph that the settings name. One of any size runs at about `default`."""
    path = Path(settings.segmenter).expanduser().absolute()
    try:
        graph = _parse(path, path.stat().st_ctime_ns)
    except Exception as error:  # the file system, protobuf and ONNX each have errors of their own
        raise LuccError(f"{path}: not a readable ONNX graph: {first_line(error)}") from error
    constants = {constant.name for constant in graph.graph.initializer}
    inputs = [one for one in graph.graph.input if one.name not in constants]
    if len(inputs) != 1:
        raise LuccError(f"{path}: it has {len(inputs)} inputs; a segmenter takes one image")
    shape = [max(side.dim_value, 0) for side in inputs[0].type.tensor_type.shape.dim]
    if len(shape) != len("NCHW") or shape[0] > 1 or len("RGB") not in (shape[1], shape[3]):
        given = "x".join(str(side or "?") for side in shape)
        raise LuccError(f"{path}: its input is {given}, not 1x3xHxW or 1xHxWx3")
    channels_last = shape[1] != len("RGB")
    height, width = shape[1:3] if channels_last else shape[2:]
    mean = _three_numbers("segmenter_mean", settings.segmenter_mean)
    std = _three_numbers("segmenter_std", settings.segmenter_std)
    if not all(0 <= x <= 1 for x in mean) or not all(0 < x <= 1 for x in std):
        raise LuccError("segmenter_mean and segmenter_std are for pixels in 0 to 1: divide by 255")
    size = _size(path, (width, height), settings.segmenter_size, default)
    rgb = settings.segmenter_order == "rgb"
    return Segmenter(path, graph, inputs[0].name, size, channels_last, rgb, mean, std)
