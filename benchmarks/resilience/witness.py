"""Recording what the product never reveals, a node's plain updates, and checking a run by them."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from benchmarks.resilience.consortium import Consortium

TOLERANCE = 2e-6  # two steps of the fixed point


def record(root: Path, name: str, context, shared: np.ndarray, update: np.ndarray) -> None:
    """Call this before the update is sent, so that a file torn by a kill is never in a sum."""
    (root / "witness").mkdir(exist_ok=True)
    np.save(root / "witness" / f"{context.round}-{context.attempt}-{name}", [shared, update])


def install(root: Path, name: str) -> None:
    """Wrap this process's trainer and contributor. Neither behaves any differently."""
    from institution_node.connection import conversation
    from institution_node.training.trainer import Trainer

    train_round, draw_batch, contributor = (
        Trainer.train_round,
        Trainer.draw_batch,
        conversation.Contributor,
    )
    shown = {}

    def training(trainer, shared, **schedule):
        shown["θ_D"] = shared.copy()
        return train_round(trainer, shared, **schedule)

    def stepping(trainer):
        with (root / f"{name}.steps").open("ab") as file:
            file.write(b".")
        return draw_batch(trainer)

    def contributing(context, update, *arguments, **options):
        record(root, name, context, shown["θ_D"], update)
        return contributor(context, update, *arguments, **options)

    Trainer.train_round, Trainer.draw_batch = training, stepping
    conversation.Contributor = contributing


def check_sums(parties: "Consortium", rounds: int) -> dict[str, object]:
    """Each round must move θ_D by the mean of the updates of those whom the store lists."""
    summed = defaultdict(list)
    for number, attempt, name in parties.query(
        "SELECT round, attempt, name FROM participation JOIN members USING (run, member) "
        "WHERE in_sum"
    ):
        summed[number].append(parties.root / "witness" / f"{number}-{attempt}-{name}.npy")
    assert len(parties.query("SELECT id FROM runs")) == 1, "a restart began another run"
    assert sorted(summed) == list(range(1, rounds + 1)), f"{len(summed)} rounds of {rounds}"
    after = np.frombuffer(parties.query("SELECT shared FROM models")[0][0], "<f4")
    errors, moves = [], []
    for number in range(rounds, 0, -1):
        shown, updates = np.stack([np.load(path) for path in summed[number]], 1).astype(float)
        assert (shown == shown[0]).all(), f"round {number} showed nodes different models"
        errors.append(np.abs(after - shown[0] - updates.mean(0)).max())
        moves.append(np.abs(updates.mean(0)).max())
        assert errors[-1] < TOLERANCE, f"round {number} is wrong by {errors[-1]:.2g}"
        after = shown[0]
    assert np.median(moves) > 10 * TOLERANCE, "the updates are too small to show a wrong sum"
    [(attempts, seconds)] = parties.query("SELECT count(*), avg(seconds) FROM attempts")
    return {
        "rounds": rounds,
        "attempts": attempts,
        "mean seconds an attempt": round(seconds, 2),
        "largest error in a round": f"{max(errors):.1e}",
        "median of a round's largest move": f"{np.median(moves):.1e}",
    }


def check_ledgers(parties: "Consortium") -> dict[str, object]:
    from privacy.budget.audit import AuditLog
    from privacy.budget.ledger import Ledger

    figures = {}
    for name in parties.names:
        ledger, audit = Ledger(parties.root / name), AuditLog(parties.root / name)
        [run], begun = ledger.runs(), (parties.root / f"{name}.steps").stat().st_size
        assert run.steps >= begun > 0, f"{name} began {begun} steps and paid for {run.steps}"
        assert run.finished and audit.first_break() is None, f"{name} did not finish cleanly"
        audit.check_ledger(ledger)
        figures[name] = f"{begun}/{run.steps}"
    for log in parties.root.glob("*.log"):
        assert "Traceback" not in log.read_text(), f"{log} holds a traceback"
    assert not [*parties.root.rglob("*.part")], "drafts were left behind"
    return {"steps begun/charged": figures}
