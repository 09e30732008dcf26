"""With an honest coordinator, the result is the plain mean or nothing."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from privacy.secagg import MAX_MEMBERS, STEP, Reason, RoundAborted, Stage, aggregate, fixed_point
from tests.privacy.secagg.federation import CONTEXT, LENGTH, Attempt, identities

BEFORE_UPLOAD = {Stage.KEYS, Stage.SHARES, Stage.MASKED}


@pytest.mark.parametrize("stage", Stage)
@pytest.mark.parametrize("leaver", range(5))
def test_the_mean_is_the_plain_mean_when_one_of_five_drops_out(stage, leaver):
    attempt = Attempt().reach(stage)
    gone = {attempt.order[leaver]}
    attempt.close_stage(without=gone)
    result = attempt.reach(None).aggregator.result
    assert result.contributors == set(attempt.order) - (gone if stage in BEFORE_UPLOAD else set())
    assert result.mean.dtype == np.float32
    assert np.abs(result.mean - attempt.plain_mean(result.contributors)).max() <= STEP
    assert {member for member, node in attempt.nodes.items() if not node.done} == gone


@pytest.mark.parametrize("stage", Stage)
def test_below_the_threshold_nothing_is_unmasked(stage):
    attempt = Attempt().reach(stage)
    with pytest.raises(RoundAborted, match="needed") as aborted:
        attempt.close_stage(without=attempt.order[: 3 if stage is Stage.KEYS else 2])
    assert aborted.value.reason is Reason.TOO_FEW
    with pytest.raises(RoundAborted):
        attempt.aggregator.advance()
    assert attempt.aggregator.result is None
    assert not attempt.aggregator.awaited


@given(
    count=st.integers(3, 10),
    length=st.sampled_from([1, 5, 32_768, 70_001]),
    stages=st.lists(st.sampled_from(Stage), max_size=3),
    seed=st.integers(0, 1000),
)
def test_any_dropouts_give_the_plain_mean_or_too_few(count, length, stages, seed):
    parties = list(identities(count).values())
    values = np.random.default_rng(seed).uniform(-8, 8, (count, length)).astype(np.float32)
    updates = dict(zip(parties, values, strict=True))
    dropouts = dict(zip(parties, stages, strict=False))
    context = replace(CONTEXT, length=length)
    remaining, listed = count - len(stages), count - stages.count(Stage.KEYS)
    if remaining < 3 or 3 * remaining <= 2 * listed:
        with pytest.raises(RoundAborted, match="too few"):
            aggregate(context, updates, dropouts=dropouts)
        return
    counted = [dropouts.get(party) not in BEFORE_UPLOAD for party in parties]
    mean = aggregate(context, updates, dropouts=dropouts).mean
    assert np.abs(mean - values[counted].mean(axis=0, dtype=np.float64)).max() <= STEP


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_wild_values_neither_raise_nor_wrap(dtype):
    largest = np.finfo(dtype).max
    update = np.array([np.nan, np.inf, -np.inf, largest, -largest, 600, 0.25], dtype)
    before = update.tobytes()
    result = aggregate(replace(CONTEXT, length=7), dict.fromkeys(identities(3).values(), update))
    assert result.mean.tolist() == [0, 682, -682, 682, -682, 600, 0.25]
    assert update.tobytes() == before


def test_no_round_of_any_size_can_wrap():
    for members in range(3, MAX_MEMBERS + 1):
        words = fixed_point.encode(np.array([np.inf, -np.inf]))
        fixed_point.clamp(words, members)
        high, low = fixed_point.mean(words * np.uint32(members), members)
        assert high == -low >= 8


def test_an_upload_is_four_bytes_a_parameter_and_looks_nothing_like_the_update():
    attempt = Attempt(context=replace(CONTEXT, length=30_000)).reach(None)
    for member, sent in attempt.sent.items():
        assert sum(message.ByteSize() for message in sent) < 4 * 30_000 + 1_500
        words = np.frombuffer(sent[2].masked.words, "<i4")
        assert abs(np.corrcoef(words, attempt.updates[member])[0, 1]) < 0.05
        assert words.std() == pytest.approx(2**32 / 12**0.5, rel=0.05)


def test_keys_and_masks_are_fresh_even_under_one_context():
    one, two = (Attempt().reach(None) for _ in range(2))
    for member in one.order:
        first, second = one.sent[member], two.sent[member]
        for field in "seal_key", "mask_key", "seed_commitment":
            assert getattr(first[0].keys, field) != getattr(second[0].keys, field)
        assert first[2].masked.words != second[2].masked.words


def test_one_members_policy_raises_the_threshold_for_all():
    assert len(Attempt(minimums=[5]).reach(None).aggregator.result.contributors) == 5
    attempt = Attempt(minimums=[5]).reach(Stage.MASKED)
    with pytest.raises(RoundAborted, match="4 of the 5 needed"):
        attempt.close_stage(without=attempt.order[-1:])


def test_members_who_ask_for_a_larger_round_learn_why_and_hold_up_nobody():
    attempt = Attempt(minimums=[2**40, 5]).reach(Stage.SHARES)
    for member in attempt.order[:2]:
        with pytest.raises(RoundAborted, match="too few members"):
            attempt.ask(member)
    assert attempt.reach(None).aggregator.result.contributors == set(attempt.order[2:])


def test_an_update_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="65 values"):
        aggregate(CONTEXT, dict.fromkeys(identities(3).values(), np.zeros(LENGTH + 1)))


def test_the_protocol_needs_no_torch():
    code = "import sys, privacy.secagg, privacy.trust.membership; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
