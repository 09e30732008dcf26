"""What a reader makes of a file: the same few tables, whatever the export's layout."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import polars as pl

from institution_node.logs.files.source import Source
from institution_node.settings import Settings

Kind = Literal["courses", "breaks", "usual_breaks", "roster", "outcomes", "excluded", "lookup"]


@dataclass(frozen=True)
class Reading:
    """One file, as its reader understands it. Cells are handed over as they were saved.

    Attributes:
        format: The layout's name, for the owner to read.
        events: Gives the file's activity in batches, afresh at each call. A batch has `row` (its
            number in the file), `learner`, `course`, `time` and `action`, and may have:
            `count`; `detail`, which tells apart events of one action in one second; `fault`,
            why a row is malformed; `left_out`, why a sound row is not a learner's activity; and
            `notice`. A row whose `notice` is `enrolled`, `withdrawn` or `staff` is not activity
            and needs no action: it states that fact about its learner and course at its time.
            All heavy parsing happens here, since an unchanged file is not asked again.
        actions: The layout's own names for actions, each with its type.
        lists: Rows for the plain tables, with their columns and `row`. `usual_breaks` are
            breaks that hold unless the folder lists its own, and a `lookup` is only counted.
        left_out: How many rows the reader kept out of `lists`, by reason.
        is_summary: Whether this may be the daily counts of the folder's other files.
        depends_on: The other files whose content decides what `events` gives.
    """

    source: Source
    format: str
    events: Callable[[], Iterable[pl.DataFrame]] | None = None
    actions: Mapping[str, str] = field(default_factory=dict)
    lists: Mapping[Kind, pl.DataFrame] = field(default_factory=dict)
    left_out: Mapping[str, int] = field(default_factory=dict)
    is_summary: bool = False
    depends_on: tuple[Path, ...] = ()


# A reader sees every file that is still unclaimed, since a layout may span several.
Reader = Callable[[Sequence[Source], Settings], Iterable[Reading]]
