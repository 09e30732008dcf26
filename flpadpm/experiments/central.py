"""The MFCN-VIB and DPM-MTS papers' experiments, which train on all logs together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from flpadpm.baselines.classical import CLASSICAL
from flpadpm.experiments import figures
from flpadpm.experiments.cell import Cell, Outcome, Settings, Split
from flpadpm.experiments.effort import Effort
from flpadpm.experiments.laboratory import Laboratory
from flpadpm.experiments.statistics import five_by_two, measures, summary
from flpadpm.experiments.write_up import WriteUp

_BASIC = ("CART", "Naive Bayes", "SVM", "LDA", "CNN")
_RATES = (0.01, 0.003, 0.03, 0.001)
_BETAS = (0.0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_DAYS = (10, 20, 30)
_MEASURES = ("Precision", "Recall", "F1", "AUC", "Training seconds")

Folds = Mapping[str, Sequence[Outcome]]


def mfcn_vib(laboratory: Laboratory, effort: Effort, write_up: WriteUp) -> None:
    splits = [Split(2, fold, repeat) for repeat in range(5) for fold in range(2)]
    ours, ablations = "MFCN-VIB", ("FCN", "MFCN")
    cells = _tuned(laboratory, effort, (*_BASIC, *ablations, ours), splits[0], batch=128)
    folds = _cross_validate(laboratory, "Cross-validation", cells, splits)
    for name, title, rivals in (
        ("results", "5×2 cross-validation", _BASIC),
        ("ablations", "Ablations", ablations),
    ):
        _report(write_up, name, title, "Model", {model: folds[model] for model in (*rivals, ours)})
    write_up.table("t-tests", f"5×2 cross-validated t-tests of {ours}", _t_tests(folds, ours))

    best = cells[ours]
    swept = {str(beta): replace(best, settings={**best.settings, "beta": beta}) for beta in _BETAS}
    validation = [replace(split, validating=True) for split in splits[:2]]
    outcomes = _cross_validate(laboratory, "The sweep of β", swept, validation)
    rows = [{"β": beta} | summary(outcomes[str(beta)], ["AUC"]) for beta in _BETAS]
    write_up.table("beta", "The sweep of β, on validation learners", rows)
    write_up.figure("beta", "AUC against β", figures.sweep("β", {r["β"]: r["AUC"] for r in rows}))
    _early(laboratory, write_up, best, splits)


def dpm_mts(laboratory: Laboratory, effort: Effort, write_up: WriteUp) -> None:
    splits = [Split(effort.repeats, fold) for fold in range(effort.repeats)]
    models = (*_BASIC, "CLSA", "CONV-LSTM", "DT-ELM", "DPM-MTS")
    cells = _tuned(laboratory, effort, models, splits[0], batch=64)
    folds = _cross_validate(laboratory, "Cross-validation", cells, splits)
    _report(write_up, "results", f"{len(splits)}-fold cross-validation", "Model", folds)
    _early(laboratory, write_up, cells["DPM-MTS"], splits)


def _tuned(
    laboratory: Laboratory, effort: Effort, models: Sequence[str], split: Split, *, batch: int
) -> dict[str, Cell]:
    def grid(model: str) -> Sequence[Settings]:
        if kind := CLASSICAL.get(model):
            return [{kind.setting: float(value)} for value in kind.values]
        return [{"learning_rate": rate, "batch": batch} for rate in _RATES]

    grids = [(Cell(model, split, effort.epochs), grid(model)[: effort.trials]) for model in models]
    return dict(zip(models, laboratory.tuned(grids), strict=True))


def _cross_validate(
    laboratory: Laboratory, stage: str, cells: Mapping[str, Cell], splits: Sequence[Split]
) -> Folds:
    groups = {
        name: [replace(cell, split=split, seed=seed) for seed, split in enumerate(splits)]
        for name, cell in cells.items()
    }
    return laboratory.run_groups(stage, groups)


def _early(laboratory: Laboratory, write_up: WriteUp, cell: Cell, splits: Sequence[Split]) -> None:
    cells = {f"{day} days": replace(cell, day=day) for day in _DAYS}
    folds = _cross_validate(laboratory, "Early prediction", cells, splits)
    _report(write_up, "early", "Early prediction", "Input", folds)


def _report(write_up: WriteUp, name: str, title: str, heading: str, folds: Folds) -> None:
    rows = [{heading: key} | summary(outcomes, _MEASURES) for key, outcomes in folds.items()]
    write_up.table(name, title, rows)
    write_up.figure(f"roc-{name}", "ROC curves", figures.roc_curves(folds))


def _t_tests(folds: Folds, ours: str) -> list[dict[str, object]]:
    measured = {model: [*map(measures, outcomes)] for model, outcomes in folds.items()}
    rows: list[dict[str, object]] = []
    for name in ("F1", "AUC"):
        values = {model: [fold[name] for fold in measured[model]] for model in folds}
        for rival in (model for model in folds if model != ours):
            t, p = five_by_two(values[ours], values[rival])
            rows.append({"Measure": name, "Against": rival, "t": t, "p": p})
    return rows
