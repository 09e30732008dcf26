"""The experiments by name, and how much work each does. Importing this loads nothing heavy."""

from dataclasses import dataclass, replace

from presentation.failure import BadInput


@dataclass(frozen=True)
class Effort:
    """
    Attributes:
        trials: The most settings that are tried for each model.
        repeats: FLPADPM's seeds, or DPM-MTS's folds.
        enrolments: The most that are used, if not all.
    """

    epochs: int
    trials: int
    repeats: int = 5
    map_iterations: int = 5000
    enrolments: int | None = None


# FLPADPM's paper gives no number of epochs.
PUBLISHED = {
    "flpadpm": Effort(epochs=20, trials=36),
    "mfcn-vib": Effort(epochs=100, trials=4),
    "dpm-mts": Effort(epochs=300, trials=4, repeats=10),
}
_QUICK = Effort(epochs=1, trials=1, repeats=2, map_iterations=250, enrolments=800)


def effort_for(name: str, *, quick: bool, epochs: int | None, trials: int | None) -> Effort:
    if name not in PUBLISHED:
        raise BadInput(f"There is no experiment '{name}'. Choose from: {', '.join(PUBLISHED)}.")
    usual = _QUICK if quick else PUBLISHED[name]
    return replace(usual, epochs=epochs or usual.epochs, trials=trials or usual.trials)
