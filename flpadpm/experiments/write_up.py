"""An experiment's folder of results: each table as CSV, each figure, and a report of them all."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from presentation.files import replacing, write_text
from presentation.frames import write_rows

Row = Mapping[str, object]


class WriteUp:
    def __init__(self, folder: Path) -> None:
        self.report = folder / "report.md"
        self.tables: dict[str, list[Row]] = {}
        self._sections: list[str] = []

    def table(self, name: str, title: str, rows: Sequence[Row]) -> None:
        self.tables[name] = list(rows)
        write_rows(rows, self.report.with_name(f"{name}.csv"))
        self._sections.append(f"## {title}\n\n{markdown(rows)}")

    def figure(self, name: str, title: str, figure: Figure) -> None:
        with replacing(self.report.with_name(f"{name}.png")) as file:
            figure.savefig(file, format="png", dpi=100)
        self._sections.append(f"![{title}]({name}.png)")

    def finish(self, opening: str) -> None:
        write_text("\n\n".join([opening, *self._sections]) + "\n", self.report)


def markdown(rows: Sequence[Row]) -> str:
    header, body = as_text(rows)
    lines = [header, ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_text(rows: Sequence[Row]) -> tuple[list[str], list[list[str]]]:
    """A header and its cells. A column `NAME sd` joins the column `NAME`."""
    header = [name for name in rows[0] if not name.endswith(" sd")]
    return header, [[_cell(row, name) for name in header] for row in rows]


def _cell(row: Row, name: str) -> str:
    value, spread = row[name], row.get(f"{name} sd")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if name in ("β", "t", "p"):
        return f"{value:.3g}"
    digits = 1 if "seconds" in name else 4
    return f"{value:.{digits}f}" + ("" if spread is None else f" ± {spread:.{digits}f}")
