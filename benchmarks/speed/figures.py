"""From each side's measurements to a row of the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

OURS = "ours"


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    values: Mapping[str, Sequence[float]]  # ours, and the peer's under each of its settings
    more_is_better: bool = False

    @property
    def best_peer(self) -> str:
        return min((side for side in self.values if side != OURS), key=self.ratio)

    def ratio(self, peer: str) -> float:
        """Above 1 when we are ahead."""
        ours, theirs = median(self.values[OURS]), median(self.values[peer])
        return ours / theirs if self.more_is_better else theirs / ours

    def as_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "ours": median(self.values[OURS]),
            "peer": median(self.values[self.best_peer]),
            "unit": self.unit,
            "ratio": self.ratio(self.best_peer),
        }

    def lines(self) -> list[tuple[str, str, str, str, str, float]]:
        """One for each of the peer's settings, its best first."""
        peers = sorted((side for side in self.values if side != OURS), key=self.ratio)
        shared = self.name, self.unit, spread(self.values[OURS])
        return [
            (
                *(("", "", "") if place else shared),
                peer,
                spread(self.values[peer]),
                self.ratio(peer),
            )
            for place, peer in enumerate(peers)
        ]


def spread(values: Sequence[float]) -> str:
    """The median, then the least and the most."""
    middle, least, most = (_rounded(pick(values)) for pick in (median, min, max))
    return middle if least == most else f"{middle} ({least} to {most})"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
