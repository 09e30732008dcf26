import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given
from hypothesis import strategies as st

from privacy.keystream import Keystream

KEY = bytes(range(32))


def test_the_zero_key_starts_with_the_known_aes_256_block():
    block = Keystream(bytes(32)).words(16, np.uint8).tobytes()
    assert block.hex() == "dc95c078a2408989ad48a21492842087"


@given(st.lists(st.tuples(st.integers(0, 70_000), st.sampled_from(["u1", "u4", "i8"])), max_size=4))
def test_draws_of_any_size_and_type_continue_one_stream(draws):
    stream = Keystream(KEY)
    drawn = [stream.words(count, dtype) for count, dtype in draws]
    assert [(len(words), words.dtype) for words in drawn] == draws
    joined = b"".join(words.tobytes() for words in drawn)
    reference = Cipher(algorithms.AES(KEY), modes.CTR(bytes(16))).encryptor()
    assert joined == reference.update(bytes(len(joined)))


def test_a_short_key_is_refused():
    with pytest.raises(ValueError, match="key size"):
        Keystream(bytes(16))
