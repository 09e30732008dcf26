"""The terms with which a node adjusts a network's logit, and how far each may move it."""

import torch
from torch import Tensor

from models.dropout_model import Inputs
from models.summaries import SUMMARIES, summarise

_KNOT_DAYS, _KNOTS = 5, 60
# Products of summaries, by position: with the level of activity, with nearness to the course's
# end, and among the last active day, the first, and the amount done.
_PAIRS = torch.tensor(
    [(1, other) for other in (1, 2, 3, 4, 6, 7, 14, 15)]
    + [(9, other) for other in (2, 3, 4, 6, 7, 14, 15)]
    + [(6, 6), (6, 7), (6, 14), (7, 7), (7, 14), (14, 14)]
)

# For each kind of term: how many there are, and the prior deviation of a weight's step from zero to
# the institution, from there to a family, and from there to a course.
_CALIBRATION = (
    (1, 0.5, 0.15, 0.2),  # a constant
    (1, 0.12, 0.03, 0.03),  # the logit
    (1, 0.1, 0.05, 0.05),  # its bend
    (_KNOTS, 0.15, 0.4, 0.35),  # the day
)
_DAY = slice(3, 3 + _KNOTS)
# The correlation of neighbouring knots at each level. A family's busy and quiet weeks come round
# again in its next course, but the very days of one course's deadlines do not.
_DAY_CORRELATIONS = (0.0, 0.6, 0.0)
_BEHAVIOUR = ((SUMMARIES - 1, 0.25, 0.05, 0.05), (len(_PAIRS) + 7, 0.1, 0.05, 0.05))
_UNTRAINED_LATITUDE = 4.0  # on the constant and the logit


def terms(inputs: Inputs, logits: Tensor, *, behaviour: bool) -> Tensor:
    """Calibration by the day of the course and, with `behaviour`, the summaries too. (B, K)"""
    logits = logits[:, None]
    knot = (inputs.timing[:, :1] / _KNOT_DAYS).clamp(max=_KNOTS - 1)
    by_day = (1 - (knot - torch.arange(_KNOTS, device=knot.device)).abs()).relu()
    columns = [torch.ones_like(logits), logits, logits.tanh(), by_day]
    if behaviour:
        summaries = summarise(inputs)
        products = summaries[:, _PAIRS[:, 0]] * summaries[:, _PAIRS[:, 1]]
        columns += [summaries[:, 1:], products, 0.5 * inputs.windows[:, -7:].sum(2).sign()]
    return torch.cat(columns, 1)


def prior_covariances(*, behaviour: bool, trained: bool) -> Tensor:
    """(3, K, K). A network that was not `trained` on the label in hand may be far out of scale."""
    kinds = (*_CALIBRATION, *(_BEHAVIOUR if behaviour else ()))
    rows = [deviations for count, *deviations in kinds for _ in range(count)]
    deviations = torch.tensor(rows, dtype=torch.float64).T
    if not trained:
        deviations[0, :2] *= _UNTRAINED_LATITUDE
    apart = (torch.arange(_KNOTS)[:, None] - torch.arange(_KNOTS)).abs()
    covariances = deviations.square().diag_embed()
    for covariance, correlation in zip(covariances, _DAY_CORRELATIONS, strict=True):
        covariance[_DAY, _DAY] = covariance[_DAY.start, _DAY.start] * correlation**apart
    return covariances
