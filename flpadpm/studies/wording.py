"""Studies in words, for the terminal."""

from itertools import groupby
from typing import Any

from institution_node.oversight.wording import at_most, show_preview
from presentation.terminal import print_table, say

_MAX_REASON_CHARACTERS = 500


def show_request(request: dict[str, Any]) -> None:
    say(f"Submitted plan {request['digest']}\nto {', '.join(request['to'])}.")
    say("flpadpm study status shows the answers. Once it is approved, start exactly this plan,")
    say(f"with your usual --federation, --state and --listen:\n  {request['command']}")


def show_answers(answers: list[dict[str, Any]]) -> None:
    if not answers:
        say("The folder has no request from this address.")
    for (name, digest, command), group in groupby(
        answers, lambda answer: (answer["request"], answer["digest"], answer["command"])
    ):
        say(f"Request {name}\nPlan {digest}\n  {command}\n")
        rows = ((one["datasite"], one["status"], _detail(one)) for one in group)
        print_table(("Datasite", "Answer", "Reason or guarantee"), rows)
        say()


def show_studies(studies: list[dict[str, Any]]) -> None:
    for study in studies:
        _show_study(study)
    if not studies:
        say("There are no requests.")
    elif any(study["status"] == "pending" for study in studies):
        say("To see what a plan would cost: flpadpm study show DIGEST")


def show_review(review: dict[str, Any]) -> None:
    _show_study(review)
    show_preview(review["cost"])


def show_approval(study: dict[str, Any]) -> None:
    _show_study(study)
    limits = study["limits"]
    under = f"at ε ≤ {limits['epsilon']:g} and δ ≤ {limits['delta']:g}" if limits else "without DP"
    say(f"The node will join one run of exactly this plan, {under}.")


def show_rejections(studies: list[dict[str, Any]]) -> None:
    for study in studies:
        _show_study(study)
        if study["run"]:
            say(f"The node trains in no further round of {study['run']}. What is spent stays so.")


def show_deposits(deposits: list[dict[str, Any]]) -> None:
    for deposit in deposits:
        say(f"Deposited the guarantee of run {deposit['run']}: {_guarantee(deposit)}.")
        for file in deposit["files"]:
            say(f"  {file}")


def _show_study(study: dict[str, Any]) -> None:
    plan = study["plan"]
    sample = f"{plan['nodes_per_round']} nodes" if plan["nodes_per_round"] else "every node"
    silence = f" for {plan['horizon_days']} days" * (plan["label"] == "inactivity")
    say(f"Plan {study['digest']}")
    say(f"  Status    {study['status']}" + f", run {study['run']}" * bool(study["run"]))
    for request in study["requests"]:
        say(f"  Request   {request}")
    say(f"  Model     {plan['model']}, from seed {plan['seed']}")
    say(f"  Label     {plan['label']}{silence}")
    say(f"  Rounds    {plan['rounds']:,}, with {sample} in each")
    say(f"  Steps     {plan['local_steps']:,} a round")
    say(f"  Rate      {plan['learning_rate']}, falling to {plan['final_rate']} of that\n")


def _detail(answer: dict[str, Any]) -> str | None:
    if answer["guarantee"]:
        return _guarantee(answer["guarantee"])
    # On one line, where it cannot pass for another datasite's row.
    return " ".join((answer["reason"] or "")[:_MAX_REASON_CHARACTERS].split()) or None


def _guarantee(guarantee: dict[str, Any]) -> str:
    if guarantee["epsilon"] is None or guarantee["delta"] is None:
        return "none, as DP was off"
    return f"ε = {at_most(guarantee['epsilon'])}, δ = {guarantee['delta']:g}"
