"""Run our code and its peers side by side, and print the medians, their spread and the ratios."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.figures import Row
from benchmarks.speed.rows import COMPARISONS, KDD, Bench
from presentation.terminal import print_json, print_table


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--rows", nargs="*", choices=COMPARISONS, default=list(COMPARISONS))
    parser.add_argument(
        "--repeats", type=int, help="turns for each side; by default 1 to 7, by row"
    )
    parser.add_argument(
        "--scale", type=float, default=1, help="shrink the work, to try the harness"
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print only a list of the rows")
    output.add_argument("--extras", action="store_true", help="add other sizes, memory and FLOP/s")
    options = parser.parse_args()
    if options.scale <= 0 or (options.repeats is not None and options.repeats < 1):
        parser.error("--repeats and --scale must be above zero")

    data = "KDD Cup 2015's daily counts" if KDD.is_dir() else f"synthetic logs, as {KDD} is absent"
    print(f"The steps and the federation use {data}. Other rows are synthetic.", file=sys.stderr)
    with TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), options.repeats, options.scale)
        rows = {name: _measure(name, bench) for name in dict.fromkeys(options.rows)}
        if options.json:
            print_json([row.as_json() for row in rows.values()])
        elif rows:
            print_table(
                ("", "Unit", "Ours: median (range)", "Peer", "Its median (range)", "Ratio"),
                (line for row in rows.values() for line in row.lines()),
            )
        if options.extras:
            from benchmarks.speed import extras

            if "dp_step" in rows:
                extras.show_arithmetic(rows["dp_step"])
            extras.show_default_sizes(replace(bench, repeats=options.repeats or 3))


def _measure(name: str, bench: Bench) -> Row:
    print(f"Measuring {name}.", file=sys.stderr)
    turns = COMPARISONS[name].run(bench)
    for side, (*_, last) in turns.items():
        print(f"  {side}: {last.wall:.2f} s, {last.cpu:.2f} CPU s, {last.facts}", file=sys.stderr)
    return COMPARISONS[name].row(name, turns)


if __name__ == "__main__":
    main()
