"""The t interval, with and without the Nadeau-Bengio correction."""

import numpy as np
import pytest
from scipy import stats

from tango_nb.evaluation.statistics import compute_t_interval


@pytest.mark.parametrize("repeat_count", [1, 3, 10])
def test_corrected_interval_accounts_for_repeats(repeat_count):
    values = np.random.default_rng(0).normal(size=repeat_count * 3)
    uncorrected = stats.ttest_1samp(values, 0).confidence_interval()
    # The variance grows by (1/n + 1/(k - 1)) / (1/n), with n = 3 * repeat_count and k = 3.
    expected = (uncorrected.high - values.mean()) * np.sqrt(1 + 3 * repeat_count / 2)
    assert compute_t_interval(values, fold_count=3).half_width == pytest.approx(expected)


def test_interval_of_constant_values_has_zero_width():
    assert compute_t_interval([2, 2, 2]) == (2, 2, 2)


def test_interval_of_one_value_has_nan_bounds():
    mean, *bounds = compute_t_interval([2])
    assert mean == 2 and np.isnan(bounds).all()
