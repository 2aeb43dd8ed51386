"""The NumPy metrics agree with scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from tango_nb.training.metrics import THRESHOLDS, find_best_threshold, log_loss, macro_f1, rmse


@given(st.integers(0, 2**31), st.integers(1, 40), st.integers(2, 6))
def test_metrics_match_scikit_learn(seed, row_count, n_classes):
    rng = np.random.default_rng(seed)
    y, predicted = rng.integers(n_classes, size=(2, row_count))
    probabilities = rng.dirichlet(np.ones(n_classes), row_count)
    expected = metrics.f1_score(y, predicted, average="macro", zero_division=0)
    assert macro_f1(y, predicted) == pytest.approx(expected)
    assert rmse(y, predicted) == pytest.approx(metrics.root_mean_squared_error(y, predicted))
    expected = metrics.log_loss(y, probabilities, labels=range(n_classes))
    assert log_loss(y, probabilities) == pytest.approx(expected)


@given(st.integers(0, 2**31), st.integers(0, 20))
def test_find_best_threshold_breaks_ties_toward_one_half(seed, extra_row_count):
    rng = np.random.default_rng(seed)
    y = np.r_[0, 1, rng.integers(2, size=extra_row_count)]
    positive_probability = rng.random(len(y))
    scores = np.array([macro_f1(y, positive_probability > t) for t in THRESHOLDS])
    optimal_thresholds = THRESHOLDS[scores == scores.max()]
    threshold = find_best_threshold(y, positive_probability)
    assert threshold in optimal_thresholds
    assert abs(threshold - 0.5) == pytest.approx(np.abs(optimal_thresholds - 0.5).min())


def test_log_loss_is_finite_for_zero_probability():
    assert 30 < log_loss([1], [[1.0, 0.0]]) < 40
