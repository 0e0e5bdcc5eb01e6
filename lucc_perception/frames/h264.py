"""Noticing that an H.264 stream lacks a frame that others build on, which FFmpeg hides."""

import re
from collections.abc import Iterator
from contextlib import suppress

_START_CODE = re.compile(rb"\0\0\x01")
_SLICE, _IDR, _SEI, _SEQUENCE = 1, 5, 6, 7
_RECOVERY_POINT = 6
_ESCAPE = b"\0\0\3", b"\0\0"
_PLAIN_PROFILES = (66, 77, 88)
_HEADER_BYTES, _FIELD_BYTES = 512, 12


class _Bits:
    """Reads the fields of a unit. Past its end, it raises `ValueError`."""

    def __init__(self, data: bytes) -> None:
        self._bits = "".join(f"{byte:08b}" for byte in data.replace(*_ESCAPE))

    def fixed(self, count: int) -> int:
        field, self._bits = self._bits[:count], self._bits[count:]
        return int(field, 2)

    def golomb(self) -> int:
        return self.fixed(2 * self._bits.index("1") + 1) - 1


def _skip_scaling_list(bits: _Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.golomb()
        if not (scale := (scale + (code + 1) // 2 * (1 if code % 2 else -1)) % 256):
            return


def _number_bits(sequence: bytes) -> int:
    """Return the width of `frame_num` from a sequence parameter set; 0 if it may have gaps."""
    bits = _Bits(sequence)
    profile, _, _ = bits.fixed(8), bits.fixed(16), bits.golomb()
    if profile not in _PLAIN_PROFILES:
        full_chroma = bits.golomb() == 3
        if full_chroma and bits.fixed(1):  # planes coded apart, which FFmpeg does not read
            return 0
        _ = bits.golomb(), bits.golomb(), bits.fixed(1)
        for place in range((12 if full_chroma else 8) * bits.fixed(1)):
            _skip_scaling_list(bits, bits.fixed(1) * (16 if place < 6 else 64))
    width, order = bits.golomb() + 4, bits.golomb()
    if order == 0:
        bits.golomb()
    elif order == 1:
        _ = bits.fixed(1), bits.golomb(), bits.golomb()
        for _ in range(bits.golomb()):
            bits.golomb()
    bits.golomb()
    return 0 if bits.fixed(1) or width > 16 else width


class FrameNumbers:
    """Follows `frame_num`, which rises by one after each frame that others may build on.

    Attributes:
        recovery: If a decoder can begin at the last packet, the frames until its picture is whole:
            0 at a keyframe, and more with an intra refresh.

    """

    def __init__(self, extradata: bytes) -> None:
        self._width = 0
        self.recovery: int | None = None
        self._last: int | None = None
        self._prefix = 0  # bytes of each unit's length in MP4 and Matroska; 0 for start codes
        if extradata[:1] == b"\1" and len(extradata) > 8:
            self._prefix = (extradata[4] & 3) + 1
            self._read(extradata[8:])
        else:
            self.has_gap(extradata)

    def forget(self) -> None:
        """Expect any number next, as after a jump."""
        self._last = None

    def has_gap(self, packet: bytes) -> bool:
        """Take the next packet, and tell whether a frame is missing before it."""
        self.recovery = None
        return any([self._read(unit) for unit in self._units(packet)])  # noqa: C419 (reads all)

    def _units(self, packet: bytes) -> Iterator[bytes]:
        if not self._prefix:
            starts = (code.end() for code in _START_CODE.finditer(packet))
            yield from (packet[start : start + _HEADER_BYTES] for start in starts)
            return
        place = 0
        while (start := place + self._prefix) < len(packet):
            place = start + (int.from_bytes(packet[place:start], "big") or len(packet))
            yield packet[start : start + _HEADER_BYTES]

    def _read_messages(self, messages: bytes) -> None:
        # Each has a type and a size. A long one, or the unit's end, has a high bit in those.
        while len(messages) > 2 and max(messages[:2]) < 0x80:
            if messages[0] == _RECOVERY_POINT:
                self.recovery = _Bits(messages[2:_FIELD_BYTES]).golomb()
            messages = messages[2 + messages[1] :]

    def _read(self, unit: bytes) -> bool:
        kind = unit[0] & 31 if unit else 0
        if kind == _IDR:
            self.recovery = 0
        with suppress(ValueError):  # the decoder judges a damaged unit
            if kind == _SEQUENCE:
                self._width = _number_bits(unit[1:])
            elif kind == _SEI:
                self._read_messages(unit[1:].replace(*_ESCAPE))
            elif kind in (_SLICE, _IDR) and self._width:
                bits = _Bits(unit[1:_FIELD_BYTES])
                *_, number = bits.golomb(), bits.golomb(), bits.golomb(), bits.fixed(self._width)
                last, is_reference = self._last, bool(unit[0] & 0x60)
                self._last = number if is_reference else number - 1
                return kind != _IDR and last is not None and (number - last) % 2**self._width > 1
        return False
