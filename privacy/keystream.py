"""Cryptographic random words, for masks and for noise."""

from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import DTypeLike, NDArray

KEY_BYTES = 32

# The keystream is the encryption of zeros. One block of them serves all, and stays in the cache.
_ZEROS = memoryview(bytes(1 << 17))


class Keystream:
    """AES-256-CTR from a zero counter. A key always gives one stream: give each use its own."""

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor()

    def words(self, count: int, dtype: DTypeLike) -> NDArray[Any]:
        """The next `count` words of the stream, uniform over an integer type's whole range."""
        words = np.empty(count, dtype)
        self.fill(words)
        return words

    def fill(self, words: NDArray[Any]) -> None:
        """Overwrite a flat, contiguous array with the next bytes of the stream."""
        target = words.view(np.uint8).data
        for start in range(0, len(target), len(_ZEROS)):
            part = target[start : start + len(_ZEROS)]
            self._cipher.update_into(_ZEROS[: len(part)], part)
