"""Which of a model's sets of K, V and embedding serves each course."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from institution_node.arrays import Ints

# How often training shows the model no course at all, and how often only the course's family.
_HIDDEN, _FAMILY_ONLY = 0.15, 0.25


@dataclass(frozen=True)
class CourseSlots:
    """Slot 0 is the default set. A family has a slot if it holds more than its namesake course."""

    count: int
    courses: dict[str, int]
    families: dict[str, int]

    @classmethod
    def of(cls, courses: pl.DataFrame) -> Self:
        families = courses.filter(pl.col("family") != pl.col("course"))["family"].unique().sort()
        return cls(
            count=1 + len(courses) + len(families),
            courses={name: slot for slot, name in enumerate(courses["course"], 1)},
            families={name: slot for slot, name in enumerate(families, 1 + len(courses))},
        )

    def trained_on(self, courses: pl.DataFrame) -> "CourseSlots":
        """Without the slots of other courses and families, which no example has shaped."""
        names, families = set(courses["course"]), set(courses["family"])
        return CourseSlots(
            self.count,
            {name: slot for name, slot in self.courses.items() if name in names},
            {name: slot for name, slot in self.families.items() if name in families},
        )

    def table(self, courses: pl.DataFrame) -> Ints:
        """For each course: its best slot, its family's best, and the default. (courses, 3)"""
        rows = []
        for course, family in courses.select("course", "family").iter_rows():
            of_family = self.families.get(family) or self.courses.get(family, 0)
            rows.append((self.courses.get(course, of_family), of_family, 0))
        return np.array(rows, np.int64).reshape(-1, 3)


def sometimes_hidden(table_rows: Ints, uniform: NDArray[np.float64]) -> Ints:
    """A slot for each example, such that the family's and the default set learn too."""
    column = (uniform < _HIDDEN + _FAMILY_ONLY).astype(np.int64) + (uniform < _HIDDEN)
    slots: Ints = table_rows[np.arange(len(column)), column]
    return slots
