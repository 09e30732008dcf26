"""The cases: which institutions there are, what they learn from, and who is scored."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from flpadpm.federating import Site
from flpadpm.institutions import split, with_courses
from institution_node.examples.holdout import Holdout, hash_ids, hold_out
from institution_node.examples.labelled import Examples, Label, Sample
from institution_node.examples.readiness import own_label
from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs
from institution_node.logs.tables import Logs
from institution_node.settings import Settings

CASES = ("kdd", "oulad", "kdd-small", "oulad-small", "oulad-next", "oulad-withdrawal")
TEST_SHARE = 0.3
SMALL = 200


@dataclass(frozen=True)
class Case:
    """Those in `scored` are in no part of any site's holdout."""

    label: Label
    sites: list[Site]
    pooled: Site
    scored: list[dict[int, Sample]]  # for each site, by day


def build_case(name: str, data: Path, seed: int, *, validation: bool) -> Case:
    """With `validation`, nothing that a reported figure is measured on is trained on or scored.

    The test learners are the same 30% for every seed. A seed deals KDD's courses out, draws the
    small institutions' enrolments, and sets the first weights and the noise.
    """
    logs = _logs(data, name.split("-")[0], withdrawal=name.endswith("withdrawal"))
    table, days = logs.enrolments, (14, 30, 120) if name == "oulad-next" else (30,)
    latest = table["course"].str.ends_with("2014J").to_numpy()
    place = hash_ids(table["learner"], key=b"benchmark") / 2.0**64
    usable = (place >= TEST_SHARE) & ~latest if validation else np.ones(len(table), bool)
    if name == "oulad-next":
        scored = table["course"].str.ends_with("2014B" if validation else "2014J").to_numpy()
    else:
        scored = place >= 1 - TEST_SHARE * (1 - TEST_SHARE) if validation else place < TEST_SHARE
    known, scored = usable & ~scored, usable & scored
    if name.endswith("small"):
        order = pl.Series(np.random.default_rng(seed).random(len(table)) + ~known)
        known &= (
            table.with_columns(order=order)
            .select(pl.col("order").rank().over("course") <= SMALL)
            .to_series()
            .to_numpy()
        )

    logs = replace(logs, enrolments=table.with_columns(known=known, scored=scored))
    if name.endswith("small"):
        parts = [with_courses(logs, course) for course in logs.courses.iter_slices(1)]
    else:
        parts = split(logs, seed=seed)
    sites = [_site(part, seed) for part in parts if part.enrolments["known"].any()]
    label = own_label(sites[0].timeline)
    samples = []
    for site in sites:
        examples = Examples(
            site.timeline, label, site.timeline.logs.enrolments["scored"].to_numpy()
        )
        samples.append({day: examples.on_day(day) for day in days})
    return Case(label, sites, _site(logs, seed), samples)


@cache
def _logs(data: Path, source: str, *, withdrawal: bool) -> Logs:
    if source == "kdd":
        return load_logs(data / "kddcup2015" / "daily")
    label = "withdrawal" if withdrawal else "inactivity"
    return load_logs(data / "oulad", Settings(oulad_label=label))


def _site(logs: Logs, seed: int) -> Site:
    """A node's own split of what it knows: as there, only a part of that is in the run."""
    known = logs.enrolments["known"].to_numpy()
    own = hold_out(logs.enrolments["learner"], seed=seed)
    parts = Holdout(own.training & known, own.validation & known, own.test & known)
    return Site(Timeline(logs), parts)
