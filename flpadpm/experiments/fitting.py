"""Running one cell, wherever joblib has sent it."""

import copy
import time
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import expit

from flpadpm.baselines.classical import CLASSICAL
from flpadpm.baselines.networks import NETWORKS
from flpadpm.experiments.cell import Cell, Outcome
from flpadpm.experiments.maps import representation_maps
from flpadpm.federating import run_rounds
from flpadpm.institutions import deal
from institution_node.arrays import Bools
from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.labelled import Examples, Label, Sample
from institution_node.examples.timeline import Timeline
from institution_node.scoring.local_model import LocalModel
from institution_node.training.device import prepare_device
from institution_node.training.trainer import Recipe, Trainer
from models.assembly import build, seeded
from models.bottleneck import BETA
from models.catalogue import WINDOW_DAYS, Schedule
from models.dropout_model import DropoutModel
from models.mfcn_vib import mfcn_vib
from privacy.dp_sgd.randomness import Randomness

_ROUNDS_PER_EPOCH, _FINAL_RATE = 5, 0.05
_OURS = {"FLPADPM": "flpadpm-paper", "DPM-MTS": "dpm-mts"}


def run_cell(cell: Cell, timeline: Timeline, label: Label) -> Outcome:
    prepare_device("cpu")
    timeline = copy.copy(timeline)
    timeline.window_days = cell.day
    training, scored = cell.split.masks(timeline.logs.enrolments["learner"])
    if cell.day < WINDOW_DAYS:  # Early prediction leaves out those who are not active yet.
        everyone = np.arange(len(training))
        active = ~timeline.silent_before(everyone, timeline.start + cell.day - 1, cell.day)
        training, scored = training & active, scored & active
    fit = _fit_classical if cell.model in CLASSICAL else _fit_network
    return fit(cell, timeline, label, training, scored)


def _fit_classical(
    cell: Cell, timeline: Timeline, label: Label, training: Bools, scored: Bools
) -> Outcome:
    def vectors(sample: Sample) -> np.ndarray:
        inputs = timeline.inputs(sample.enrolments, sample.cutoffs, np.zeros_like(sample.cutoffs))
        return inputs.windows.flatten(1).numpy()

    known, new = (Examples(timeline, label, among).on_day(cell.day) for among in (training, scored))
    kind = CLASSICAL[cell.model]
    model, began = kind.build(cell.settings[kind.setting]), time.thread_time()
    # They warn of a layer wider than its input, and of fewer examples than landmarks.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(vectors(known), known.labels)
    seconds = time.thread_time() - began
    if hasattr(model, "predict_joint_log_proba"):
        # Naive Bayes's own probabilities round to 0 and 1, and those ties would understate its AUC.
        risks = expit(np.arcsinh(np.diff(model.predict_joint_log_proba(vectors(new)))[:, 0]))
    elif hasattr(model, "predict_proba"):
        risks = model.predict_proba(vectors(new).astype(np.float64))[:, 1]
    else:
        risks = expit(model.decision_function(vectors(new)))
    return _outcome([new], [risks], seconds)


def _fit_network(
    cell: Cell, timeline: Timeline, label: Label, training: Bools, scored: Bools
) -> Outcome:
    logs, settings = timeline.logs, cell.settings
    hands = deal(logs, seed=cell.seed) if cell.federated else [logs.courses]
    own = [logs.enrolments["course"].is_in(hand["course"].implode()).to_numpy() for hand in hands]
    recipe = Recipe(int(settings["batch"]), settings.get("weight_decay", 0.0))
    trainers = [
        Trainer(
            _network(cell, (slots := CourseSlots.of(hand)).count),
            Examples(timeline, label, training & mask, day=cell.day),
            slots,
            calibration=None,
            randomness=Randomness.for_simulation(f"{cell.seed} {cell.split} {number}"),
            recipe=recipe,
        )
        for number, (hand, mask) in enumerate(zip(hands, own, strict=True))
    ]
    began = time.thread_time()
    _train(trainers, cell.epochs, recipe.batch, settings["learning_rate"])
    seconds = time.thread_time() - began

    models = [LocalModel(cell.model, trainer.model, trainer.slots, label) for trainer in trainers]
    samples = [Examples(timeline, label, scored & mask).on_day(cell.day) for mask in own]
    risks = [
        model.risks(timeline, sample.enrolments, sample.cutoffs)
        for model, sample in zip(models, samples, strict=True)
    ]
    outcome = _outcome(samples, risks, seconds)
    if cell.map_iterations:
        examples = [trainer.examples for trainer in trainers]
        outcome |= representation_maps(models, examples, cell.map_iterations)
    return outcome


def _network(cell: Cell, slots: int) -> DropoutModel:
    if cell.model in _OURS:
        return build(_OURS[cell.model], course_slots=slots, seed=cell.seed)
    if cell.model == "MFCN-VIB":
        return seeded(partial(mfcn_vib, cell.settings.get("beta", BETA)), cell.seed)
    return seeded(NETWORKS[cell.model], cell.seed)


def _train(trainers: Sequence[Trainer], epochs: int, batch: int, learning_rate: float) -> None:
    """An epoch is as many steps as draw each learner once, on average."""
    learners = sum(trainer.examples.learners for trainer in trainers) / len(trainers)
    steps, rounds = max(1, round(learners / batch / _ROUNDS_PER_EPOCH)), epochs * _ROUNDS_PER_EPOCH
    schedule = Schedule(steps, learning_rate, _FINAL_RATE)
    if len(trainers) > 1:
        run_rounds(trainers, schedule, rounds)
    else:
        trainers[0].train_alone(schedule, rounds)


def _outcome(samples: Sequence[Sample], risks: Sequence[np.ndarray], seconds: float) -> Outcome:
    return {
        "labels": np.concatenate([sample.labels for sample in samples], dtype=np.float64),
        "risks": np.concatenate(risks, dtype=np.float64),
        "seconds": np.array([seconds]),
    }
