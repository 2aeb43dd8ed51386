"""Inputs and expected values of the compatibility tests.

Commit 6910a41 wrote every fixture but those in format_3 and format_4. A failure means that the code
broke compatibility: fix the code, and never regenerate the fixture.
"""

import json
import shutil
import sys
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

FIXTURE_DIRECTORY = Path(__file__).parent
SMALL_BACKBONE_PARAMS = {"n_blocks": 1, "d_block": 16, "d_out": 8}
SMALL_GRAPH_PARAMS = SMALL_BACKBONE_PARAMS | {"hidden_channels": 8}
SMALL_PLUS_PARAMS = {"width": 8, "n_trees": 3}


def load_expected(name):
    return json.loads((FIXTURE_DIRECTORY / "expected" / f"{name}.json").read_text())


def load_customers():
    """Return 160 synthetic rows as text, with a date, a formatted number and two targets."""
    return pd.read_csv(FIXTURE_DIRECTORY / "customers.csv", dtype={"customer": str})


def load_features_and_target(task):
    frame = load_customers()
    target = frame["churn" if task == "classification" else "spend"]
    return frame[["age", "visits", "plan", "region"]], target


def predict_values(model, X):
    """Return the positive-class probability of a classifier, or the prediction of a regressor."""
    return np.asarray(
        model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)
    )


@contextmanager
def install_guide_modules(directory):
    """Make the guide's `forest` and `sage` modules importable from `directory`."""
    for name in ("forest", "sage"):
        shutil.copy(FIXTURE_DIRECTORY / "guide" / f"{name}.py.txt", directory / f"{name}.py")
    sys.path.insert(0, str(directory))
    try:
        with chdir(directory):
            yield
    finally:
        sys.path.remove(str(directory))
        for name in ("forest", "sage"):
            sys.modules.pop(name, None)
