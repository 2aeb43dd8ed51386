"""The experiments' folds honor `transductive`, and their fingerprints follow the model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tango_nb.benchmark import registry
from tango_nb.benchmark.cross_validation import compute_case_fingerprint
from tango_nb.benchmark.split_evaluator import SplitEvaluator
from tango_nb.evaluation.evaluate import Split
from tango_nb.methods.base import Method


@pytest.mark.parametrize(
    ("method", "revised_method"),
    [
        ("tango_plus", "tango_plus"),
        ("tango_sf", "ft_transformer"),
    ],
)
def test_case_fingerprint_follows_the_revision(method, revised_method, monkeypatch):
    before = compute_case_fingerprint(method)
    spec = registry.METHODS[revised_method]
    monkeypatch.setitem(registry.METHODS, revised_method, replace(spec, revision=spec.revision + 1))
    assert compute_case_fingerprint(method) != before


def test_split_evaluator_passes_the_backbone_and_transductive_rows(monkeypatch):
    received = []
    fit = Method.fit

    def record_fit(self, *arguments, **options):
        received.append(options)
        return fit(self, *arguments, **options)

    monkeypatch.setattr(Method, "fit", record_fit)
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=50)})
    split = Split(np.arange(40), np.arange(40, 50))
    arguments = {"max_epochs": 1, "device": "cpu"}
    evaluator = SplitEvaluator(X, X.x, "regression", split, estimator_arguments=arguments)
    evaluator.evaluate("tango_transductive")
    backbone_options, head_options = received
    assert backbone_options["X_unlabelled"] is None
    assert list(head_options["X_unlabelled"].index) == list(split.test)
    assert head_options["base"] is evaluator.evaluate("ft_transformer").estimator


def test_published_defaults_have_current_fingerprints():
    outputs = Path(__file__).parents[2] / "outputs"
    defaults = pd.read_csv(outputs / "defaults.csv", dtype=str).rename(columns={"change": "params"})
    defaults["method"] = ("tango_" + defaults.method.str.lower()).replace(
        "tango_ft", "ft_transformer"
    )
    rows = defaults[["method", "params", "fingerprint"]]
    for method, params, fingerprint in rows.fillna({"params": "{}"}).drop_duplicates().to_numpy():
        assert fingerprint == compute_case_fingerprint(method, params), (
            f"{method} {params} is stale"
        )
