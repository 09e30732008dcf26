import json

from benchmarks.speed.figures import OURS, Row
from benchmarks.speed.rows import COMPARISONS
from benchmarks.timing import Turn


def turns(*costs):
    """Turns that each did the same work, at these costs of every kind."""
    return [Turn(c, c, 1, {"examples": 12, "upload": c, "seconds": c}) for c in costs]


def test_every_row_is_the_ratio_of_medians_to_the_best_peer_and_above_one_when_we_lead():
    taken = {OURS: turns(1, 2, 90), "slow": turns(12, 12, 12), "quick": turns(6, 0.5, 7)}
    rows = [comparison.row(name, taken).as_json() for name, comparison in COMPARISONS.items()]
    rates, costs = {"ours": 6, "peer": 2, "ratio": 3}, {"ours": 2, "peer": 6, "ratio": 3}
    assert json.loads(json.dumps(rows)) == [
        {"name": "dp_step", "unit": "examples/s"} | rates,
        {"name": "plain_step", "unit": "examples/s"} | rates,
        {"name": "secagg_10", "unit": "CPU s"} | costs,
        {"name": "secagg_50", "unit": "CPU s"} | costs,
        {"name": "upload", "unit": "bytes"} | costs,
        {"name": "ingest", "unit": "s"} | costs,
        {"name": "federation", "unit": "s"} | costs,
    ]


def test_the_table_shows_the_spread_and_a_loss_as_a_ratio_below_one():
    row = Row("ingest", "s", {OURS: [3, 4, 5], "slow": [1200], "quick": [2]})
    assert row.lines() == [
        ("ingest", "s", "4.00 (3.00 to 5.00)", "quick", "2.00", 0.5),
        ("", "", "", "slow", "1,200", 300),
    ]
