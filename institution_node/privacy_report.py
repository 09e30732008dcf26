"""`institution_node privacy-report`: what this node's learners have spent."""

from pathlib import Path
from typing import Any

from institution_node.policy import Policy
from institution_node.settings import load_settings
from presentation.terminal import print_table, say
from privacy.ledger import Ledger


def privacy_report(state: Path, data: Path | None) -> dict[str, Any]:
    """With no data folder to give the policy, that of the latest run with DP stands for it."""
    ledger = Ledger(state)
    from privacy.report import guarantees

    budgets = [run.budget for run in ledger.runs() if run.budget]
    policy = load_settings(data).privacy if data else budgets[-1] if budgets else Policy()
    return guarantees(
        ledger, epsilon=policy.epsilon, delta=policy.delta, cap=policy.lifetime_epsilon
    )


def show(report: dict[str, Any]) -> None:
    lifetime = report["lifetime"]
    if report["epsilon"] is None:
        say(f"Unbounded: {lifetime['learners_unbounded']:,} learners were in a run without DP.")
    else:
        say(
            f"Over all runs, no learner has spent more than ε = {report['epsilon']:.2f} at "
            f"δ = {report['delta']:g}. The lifetime cap of {lifetime['cap']:g} leaves them "
            f"{lifetime['runs_left']} more runs at ε = {lifetime['run_epsilon']:g}."
        )
    if report["runs"]:
        say()
        print_table(
            ("Run", "Joined", "Learners", "Steps", "ε", "δ"),
            (
                (run["id"], run["joined"][:10], run["learners"], run["steps"], *_spent(run))
                for run in report["runs"]
            ),
        )


def _spent(run: dict[str, Any]) -> tuple[object, object]:
    return ("unbounded", None) if run["epsilon"] is None else (run["epsilon"], f"{run['delta']:g}")
