"""Synthetic results with known effects, for the report's tests."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

from tango_nb.benchmark.results import COLUMNS
from tango_nb.cli import main
from tango_nb.data.catalog import load_catalog
from tango_nb.report.scores import FOUNDATION_METHODS
from tango_nb.training.metrics import PAPER_METRICS

ROOT = Path(__file__).parents[2]
DATASETS = load_catalog().dropna(subset="match")
CORE_DATASETS = DATASETS[DATASETS.core]
# Each method's true gain in percent, chosen so that every claim of the paper holds.
TRUE_GAINS = dict.fromkeys(["catboost", "xgboost", "ft_transformer", *FOUNDATION_METHODS], 0)
TRUE_GAINS |= {"catboost_threshold": 1, "xgboost_threshold": 1, "tango_df": 2, "tango_de": 2}
TRUE_GAINS |= {"tango_se": 5, "tango_sf": 8, "tango": 8}
REVERSED_GAINS = {method: -gain for method, gain in TRUE_GAINS.items()}
NAME_WITH_MARKUP = r"my_net:A|B & $x^2$ 50% #1 \input{x} <b>*[y]* ~--"


def make_results(gains=TRUE_GAINS, datasets=DATASETS, budget="default", seed=42, noise=1.0):
    "Return result rows. `noise` is a standard deviation in percent, or a dict of them by method."
    rng = np.random.default_rng([seed, len(budget)])
    rows = datasets[["dataset", "task"]].merge(pd.DataFrame({"method": list(gains)}), how="cross")
    rows = rows[(rows.method != "tabicl") | (rows.task == "classification")]
    std = rows.method.map(noise) if isinstance(noise, dict) else noise
    noisy_gains = rows.method.map(gains) + std * rng.normal(size=len(rows))
    signs = rows.task.map({task: metric.sign for task, metric in PAPER_METRICS.items()})
    return rows.assign(
        budget=budget,
        seed=seed,
        split="paper",
        test=0.5 * np.exp(signs * noisy_gains / 100),
        params=[json.dumps({"conv": conv}) for conv in rng.choice(["gcn", "gat"], len(rows))],
        status="ok",
        seconds=1.0,
        device="cpu",
        ppmi="True",
    )


def write_results(rows, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.reindex(columns=COLUMNS).to_csv(path, index=False)
    return path


def run_report_command(*arguments, expected_exit_code=0):
    result = CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return result.output
