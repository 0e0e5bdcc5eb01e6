"""Telling a JPEG that holds every pixel from one that is cut off, whatever its last bytes are.

A decoder takes an end marker or zeros after a cut for the picture's end, and makes up the rest. So
the test is another: a picture is whole if it does not depend on what follows its data.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.errors import FrameError

START, _END = b"\xff\xd8", b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")  # restart markers lie within a scan
_FRAMES, _SEQUENTIAL, _PROGRESSIVE = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}, 0xC1, 0xC2
_TABLES, _SCAN = 0xC4, 0xDA
_FILLER = b"\xa7\xff\x00\xdb\xe9\xf5\xbe\x6d\x9c"  # the 64 bits that libjpeg reads ahead
_OWN_ZEROS = 2  # bytes in which the last blocks' codes may well end


class _Scans(NamedTuple):
    data: bytes  # the file up to the end of its last scan
    marked: bool  # an end marker follows
    streamed: bool  # rows are decoded as the data comes, before any end marker is seen
    plain_is_zeros: bool  # its tables may code a plain area as a run of zeros


def decode_jpeg(data: bytes, flags: int = cv2.IMREAD_COLOR) -> Array:
    """Decode a JPEG with or without its end marker or padding, or refuse it as cut off."""
    scans = _read_scans(data)
    bare = scans.data.rstrip(b"\0")
    zeros = len(scans.data) - len(bare)
    if zeros <= _OWN_ZEROS:
        image = _whole(scans, flags)
    else:
        image = _whole(scans._replace(data=bare + bytes(_OWN_ZEROS), marked=False), flags)
        # Unlike padding, the zeros of a plain last row last just to its end.
        shorter = scans._replace(data=scans.data[: -_OWN_ZEROS - 1], marked=False)
        if image is None and scans.plain_is_zeros and _whole(shorter, flags) is None:
            image = _whole(scans._replace(marked=False), flags)
    if image is None:
        raise FrameError("the image is damaged or cut off")
    return image


def check_ending(data: bytes) -> None:
    """Refuse a cut-off JPEG whose lack of an end marker, or padding, hides that from FFmpeg."""
    bare = data.rstrip(b"\0")
    if not bare.endswith(_END) or bare.endswith(bytes(_OWN_ZEROS + 1) + _END):
        decode_jpeg(data)


def _whole(scans: _Scans, flags: int) -> Array | None:
    """Return the picture, unless other bytes after its data would make it another."""
    if scans.streamed:
        image = _decode(scans.data + _FILLER, flags)
        if image is None or (scans.marked and _fails_without_data()):
            return image
    elif scans.marked:  # every scan is there, so nothing is filled in
        return _decode(scans.data + _END, flags)
    else:
        image = _decode(scans.data + _FILLER + _END, flags)
    other = _decode(scans.data + _END, flags)
    return (
        image if image is not None and other is not None and np.array_equal(image, other) else None
    )


def _decode(data: bytes, flags: int) -> Array | None:
    with suppress(cv2.error):
        return cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    return None


@cache
def _fails_without_data() -> bool:
    """Tell whether OpenCV refuses a JPEG whose data runs out. Old releases return some rows."""
    data = cv2.imencode(".jpg", np.eye(64, dtype=np.uint8) * 255)[1].tobytes()
    return _decode(data[:-64], cv2.IMREAD_COLOR) is None


def _read_scans(data: bytes) -> _Scans:
    """Walk the markers, and refuse a file that lacks a scan."""
    kind, place, start, end, count = 0, len(START), 0, 0, 0
    missing: set[tuple[int, int]] = set()  # components and their coefficients
    zero_codes: set[int] = set()
    marker = _MARKER.search(data, place)
    while marker and marker[0] not in (START, _END):
        start, code = marker.end(), marker[0][1]
        place = start + int.from_bytes(data[start : start + 2], "big")
        fields, marker = data[start + 2 : place], _MARKER.search(data, place)
        if code in _FRAMES:
            kind, missing = code, {(part, n) for part in fields[6::3] for n in range(64)}
        elif code == _TABLES:
            zero_codes.update(_zero_codes(fields))
        elif code == _SCAN and len(fields) > 3 and place < len(data):
            count, end = count + 1, marker.start() if marker else len(data)
            first, last, bits = fields[-3:] if kind & 3 == _PROGRESSIVE & 3 else (0, 63, 0)
            if not bits & 15:  # or a later scan adds the lowest bits
                missing -= {(part, n) for part in fields[1:-3:2] for n in range(first, last + 1)}
            if not missing:
                break
    if missing or not end:
        raise FrameError("the image is damaged or cut off")
    # Before a marker there may be any number of 0xFF.
    marked = marker is not None and marker[0] != START
    streamed = count == 1 and kind <= _SEQUENTIAL
    return _Scans(data[:end].rstrip(b"\xff"), marked, streamed, not streamed or zero_codes == {0})


def _zero_codes(tables: bytes) -> Iterator[int]:
    """Yield what a code of zeros means in each Huffman table; 0 is no change, or a block's end."""
    while len(tables) > 17:
        yield tables[17]
        tables = tables[17 + sum(tables[1:17]) :]
