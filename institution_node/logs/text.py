"""A file's bytes, unpacked and decoded, in blocks so that memory does not follow its size."""

import codecs
import gzip
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

import charset_normalizer

from presentation.failure import BadInput

BLOCK_BYTES = 16 << 20
MAX_LINE_BYTES = 16 << 20
# Beyond this size, a packed file may not grow by more than the ratio. Real logs reach about 30.
MAX_UNPACKED_BYTES = 1 << 30
MAX_PACKING_RATIO = 200

# In order of preference: nearly any bytes pass for Windows-1252.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


def unpacked(path: Path) -> BufferedIOBase:
    """Open a file, through gzip if its content calls for that."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")


def blocks(path: Path, size: int | None = None) -> Iterator[bytes]:
    """Give a file's text as UTF-8, in blocks of whole lines."""
    rest = b""
    for chunk in _decoded(path, size or BLOCK_BYTES):
        if b"\n" not in chunk:
            chunk = chunk.replace(b"\r", b"\n")
        end = chunk.rfind(b"\n") + 1
        if end:
            yield rest + chunk[:end]
            rest = b""
        rest += chunk[end:]
        if len(rest) > MAX_LINE_BYTES:
            raise BadInput(
                f"{path} has a line of over {MAX_LINE_BYTES >> 20} MB. "
                "Export it again with one record on each line."
            )
    if rest:
        yield rest + b"\n"


def _decoded(path: Path, size: int) -> Iterator[bytes]:
    limit = max(MAX_UNPACKED_BYTES, MAX_PACKING_RATIO * path.stat().st_size)
    decoder = None
    with unpacked(path) as file:
        while chunk := file.read(size):
            if file.tell() > limit:
                raise BadInput(
                    f"{path} unpacks to over {MAX_PACKING_RATIO} times its size. "
                    "If it really is an export, unpack it first."
                )
            if b"\0" not in chunk[:100]:
                chunk += file.readline(MAX_LINE_BYTES)  # so as not to cut a character in two
            # ASCII says nothing of the encoding, and the first accent may come late.
            if decoder is None and not chunk.isascii():
                decoder = codecs.getincrementaldecoder(_encoding(chunk))()
            yield decoder.decode(chunk).removeprefix("\ufeff").encode() if decoder else chunk


def _encoding(sample: bytes) -> str:
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    return min((match.encoding for match in matches), key=_ENCODINGS.index, default="utf_8")
