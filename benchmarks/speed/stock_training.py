"""Training the stock model as torch's and Opacus's own guides have it."""

import warnings
from collections.abc import Callable

import torch
from opacus.grad_sample import (
    GradSampleModule,
    GradSampleModuleExpandedWeights,
    GradSampleModuleFastGradientClipping,
)
from opacus.layers import DPLSTM
from opacus.optimizers import DPOptimizer, DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping
from torch import Tensor, nn

from benchmarks.speed.stock_model import StockModel
from models.dropout_model import Inputs
from models.flpadpm import Sizes

# The product's own settings.
CLIPPING_NORM, MOMENTUM, SUMMARY_RATE = 2.0, 0.9, 30.0

# Opacus gives these in ordinary use.
warnings.filterwarnings("ignore", "Full backward hook is firing|Optimal order is the largest")


class StockTrainer:
    """`clipping` is one of Opacus's modes, "ghost", "hooks" and "ew", or None for no DP."""

    def __init__(
        self, slots: int, sizes: Sizes, clipping: str | None, *, noise: float, batch: float
    ) -> None:
        lstm = DPLSTM if clipping in ("ghost", "hooks") else nn.LSTM
        self.model = model = StockModel(slots, sizes, lstm)
        fast = model.summary.weight
        rest = [p for p in model.parameters() if p.requires_grad and p is not fast]
        groups = [{"params": [fast], "multiple": SUMMARY_RATE}, {"params": rest, "multiple": 1.0}]
        self._optimizer = torch.optim.SGD(groups, momentum=MOMENTUM, fused=True)
        self._clipping, self._module = clipping, model
        self._loss: Callable[[Tensor, Tensor], Tensor] = nn.BCEWithLogitsLoss()
        private = {
            "noise_multiplier": noise,
            "max_grad_norm": CLIPPING_NORM,
            "expected_batch_size": batch,
        }
        if clipping == "hooks":
            self._module = GradSampleModule(model)
            self._optimizer = DPOptimizer(self._optimizer, **private)
        elif clipping == "ew":
            expanded = GradSampleModuleExpandedWeights(_TakingTensors(model))
            self._module = lambda inputs: expanded(*inputs)
            self._optimizer = DPOptimizer(self._optimizer, **private)
        elif clipping == "ghost":
            self._module = GradSampleModuleFastGradientClipping(model, max_grad_norm=CLIPPING_NORM)
            self._optimizer = DPOptimizerFastGradientClipping(self._optimizer, **private)
            self._loss = DPLossFastGradientClipping(self._module, self._optimizer, self._loss)

    def step(self, inputs: Inputs, labels: Tensor, learning_rate: float) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate * group["multiple"]
        self._optimizer.zero_grad(set_to_none=True)
        self._loss(self._module(inputs), labels).backward()
        if self._clipping is None:
            nn.utils.clip_grad_norm_(self.model.parameters(), CLIPPING_NORM)
        self._optimizer.step()


class _TakingTensors(nn.Module):
    """Expanded weights read the batch's size from the first argument."""

    def __init__(self, model: StockModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, *parts: Tensor) -> Tensor:
        return self.model(Inputs(*parts))
