"""Identical rows stay on one side of a split, and dropping copies keeps the class frequencies."""

import numpy as np
import pandas as pd
import pytest

from tango_nb import XGBoostClassifier
from tango_nb.data.splits import group_duplicate_rows

pytestmark = pytest.mark.frames


@pytest.mark.parametrize(
    "copy_count, noise, has_counter",
    [(3, "jitter", False), (3, "relabel", False), (25, None, False), (3, None, True)],
)
def test_repeated_continuous_rows_are_grouped(copy_count, noise, has_counter):
    rng = np.random.default_rng(0)
    originals = np.tile(np.arange(300), copy_count)
    X = pd.DataFrame(rng.normal(size=(300, 4))[originals])
    y = rng.integers(2, size=300)[originals]
    if noise == "jitter":
        y = y + rng.normal(0, 0.05, len(y))
    elif noise == "relabel":
        y = y ^ (rng.random(len(y)) < 0.2)
    if has_counter:
        X["line"] = np.arange(1, len(X) + 1)
    np.testing.assert_array_equal(group_duplicate_rows(X, y), originals)


def test_row_counter_beside_few_values_groups_nothing():
    X = pd.DataFrame({"day": np.arange(700), "weekday": np.arange(700) % 7})
    assert group_duplicate_rows(X, X["weekday"] > 4) is None


def test_oversampled_class_keeps_its_frequency():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 3)), rng.random(600) < 0.15
    rows = np.repeat(np.arange(600), np.where(y, 6, 1))
    model = XGBoostClassifier(max_epochs=1).fit(X[rows], y[rows])
    mean_probability = model.predict_proba(rng.normal(size=(500, 3)))[:, 1].mean()
    assert mean_probability == pytest.approx(y[rows].mean(), abs=0.06)
