"""FLPADPM's equations in stock layers, holding the weights of one of our models."""

import torch
from opacus.layers import DPLSTM

from benchmarks.speed.stock_model import StockModel
from models.dropout_model import Inputs
from models.flpadpm import Flpadpm, Sizes

SIZES = Sizes(channels=3, hidden=5, patterns=4, pattern_width=6)
SLOTS = 4


def random_model(seed, *, summary_path=True):
    torch.manual_seed(seed)
    model = Flpadpm(SLOTS, summary_path=summary_path, sizes=SIZES)
    for parameter in model.parameters():  # Zeros and equal slots would hide mistakes.
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model


def random_batch(size, seed=0):
    torch.manual_seed(seed)
    counts = torch.randint(20, (size, 30, 8)) * (torch.rand(size, 30, 1) < 0.3)
    inputs = Inputs(counts.float().log1p(), 60 * torch.rand(size, 2), torch.randint(SLOTS, (size,)))
    return inputs, torch.rand(size).round()


def stock_parameters(ours, value=lambda parameter: parameter.data):
    """Our parameters, or their gradients, under the names and shapes of `Stock`."""
    named = {name: value(parameter) for name, parameter in ours.named_parameters()}
    conv, hidden, inputs = named["encoder.cnn.weight"], SIZES.hidden, SIZES.channels * 8
    stock = {"cnn.weight": conv[:, None, :3], "cnn.bias": conv[:, 3]}
    of_day = torch.stack(named["encoder.lstm.from_day.weight"].chunk(2, 1))
    both = torch.cat([of_day, named["encoder.lstm.from_state.weight"]], 1)
    for suffix, gates in zip(("", "_reverse"), both, strict=True):
        i, f, o, g = gates.T.chunk(4)
        parts = torch.cat([i, f, g, o]).split([inputs, 1, hidden], 1)
        stock |= {
            f"lstm.weight_ih_l0{suffix}": parts[0],
            f"lstm.bias_ih_l0{suffix}": parts[1][:, 0],
        }
        stock[f"lstm.weight_hh_l0{suffix}"] = parts[2]
    for table in ("keys", "values", "embeddings"):
        stock[f"{table}.weight"] = named[f"patterns.{table}.weight"].flatten(1)
    stock |= {name[9:]: tensor for name, tensor in named.items() if ".mlp." in name}
    blocks = [named["decision.from_pattern.weight"], named["decision.from_activity.weight"]]
    return stock | {
        "hidden.weight": torch.cat(blocks, 1),
        "hidden.bias": named["decision.from_activity.bias"],
        "output.weight": named["decision.output.weight"],
        "output.bias": named["decision.output.bias"],
        "summary.weight": named["decision.summary.linear.weight"],
    }


class Stock(StockModel):
    def __init__(self, ours, lstm=DPLSTM):
        super().__init__(SLOTS, SIZES, lstm)
        for name, weight in stock_parameters(ours).items():
            self.get_parameter(name).data.copy_(weight)
