"""An institution's part of the federation on pandas, torch and Opacus, with no Flower in it."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from opacus.accountants.utils import get_noise_multiplier
from torch import Tensor, nn

from benchmarks.speed.stock_model import StockModel
from benchmarks.speed.stock_training import StockTrainer
from models.catalogue import ACTIONS, DEFAULT_MODEL, SCHEDULES, WINDOW_DAYS
from models.dropout_model import Inputs
from models.flpadpm import Sizes

MODEL = "stock-model.npz"

# The product's own settings.
_EPSILON, _DELTA, _BATCH, _HIDDEN_COURSES = 3.0, 1e-6, 256, 0.15
_TUNING_RATE, _STEPS_PER_CHECK, _MAX_CHECKS, _PATIENCE, _WORTHWHILE = 3e-3, 30, 20, 2, 5e-4
_VALIDATION_EXAMPLES = 3_000


class Enrolments:
    """Those with an outcome, each with its log counts for every day of its course."""

    def __init__(self, folder: Path) -> None:
        courses = pd.read_csv(folder / "courses.csv", parse_dates=["start", "end"])
        courses["slot"] = np.arange(1, len(courses) + 1)
        table = pd.read_csv(folder / "outcomes.csv").merge(courses, on="course")
        activity = pd.read_parquet(folder / "activity.parquet").merge(
            table[["learner", "course", "start"]].reset_index(names="row")
        )
        day = (pd.to_datetime(activity["time"]) - activity["start"]).dt.days.to_numpy()
        action = pd.Categorical(activity["action"], ACTIONS).codes
        self.days = (table["end"] - table["start"]).dt.days.to_numpy() + 1
        counts = np.zeros((len(table), WINDOW_DAYS - 1 + self.days.max(), len(ACTIONS)), "f4")
        counts[activity["row"], WINDOW_DAYS - 1 + day, action] = np.log1p(activity["count"])

        self.counts, self.events = counts, int(activity["count"].sum())
        self.first_day = counts[:, WINDOW_DAYS - 1 :].any(2).argmax(1)
        self.slots, self.slot_count = table["slot"].to_numpy(), len(courses) + 1
        self.labels = table["dropout"].to_numpy("f4")
        self.learner = pd.factorize(table["learner"])[0]
        place = pd.util.hash_pandas_object(table["learner"], index=False).to_numpy() / 2.0**64
        part = np.digitize(place, [0.15, 0.235])
        self.test, self.validation, self.training = (np.flatnonzero(part == n) for n in range(3))
        self.random = np.random.default_rng()

    def examples(self, rows: np.ndarray, *, hide: float = 0.0) -> tuple[Inputs, Tensor]:
        """Each of these enrolments at a random cut-off."""
        day = self.random.integers(self.first_day[rows], self.days[rows])
        windows = self.counts[rows[:, None], day[:, None] + np.arange(WINDOW_DAYS)]
        timing = np.stack([day + 1, self.days[rows] - 1 - day], 1, dtype="f4")
        slots = self.slots[rows] * (self.random.random(len(rows)) >= hide)
        inputs = Inputs(*map(torch.from_numpy, (windows, timing, slots)))
        return inputs, torch.from_numpy(self.labels[rows])

    def spread(self, rows: np.ndarray, count: int) -> tuple[Inputs, Tensor]:
        """Examples of these enrolments, with every cut-off as likely as any other."""
        cutoffs = (self.days - self.first_day)[rows]
        return self.examples(self.random.choice(rows, count, p=cutoffs / cutoffs.sum()))


class StockNode:
    def __init__(self, folder: Path, rounds: int, clipping: str) -> None:
        torch.manual_seed(0)  # Every node starts from the same weights.
        self._data = data = Enrolments(folder / "logs")
        self._folder, self._rounds = folder, rounds
        self._rows = data.training[np.argsort(data.learner[data.training], kind="stable")]
        _, self._first, self._count = np.unique(
            data.learner[self._rows], return_index=True, return_counts=True
        )
        self._rate = min(0.2, _BATCH / len(self._first))
        noise = get_noise_multiplier(
            target_epsilon=_EPSILON,
            target_delta=_DELTA,
            sample_rate=self._rate,
            steps=rounds,
            accountant="prv",
            epsilon_tolerance=0.015 * _EPSILON,
        )
        batch = self._rate * len(self._first)
        self._trainer = StockTrainer(data.slot_count, Sizes(), clipping, noise=noise, batch=batch)
        torch.seed()

    def shared(self) -> np.ndarray:
        return nn.utils.parameters_to_vector(self._trainer.model.shared()).detach().numpy()

    def train(self, shared: np.ndarray, number: int) -> np.ndarray:
        """One step on a Poisson sample of learners, with one example of each."""
        self._take(shared)
        random = self._data.random
        drawn = random.random(len(self._first)) < self._rate
        rows = self._rows[self._first[drawn] + random.integers(self._count[drawn])]
        rate = SCHEDULES[DEFAULT_MODEL].rate(number, self._rounds)
        self._trainer.step(*self._data.examples(rows, hide=_HIDDEN_COURSES), rate)
        return self.shared()

    def finish(self, shared: np.ndarray) -> None:
        """Tune a copy without noise, stop on the validation learners, calibrate it and save it."""
        self._take(shared)
        data = self._data
        model = StockModel(data.slot_count, Sizes(), nn.LSTM)
        model.load_state_dict(dict(self._trainer.model.named_parameters()))
        inputs, labels = data.spread(data.validation, _VALIDATION_EXAMPLES)
        loss = nn.BCEWithLogitsLoss()
        optimizer = torch.optim.Adam(model.parameters(), _TUNING_RATE, fused=True)
        best, logits, strikes = copy.deepcopy(model), logits_of(model, inputs), 0
        each = nn.BCEWithLogitsLoss(reduction="none")
        before = each(logits, labels)
        for _ in range(_MAX_CHECKS):
            for rows in data.random.choice(data.training, (_STEPS_PER_CHECK, _BATCH)):
                batch, truth = data.examples(rows, hide=_HIDDEN_COURSES)
                optimizer.zero_grad()
                loss(model(batch), truth).backward()
                optimizer.step()
            now = logits_of(model, inputs)
            gain = before - each(now, labels)
            faint = gain.mean() < gain.std() / len(gain) ** 0.5
            if loss(now, labels) < loss(logits, labels) - _WORTHWHILE and not faint:
                best, logits, strikes = copy.deepcopy(model), now, 0
            elif (strikes := strikes + 1) == _PATIENCE:
                break
        saved = best.state_dict() | {"calibration": _platt(logits, labels)}
        np.savez(self._folder / MODEL, **{name: tensor.numpy() for name, tensor in saved.items()})

    def _take(self, shared: np.ndarray) -> None:
        nn.utils.vector_to_parameters(torch.tensor(shared).float(), self._trainer.model.shared())


@torch.no_grad()
def logits_of(model: nn.Module, inputs: Inputs) -> Tensor:
    parts = torch.arange(len(inputs.slots)).split(_BATCH)
    return torch.cat([model(inputs.take(rows)) for rows in parts])


def _platt(logits: Tensor, labels: Tensor) -> Tensor:
    line = torch.tensor([1.0, 0.0], requires_grad=True)
    optimizer = torch.optim.LBFGS([line], line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = nn.functional.binary_cross_entropy_with_logits(line[0] * logits + line[1], labels)
        value.backward()
        return value

    optimizer.step(loss)
    return line.detach()
