"""Which video files are read, and whether one is as long as it says, which FFmpeg does not check."""

from collections.abc import Iterator
from typing import BinaryIO

MAX_PARTS = 1_000_000
CONTAINER_OPTIONS = {
    # FFmpeg goes by content, and also knows playlists, which name other files and addresses.
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,mxf",
    "protocol_whitelist": "none",
}

_Part = tuple[bytes, int]
"""The kind of one of a file's outermost parts, and the offset at which it claims to end."""


def is_cut_short(file: BinaryIO) -> bool:
    """False, too, for a file that states no length, as a live stream's recording does not."""
    size, start = file.seek(0, 2), _read(file, 0, 2048)
    if start[:4] == b"\x1aE\xdf\xa3":
        return _matroska_end(start) > size
    if start[:4] == b"RIFF":
        return any(kind == b"RIFF" and end > size for kind, end in _riff_parts(file))
    for packet, lead in (188, 0), (192, 4):  # MPEG-TS, and AVCHD's form of it.
        if start[lead::packet].count(b"G") >= 10:
            return size % packet > 0
    return any(kind in (b"mdat", b"moov", b"moof") and end > size for kind, end in _mp4_parts(file))


def lacks_index(file: BinaryIO) -> bool:
    """Whether it is an MP4 or MOV file without the whole of the table that says where its frames are."""
    size, ends = file.seek(0, 2), dict(_mp4_parts(file))
    return (b"ftyp" in ends or b"mdat" in ends) and ends.get(b"moov", size + 1) > size


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _mp4_parts(file: BinaryIO) -> Iterator[_Part]:
    size, offset = file.seek(0, 2), 0
    for _ in range(MAX_PARTS):
        if offset + 8 > size:
            return
        header = _read(file, offset, 16)
        length = int.from_bytes(header[:4])
        offset += int.from_bytes(header[8:]) if length == 1 else length or size - offset
        yield header[4:8], offset


def _riff_parts(file: BinaryIO) -> Iterator[_Part]:
    offset = 0
    while (header := _read(file, offset, 8))[:4] == b"RIFF":
        length = int.from_bytes(header[4:], "little")
        if length == 2**32 - 1:  # Written to a pipe.
            return
        offset += 8 + length
        yield header[:4], offset


def _matroska_end(start: bytes) -> int:
    """The end of the segment, which follows the header; 0 if it is not stated."""
    offset = 0
    for _ in "header", "segment":
        if offset + 12 > len(start):
            return 0
        width = 9 - start[offset + 4].bit_length()
        length = int.from_bytes(start[offset + 4 :][:width]) & (1 << 7 * width) - 1
        if length == (1 << 7 * width) - 1:
            return 0
        offset += 4 + width + length
    return offset
