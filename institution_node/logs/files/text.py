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


def blocks(path: Path, size: int | None = None, errors: str = "strict") -> Iterator[bytes]:
    """Give a file's text as UTF-8, in blocks of whole lines."""
    rest = b""
    for chunk in chunks(path, size, errors):
        chunk = rest + chunk
        _check_lines(path, chunk)
        end = chunk.rfind(b"\n") + 1
        if end:
            yield chunk[:end]
        rest = chunk[end:]
    if rest:
        yield rest + b"\n"


def _check_lines(path: Path, chunk: bytes) -> None:
    start = 0
    while len(chunk) - start > MAX_LINE_BYTES:
        start = chunk.rfind(b"\n", start, start + MAX_LINE_BYTES + 1) + 1
        if not start:
            raise BadInput(
                f"{path} has a line of over {MAX_LINE_BYTES >> 20} MB. "
                "Export it again with one record on each line."
            )


def chunks(path: Path, size: int | None = None, errors: str = "strict") -> Iterator[bytes]:
    """Give a file's text as UTF-8, in pieces that may end within a line."""
    limit = max(MAX_UNPACKED_BYTES, MAX_PACKING_RATIO * path.stat().st_size)
    decoder = None
    with unpacked(path) as file:
        while chunk := _next_chunk(file, size or BLOCK_BYTES):
            if file.tell() > limit:
                raise BadInput(
                    f"{path} unpacks to over {MAX_PACKING_RATIO} times its size. "
                    "If it really is an export, unpack it first."
                )
            # ASCII says nothing of the encoding, and the first accent may come late.
            if decoder is None and not chunk.isascii():
                # UTF-16 may have been cut within a character, which only the decoder can mend.
                sample = chunk[: len(chunk) // 4 * 4] if b"\0" in chunk[:100] else chunk
                decoder = codecs.getincrementaldecoder(_encoding(sample))(errors)
            if decoder:
                chunk = decoder.decode(chunk).removeprefix("\ufeff").encode()
            yield chunk if b"\n" in chunk else chunk.replace(b"\r", b"\n")


def _next_chunk(file: BufferedIOBase, size: int) -> bytes:
    """Read on to the end of a line, so as not to cut a character in two."""
    if isinstance(file, gzip.GzipFile):
        return file.read(size) + file.readline(MAX_LINE_BYTES)
    # Finding the end first saves a copy, which costs as much as the reading.
    start = file.tell()
    file.seek(start + size)
    size += len(file.readline(MAX_LINE_BYTES))
    file.seek(start)
    return file.read(size)


def _encoding(sample: bytes) -> str:
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    return min((match.encoding for match in matches), key=_ENCODINGS.index, default="utf_8")
