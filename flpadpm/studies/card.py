"""A node's dataset card and its mock. Nothing here is told where the node's logs are."""

import tempfile
from pathlib import Path

from flpadpm.folders import write_folder
from flpadpm.studies.syft_folder import SyftFolder
from flpadpm.synthetic import synthetic_logs
from models.catalogue import ACTIONS

_MOCK_LEARNERS = 1000
_SUMMARY = "Learners' activity, for federated early warning of dropout. The mock is synthetic."
_CARD = f"""\
# Learners' activity

This institution runs an flpadpm node. Its logs are not in this folder, and no job is run on them.

## The mock

The files beside this card are synthetic. They were made without reading the logs, and are the same
at every institution, so they say nothing of its size, its courses or the accuracy to expect.

    flpadpm simulate --data THIS_FOLDER --rounds 100 --model flpadpm

## Schema

A node reads its exports into these tables. It may have no roster or no outcomes.

| File | A row is | Columns |
|---|---|---|
| `activity.parquet` | A day's count of an action | `learner, course, time, action, count` |
| `courses.csv` | One run of a course | `course, start, end, family, subject` |
| `roster.csv` | An enrolment | `learner, course, enrolled, withdrawn` |
| `outcomes.csv` | An enrolment that has ended | `learner, course, dropout` |

Ids are text, times are dates, and `dropout` is 0 or 1.
An `action` is one of {", ".join(ACTIONS)}.

## Asking for a study

Submit a plan with `flpadpm study request`. The result is the run's privacy guarantee.
"""


def publish(folder: SyftFolder) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        mock, card = Path(scratch, "mock"), Path(scratch, "README.md")
        write_folder(synthetic_logs(_MOCK_LEARNERS), mock)
        card.write_text(_CARD, encoding="utf-8")
        return folder.publish(mock, card, _SUMMARY)
