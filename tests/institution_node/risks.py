from institution_node.scoring.prediction import HIGHEST_FIRST, risk_table, to_score


def predict(model, timeline, *, as_of=None, day=None):
    """The risks without the advice, the highest first."""
    return risk_table(model, *to_score(timeline, as_of, day)).sort(HIGHEST_FIRST)
