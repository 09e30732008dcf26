"""What a step takes, with noise or without. Importing this loads no Opacus, which takes seconds."""

CLIPPING_NORM = 2.0
_BATCH = 256
# A small node's noise dwarfs its sampling error, so a larger share would only cost time.
_MAX_SAMPLE_RATE = 0.2


def sample_rate(learners: float) -> float:
    return min(_MAX_SAMPLE_RATE, _BATCH / max(learners, 1))
