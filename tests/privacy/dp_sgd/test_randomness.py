from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats

from privacy.dp_sgd.randomness import GRID, Randomness


def test_a_seed_given_to_torch_or_numpy_does_not_repeat_the_noise():
    def draw():
        torch.manual_seed(0)
        np.random.seed(0)
        return Randomness().noised(torch.zeros(50), 1.0)

    assert not draw().equal(draw())


def test_noise_is_gaussian_with_the_deviation_asked_for():
    values = torch.full((400_000,), 0.3)
    noise = (Randomness.for_simulation("a").noised(values, 2.5) - values).numpy() / 2.5
    assert abs(noise.mean()) < 0.005
    assert abs(noise.std() - 1) < 0.005
    assert abs(stats.kurtosis(noise)) < 0.03
    assert abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.005
    assert np.abs(noise).max() > 4


def test_the_results_that_can_occur_do_not_depend_on_the_value():
    randomness = Randomness.for_simulation("b")
    reached = [randomness.noised(torch.full((100_000,), v), 1.0) for v in (0.0, 1e-7, 0.123456)]
    central = [set(cells[cells.abs() < 2].tolist()) for cells in reached]
    assert central[0] == central[1] == central[2]
    assert len(central[0]) == 4 / GRID - 1


def test_uniform_draws_are_uniform():
    assert stats.kstest(Randomness.for_simulation("c").uniform(100_000), "uniform").pvalue > 0.01


@pytest.mark.parametrize("rest", [0, 2**29 - 1])
@pytest.mark.parametrize("spread", [1.0, 3000.0])
def test_each_result_is_the_one_that_all_52_bits_give_in_float64(spread, rest):
    """Every value of the first 23 bits, with the other 29 at either extreme."""
    first, deviation = np.arange(1 << 23, dtype=np.int32), 2.2
    values = spread * torch.randn(len(first), generator=torch.Generator().manual_seed(rest))
    randomness = Randomness()
    randomness._stream = SimpleNamespace(
        words=lambda count, kind: first if kind is np.int32 else np.full(count, rest << 3, kind)
    )
    uniform = torch.from_numpy((first * 2.0**29 + rest + 0.5) / 2**52)
    noise = deviation * 2**0.5 * (2 * uniform - 1).erfinv()
    points = ((values.double() + noise) / (deviation * GRID)).round().float()
    assert randomness.noised(values, deviation).equal(points * (deviation * GRID))
