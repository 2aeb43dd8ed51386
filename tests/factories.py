"""A small dataset and small estimators, for tests that need a fast fit."""

import numpy as np
import pandas as pd
from sklearn.utils.estimator_checks import check_estimator

from tango_nb import TangoClassifier

BACKBONE_PARAMS = {"n_blocks": 1, "d_block": 32, "d_out": 16}
SMALL_PARAMS = BACKBONE_PARAMS | {"hidden_channels": 16}
PLUS_PARAMS = {"width": 16, "n_trees": 6}
EXPECTED_FAILED_CHECKS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Splits, batches and preprocessing count rows, so a weight of 2 is not a repeated row."
    )
}


def run_estimator_checks(estimator):
    results = check_estimator(
        estimator, expected_failed_checks=EXPECTED_FAILED_CHECKS, on_fail=None
    )
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failures, failures
    assert sum(result["status"] == "passed" for result in results) > 40


def make_estimator(
    variant="SF", estimator_class=TangoClassifier, max_epochs=3, params=(), **arguments
):
    params = (PLUS_PARAMS if variant == "plus" else SMALL_PARAMS) | dict(params)
    return estimator_class(variant, params=params, max_epochs=max_epochs, **arguments)


def make_dataset(n=200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    X["color"] = rng.choice(list("rgb"), n)
    X["size"] = rng.choice(list("SML"), n)
    return X, np.where(X["a"] + (X["color"] == "r") > 0.3, "yes", "no")
