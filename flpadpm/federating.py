"""A federated run in one process, with a node's own trainer and secure aggregation."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from flpadpm_proto.federation_pb2 import Plan
from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.holdout import Holdout
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from institution_node.policy import Policy
from institution_node.scoring.local_model import LocalModel
from institution_node.scoring.tuning import federated_model
from institution_node.training.trainer import Trainer
from models.assembly import build
from models.catalogue import SCHEDULES, Schedule, advanced
from privacy.budget.lifetime import best_order
from privacy.dp_sgd import run_settings
from privacy.dp_sgd.randomness import Randomness
from privacy.secagg import RoundContext, aggregate
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity


@dataclass(frozen=True)
class Site:
    """One simulated institution."""

    timeline: Timeline
    holdout: Holdout


def federate(
    sites: Sequence[Site],
    label: Label,
    *,
    model: str,
    epsilon: float | None,
    rounds: int,
    seed: int,
    device: torch.device,
) -> list[LocalModel]:
    """Each site's model as the run leaves it. An `epsilon` of None turns DP-SGD off."""
    schedule, policy = SCHEDULES[model], Policy()
    trainers = []
    for number, site in enumerate(sites):
        examples = Examples(site.timeline, label, site.holdout.training)
        randomness = Randomness.for_simulation(f"{seed} {number}")
        calibration = None
        if epsilon is not None:
            calibration = run_settings.calibrate_run(
                run_settings.noised_count(examples.learners, epsilon, randomness),
                steps=run_settings.allowed_steps(rounds, schedule.local_steps),
                epsilon=epsilon,
                delta=policy.delta,
                order=best_order(max(policy.lifetime_epsilon, epsilon), policy.delta),
            )
        slots = CourseSlots.of(site.timeline.logs.courses)
        network = build(model, course_slots=slots.count, seed=seed).to(device)
        trainer = Trainer(network, examples, slots, calibration=calibration, randomness=randomness)
        trainers.append(trainer)
    run_rounds(trainers, schedule, rounds)
    return [federated_model(model, t.model, t.slots, t.examples) for t in trainers]


def run_rounds(trainers: Sequence[Trainer], schedule: Schedule, rounds: int) -> None:
    """Algorithm 1. It leaves every trainer's model with the last θ_D."""
    members = {Identity.generate(f"site {n}", Role.MEMBER): t for n, t in enumerate(trainers)}
    shared = trainers[0].model.read_shared()
    for round_number in range(1, rounds + 1):
        rate = schedule.rate(round_number, rounds)
        updates = {
            member: trainer.train_round(shared, steps=schedule.local_steps, learning_rate=rate)
            for member, trainer in members.items()
        }
        context = RoundContext.of("simulation", round_number, 1, Plan(), shared)
        shared = advanced(shared, aggregate(context, updates).mean)
    for trainer in trainers:
        trainer.model.write_shared(shared)
