from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.holdout import hold_out
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from institution_node.scoring.prediction import HIGHEST_FIRST, risk_table, to_score
from institution_node.scoring.tuning import federated_model
from models.assembly import build


def predict(model, timeline, *, as_of=None, day=None):
    """The risks without the advice, the highest first."""
    return risk_table(model, *to_score(timeline, as_of, day)).sort(HIGHEST_FIRST)


def untuned(logs, name="flpadpm", label=Label("outcome")):  # noqa: B008
    timeline, slots = Timeline(logs), CourseSlots.of(logs.courses)
    holdout = hold_out(logs.enrolments["learner"])
    network = build(name, course_slots=slots.count, seed=0)
    model = federated_model(name, network, slots, Examples(timeline, label, holdout.training))
    return model, timeline, holdout
