"""The benchmark's results as Markdown tables and as a plot of AUC against ε."""

import json
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from benchmarks.accuracy.cases import CASES

_EPSILONS = {"0.3": "0.3", "1": "1", "3": "3", "inf": "no DP"}


def gather(results: Path, seed: int | None = None) -> pl.DataFrame:
    """The mean over seeds of each method in each setting, which is a case on one day."""
    rows = pl.from_dicts(
        [
            row
            for path in results.glob(f"* {'*' if seed is None else seed}.json")
            for row in json.loads(path.read_text())
        ]
    )
    rule = rows.with_columns(
        method=pl.lit("recency rule"), auc="recency_auc", calibration_error=None
    )
    margins = pl.col("over_recency")
    return (
        pl.concat([rows, rule.unique(["case", "day", "seed"])])
        .group_by("case", "day", "method")
        .agg(
            pl.col("auc", "calibration_error").mean(),
            seeds=pl.len(),
            ahead=pl.format("{}/{}", (margins.explode() > 0).sum(), margins.list.len().sum()),
            worst=margins.explode().min(),
        )
        .sort(pl.col("case").cast(pl.Enum(CASES)), "day", "method")
        .with_columns(setting=pl.format("{}, day {}", "case", "day"))
    )


def show(table: pl.DataFrame) -> None:
    with pl.Config(
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=300,
        fmt_str_lengths=60,
        float_precision=4,
    ):
        for measure in ("auc", "calibration_error", "ahead", "worst", "seeds"):
            print(f"\n{measure}\n")
            print(table.pivot("setting", index="method", values=measure).sort("method"))


def draw(table: pl.DataFrame, path: Path) -> None:
    settings = table.filter(pl.col("case").str.ends_with("small"))
    parts = settings.partition_by("setting", maintain_order=True)
    figure = Figure(figsize=(4.4 * len(parts), 3.8), layout="constrained")
    for axes, part in zip(figure.subplots(1, len(parts), squeeze=False)[0], parts, strict=True):
        auc = dict(part.select("method", "auc").iter_rows())
        for suffix, label, style in (
            ("", "ours", "o-"),
            (", untuned", "ours, before local tuning", "s:"),
        ):
            values = [auc.get(f"flpadpm@{epsilon}{suffix}") for epsilon in _EPSILONS]
            axes.plot(list(_EPSILONS.values()), values, style, color="#0072b2", label=label)
        for peer, colour, style in (
            ("LightGBM pooled", "#d55e00", "--"),
            ("LightGBM alone", "#009e73", "-."),
            ("recency rule", "#555555", ":"),
        ):
            best = max(value for method, value in auc.items() if method.startswith(peer))
            axes.axhline(best, color=colour, linestyle=style, label=peer)
        axes.set(title=part["setting"][0], xlabel="ε")
        axes.yaxis.set_major_formatter("{x:.3f}")
    figure.axes[0].set_ylabel("AUC")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.savefig(path, dpi=110)
