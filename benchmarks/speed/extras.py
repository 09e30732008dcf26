"""The step at the default model's sizes, and the DP step beside the core's arithmetic limit."""

from functools import partial
from statistics import median

from benchmarks.speed.figures import OURS, Row, spread
from benchmarks.speed.rows import HIDDEN, ONE_THREAD, Bench, throughput
from benchmarks.timing import Contender, alone
from models.flpadpm import Sizes
from presentation.terminal import print_table, say

_DEFAULT = Sizes().hidden
_STEPS = {
    f"DP, batch {batch:,}": throughput(partial(Bench.dp_step, hidden=_DEFAULT, batch=batch))
    for batch in (32, 256, 1024)
} | {"No DP, batch 256": throughput(partial(Bench.plain_step, hidden=_DEFAULT))}


def show_default_sizes(bench: Bench) -> None:
    lines = []
    for name, comparison in _STEPS.items():
        row = comparison.row(name, turns := comparison.run(bench))
        peer = row.best_peer
        ours, theirs = ((spread(row.values[s]), turns[s][-1].peak_mb) for s in (OURS, peer))
        lines.append((name, *ours, peer, *theirs, row.ratio(peer)))
    say(f"\nExamples a second with the default {_DEFAULT} hidden units:")
    print_table(("", "Ours", "Peak MB", "Peer", "Its figure", "Its peak MB", "Ratio"), lines)


def show_arithmetic(dp_step: Row) -> None:
    core = alone(Contender("benchmarks.speed.steps:arithmetic", {"hidden": HIDDEN}, ONE_THREAD))
    operations, peak = core.facts["operations"], core.facts["peak"]
    achieved = operations * median(dp_step.values[OURS])
    say(
        f"\nThe equations and their gradients take {operations / 1e6:.1f} MFLOP an example, so "
        f"dp_step achieves {achieved / 1e9:.1f} GFLOP/s: {achieved / peak:.0%} of the "
        f"{peak / 1e9:.0f} at which this core multiplies large float32 matrices."
    )
