"""Checking and showing what several readers made of one log."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks.timing import Contender, Stopwatch, Turn, Turns
from presentation.terminal import print_table


def with_load_logs(folder: Path, cache: Path | None = None) -> Contender:
    return Contender(f"{__name__}:ours", {"folder": folder, "cache": cache})


def ours(watch: Stopwatch, folder: str, cache: str | None) -> Turns:
    from institution_node.logs.folder import load_logs

    with watch:
        counts = load_logs(Path(folder), cache=Path(cache) if cache else None).counts
    yield {"counts": counts.height, "events": int(counts["count"].sum())}


def check_agreement(turns: Mapping[str, list[Turn]]) -> None:
    found = {name: [turn.facts for turn in own] for name, own in turns.items()}
    first, *others = (facts for own in found.values() for facts in own)
    if any(facts != first for facts in others):
        raise SystemExit(f"The daily counts differ: {found}")


def show_quickest(turns: Mapping[str, list[Turn]]) -> None:
    check_agreement(turns)
    best = {name: min(own, key=lambda turn: turn.wall) for name, own in turns.items()}
    print_table(
        ("", "Seconds", "CPU seconds", "Peak MB", "Times as long"),
        (
            (name, turn.wall, turn.cpu, turn.peak_mb, turn.wall / best["load_logs"].wall)
            for name, turn in best.items()
        ),
    )
