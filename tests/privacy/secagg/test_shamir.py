import pytest
from hypothesis import given
from hypothesis import strategies as st

from privacy.secagg import shamir


def test_the_field_is_prime_and_holds_every_secret():
    assert shamir.PRIME > 2**256
    assert all(pow(base, shamir.PRIME - 1, shamir.PRIME) == 1 for base in (2, 3, 5, 7, 11))


@pytest.mark.parametrize(
    ("secret", "coefficients", "values"),
    [
        (1234, [94, 166], [1494, 1942, 2578, 3402]),  # 94x² + 166x + 1234
        (2**256 - 1, [0, 100], [2**256 + 99, 2**256 + 199, 2, 102]),  # wraps round the prime
    ],
)
def test_known_polynomials(monkeypatch, secret, coefficients, values):
    monkeypatch.setattr(shamir.secrets, "randbelow", lambda _: coefficients.pop(0))
    shares = shamir.split(secret.to_bytes(32), 3, 4)
    assert [int.from_bytes(share) for share in shares] == values
    assert shamir.combine(shares[1:], shamir.weights([2, 3, 4])) == secret.to_bytes(32)


def test_known_weights():
    assert shamir.weights([1, 2, 3]) == [3, shamir.PRIME - 3, 1]


@given(st.binary(min_size=32, max_size=32), st.integers(2, 12), st.permutations(range(1, 13)))
def test_any_threshold_of_shares_gives_the_secret_and_one_fewer_does_not(secret, threshold, order):
    shares = shamir.split(secret, threshold, 12)

    def combined(points):
        return shamir.combine([shares[point - 1] for point in points], shamir.weights(points))

    assert combined(order[:threshold]) == secret
    assert combined(order[: threshold - 1]) != secret
