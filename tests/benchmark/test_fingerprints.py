"""A fingerprint changes exactly where the computation does."""

import sys
from dataclasses import replace
from importlib import invalidate_caches

import pandas as pd
import pytest

from tango_nb.benchmark.fingerprints import (
    compute_job_fingerprint,
    compute_method_fingerprint,
    hash_dataset,
    serialize_search_config,
)
from tango_nb.benchmark.registry import METHODS, make_estimator
from tango_nb.data.datasets import load_dataset
from tango_nb.report.scores import find_published_results
from tango_nb.training.search import BUDGETS

METHOD_SOURCE = """
from functools import partial
from edited_components import Component
from tango_nb.methods.base import Regressor
from tango_nb.methods.tango import GraphMethod
from tango_nb.training.backbone import BackboneSpec
from tango_nb.training.search_space import Setting

class Custom(Regressor, GraphMethod):
    variant = "SF"
    {attribute}
"""


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("method", ["xgboost", "catboost", "catboost_bagged", "ft_transformer"])
def test_paper_options_are_hashed_only_where_they_take_effect(method, task, budget):
    config = serialize_search_config(make_estimator(METHODS[method], task, budget=budget))
    expected = {
        ("xgboost", "regression", "paper"): ["unstandardized_target"],
        ("catboost", "regression", "paper"): ["unstandardized_target"],
        ("ft_transformer", "regression", "paper"): ["unstandardized_target"],
        ("catboost", "classification", "paper"): ["catboost_gpu_defaults"],
        ("catboost_bagged", "classification", "paper"): ["catboost_gpu_defaults"],
    }
    assert config.get("options") == expected.get((method, task, budget))


def test_fingerprint_covers_a_modified_budget():
    budgets = [BUDGETS["paper"], replace(BUDGETS["paper"], standardize_target=True)]
    first, second = (
        serialize_search_config(make_estimator(METHODS["xgboost"], "regression", budget=budget))
        for budget in budgets
    )
    assert first["budget"] != second["budget"] and "options" not in second


@pytest.mark.parametrize(
    "attribute",
    [
        "backbone = BackboneSpec('custom', {'d_out': Setting(8)}, Component)",
        "make_graph_builder = staticmethod(partial(Component, 1))",
        "def space(self, task): return super().space(task) | {'conv': Setting(Component)}",
    ],
)
def test_fingerprint_covers_imported_components(attribute, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_method.py").write_text(METHOD_SOURCE.format(attribute=attribute))

    def compute_fingerprint(component_body):
        source = f"import torch\nclass Component(torch.nn.Module):\n    {component_body}\n"
        (tmp_path / "edited_components.py").write_text(source)
        invalidate_caches()
        try:
            return compute_method_fingerprint("edited_method:Custom", "regression")
        finally:
            del sys.modules["edited_method"], sys.modules["edited_components"]

    original = compute_fingerprint("width = 1")
    assert compute_fingerprint("width = 1  # a comment") == original
    assert compute_fingerprint("width = 20") != original


def test_published_paper_budget_rows_are_current(mirror):
    rows = pd.read_csv(find_published_results()).query("budget == 'paper'")
    assert len(rows)
    for name, jobs in rows.groupby("dataset"):
        dataset = load_dataset(name)
        dataset_hash = hash_dataset(dataset)
        for job in jobs.itertuples():
            expected = compute_job_fingerprint(
                job.method, dataset.task, "paper", job.seed, dataset_hash
            )
            assert job.fingerprint == expected, f"{job.method} on {name} is outdated"
