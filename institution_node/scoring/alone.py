"""The best that a node can do without the federation, as the measure of what joining brings."""

from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.holdout import Holdout
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from institution_node.scoring.local_model import LocalModel
from institution_node.scoring.tuning import federated_model, tune
from institution_node.training.trainer import Trainer
from models.assembly import build
from models.catalogue import SCHEDULES
from privacy.dp_sgd.randomness import Randomness


def trained_alone(
    name: str, timeline: Timeline, label: Label, holdout: Holdout, *, rounds: int = 100
) -> LocalModel:
    slots = CourseSlots.of(timeline.logs.courses)
    network = build(name, course_slots=slots.count, seed=0)
    examples = Examples(timeline, label, holdout.training)
    # Tuning fits a summary path outright, and rounds of SGD before it would only overfit.
    if not network.has_summary_path:
        randomness, schedule = Randomness.for_simulation("alone"), SCHEDULES[name]
        trainer = Trainer(network, examples, slots, calibration=None, randomness=randomness)
        trainer.train_alone(schedule, rounds)
    model = federated_model(name, network, slots, examples)
    return tune(model, timeline, holdout, trained=not network.has_summary_path)
