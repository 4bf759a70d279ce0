"""The mark in the annotated pictures and videos that skysift writes.

By it a run knows which files it may replace, and which it must not take for imagery.
"""

import struct
import zlib
from pathlib import Path

MARK = b"Annotated by skysift"
_REACH = 128
"""The mark lies within this many bytes of a picture's start, or of a video's end."""


def marked_picture(encoded: bytes) -> bytes:
    """A PNG or JPEG file's bytes, with the mark as a comment."""
    if encoded.startswith(b"\x89PNG"):
        chunk, header_end = b"tEXtComment\0" + MARK, 33
        comment = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    else:
        comment, header_end = b"\xff\xfe" + struct.pack(">H", len(MARK) + 2) + MARK, 2
        if encoded[2:4] == b"\xff\xe0":  # The JFIF segment must stay first.
            header_end = 4 + int.from_bytes(encoded[4:6])
    return encoded[:header_end] + comment + encoded[header_end:]


def mark_video(path: Path) -> None:
    """Add the mark to a finished MP4 file, in a box that players skip."""
    with path.open("ab") as file:
        file.write(struct.pack(">I4s", len(MARK) + 8, b"free") + MARK)


def is_marked(path: Path) -> bool:
    """False also for what cannot be read, so that whoever opens it next reports why."""
    try:
        if not path.is_file():
            return False
        with path.open("rb", buffering=0) as file:
            head = file.read(_REACH)
            file.seek(max(path.stat().st_size - _REACH, 0))
            return MARK in head or MARK in file.read(_REACH)
    except OSError:
        return False
