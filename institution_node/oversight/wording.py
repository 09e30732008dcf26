"""The privacy report in words, for the terminal and for the page."""

import math
from typing import Any

from presentation.page import render
from presentation.terminal import print_table, say

NOT_COVERED = (
    "The local model, and the risk lists and measures made with it. They are built without noise, "
    "stay at the institution, and are personal data there.",
    "The calendar: the courses, their dates and breaks, and the days that the export covers. "
    "It is never sent, but the guarantee takes it as public.",
    "That the institution takes part, whether it keeps outcomes, and how long its rounds take, "
    "which the coordinator can see.",
    "A learner who also studies at another member, or appears under two ids. Each has a budget.",
    "This report's counts of learners, which have no noise. It is for the institution, and not "
    "for the coordinator or the public.",
    "What the model learns about learners in general, which is its purpose.",
)


def at_most(value: float | None) -> str:
    """A bound, rounded so that it stays one."""
    return "unbounded" if value is None else f"{math.ceil(round(value * 100, 6)) / 100:.2f}"


def percent_at_most(share: float) -> str:
    return f"{math.ceil(round(share * 1000, 3)) / 10:g}%"


def opening(report: dict[str, Any]) -> str:
    """The paragraph for a reader who is no statistician."""
    who, lifetime = report["institution"] or "This institution", report["lifetime"]
    runs = sum(run["steps"] > 0 for run in report["runs"])
    if not runs:
        return f"{who} has sent nothing that was computed from its learners' records."
    sent = (
        f"{who} has helped to train a shared model of dropout in {runs} run{'s' * (runs > 1)}, "
        f"using the records of {lifetime['learners']:,} learners. No record, name or identifier "
        "left the institution. It sent only adjustments to the model, masked so that the "
        "coordinator could read them only as a sum over at least three institutions, unless other "
        "members helped it."
    )
    if report["epsilon"] is None:
        return (
            f"{sent} However, differential privacy was switched off for "
            f"{lifetime['learners_unbounded']:,} of those learners in at least one run. For them "
            "there is no mathematical limit on what the sums or the shared model could reveal."
        )
    test = report["membership_test"]
    return (
        f"{sent} Random noise was added first, which limits how far any one learner's records "
        "can show in what was sent. This is differential privacy, and over "
        f"all runs it holds for every learner with ε = {at_most(report['epsilon'])} and "
        f"δ = 1 in {1 / report['delta']:,.0f}, where smaller is stronger. Even if the coordinator "
        "and all other members worked together and planned each run after seeing the last, they "
        f"could not take it past the institution's cap of {_cap(report):g}. It does not rule out "
        "every disclosure: "
        f"someone who knew all else, and who wrongly picked out {test['false_alarms']:.0%} of "
        "learners whose records were not used, could rightly pick out at most "
        f"{percent_at_most(test['detections'])} of those whose records were."
    )


def _cap(report: dict[str, Any]) -> float:
    """A cap that was lowered later does not undo what was spent under the earlier one."""
    return float(max(report["lifetime"]["cap"], *(run["cap"] or 0 for run in report["runs"])))


def what_is_left(lifetime: dict[str, Any]) -> str:
    return (
        f"The lifetime cap is ε = {lifetime['cap']:g}. Spending is counted against it more "
        "cautiously than in the figures for the runs, and by that count the learner who has spent "
        f"most stands at {at_most(lifetime['epsilon'])}. Further runs at "
        f"ε = {lifetime['run_epsilon']:g}: at least {lifetime['runs_left']} for that learner, and "
        f"{lifetime['runs_for_a_new_learner']} for a new one. Learners who would sit out the next "
        f"run: {lifetime['learners_at_cap']:,}."
    )


def show(report: dict[str, Any]) -> None:
    say(f"{opening(report)}\n\n{what_is_left(report['lifetime'])}")
    if runs := report["runs"]:
        say()
        print_table(
            ("Run", "Joined", "Learners", "Updates sent", "ε", "δ", "ε so far"),
            (
                (
                    *(run["id"], run["joined"][:10], run["learners"], run["sent"]["updates"]),
                    *(at_most(run["epsilon"]), run["delta"] and f"{run['delta']:g}"),
                    at_most(run["total_epsilon"]),
                )
                for run in runs
            ),
        )
        say()
        print_table(
            ("Run", "Noise multiplier", "Sample rate", "Steps"),
            ((run["id"], *mechanism.values()) for run in runs for mechanism in run["mechanisms"]),
        )
    say(f"\nThe unit of privacy is one learner. The figures are from the {report['accountant']}.")
    if line := report["audit_log"]["first_break"]:
        say(f"The audit log has been altered at or before line {line}.")
    say("\nNot covered:")
    for limit in NOT_COVERED:
        say(f"- {limit}")
    if inferred := _inferred(report):
        say(f"Inferred from the logs and taken as public: {', '.join(inferred)}.")


def show_preview(preview: dict[str, Any]) -> None:
    run, after = preview["run"], preview["after"]
    say(
        f"A run of {run['plan']['rounds']:,} rounds would train on {run['learners']:,} learners, "
        f"with {preview['sitting_out']:,} sitting out. Its ε would be at most "
        f"{at_most(run['epsilon'])}, and the total over all runs "
        f"at most {at_most(after['epsilon'])}."
    )
    say(f"After it: {what_is_left(after['lifetime'])}")
    say(f"Earlier runs counted, from {preview['state']}: {preview['earlier_runs']:,}.")
    say("Nothing has been spent.")


def page(report: dict[str, Any]) -> str:
    return render(
        "institution_node.oversight",
        "privacy_report.html",
        report=report,
        opening=opening(report),
        left=what_is_left(report["lifetime"]),
        not_covered=NOT_COVERED,
        inferred=_inferred(report),
        at_most=at_most,
        percent_at_most=percent_at_most,
    )


def _inferred(report: dict[str, Any]) -> list[str]:
    return list(dict.fromkeys(part for run in report["runs"] for part in run["inferred"]))
